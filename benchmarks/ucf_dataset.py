"""Rebuild the UCF-Crime dataset from UCA's captions and the model's outputs, with no LLM.

    python benchmarks/ucf_dataset.py rebuild dataset.jsonl
    python benchmarks/ucf_dataset.py pack dataset.jsonl      after a new run of the three stages

The archive holds model-written summaries and sentences, and model-labelled scores by caption id.
It holds none of UCA's text: a summary equal to a caption's sentence is stored as its place there.
"""

import argparse
import hashlib
import json
import lzma
import sys
from collections import defaultdict
from pathlib import Path

import ucf_captions

import msta
from msta._common.records import json_line
from msta._common.writes import atomic_file
from msta.stages.generate import generated_record
from msta.stages.summarize import summary_record

ARCHIVE = Path(__file__).with_name("ucf-crime-smollm2-360m.json.xz")


def digest(records: list[msta.Record]) -> str:
    return hashlib.sha256(b"".join(map(json_line, records))).hexdigest()


def pack(records: list[msta.Record]) -> dict:
    sources = list(dict.fromkeys(record["source"] for record in records))
    own = defaultdict(list)
    packed = {"sha256": digest(records), "sources": sources}
    packed |= {"scores": {}, "summaries": [], "generated": []}
    for record in records:
        text, source = record["text"], sources.index(record["source"])
        if record["kind"] == "caption":
            own[record["video"]].append(record)
            if record["score"] is not None:
                packed["scores"][record["id"]] = [record["score"], source]
        elif record["kind"] == "summary":
            text = _quotation(text, own[record["video"]]) or text
            packed["summaries"].append([record["video"], record["video_label"], text, source])
        else:
            packed["generated"].append([text, source])
    return packed


def _quotation(text: str, captions: list[msta.Record]) -> list | None:
    """Find a summary in a caption, its first letter and full stop aside."""
    middle = text[1:-1]
    for caption in captions:
        if (start := " ".join(caption["text"].split()).find(middle)) >= 0:
            return [text[0], caption["id"], start, start + len(middle), text[-1]]
    return None


def rebuild(packed: dict | None = None) -> list[msta.Record]:
    packed = packed or json.loads(lzma.decompress(ARCHIVE.read_bytes()))
    records, sources = ucf_captions.captions(), packed["sources"]
    texts = {record["id"]: " ".join(record["text"].split()) for record in records}
    for record in records:
        if scored := packed["scores"].get(record["id"]):
            record["score"], record["source"] = scored[0], sources[scored[1]]
    for video, label, text, source in packed["summaries"]:
        if isinstance(text, list):
            first, caption, start, end, last = text
            text = first + texts.get(caption, "")[start:end] + last
        records.append(summary_record(video, label, text, sources[source]))
    records += [generated_record(text, sources[source]) for text, source in packed["generated"]]
    if digest(records) != packed["sha256"]:
        sys.exit("These are not the captions that the outputs were made from.")
    return records


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["rebuild", "pack"])
    parser.add_argument("dataset", type=Path)
    arguments = parser.parse_args()
    if arguments.action == "rebuild":
        msta.write_records(rebuild(), arguments.dataset)
    else:
        outputs = pack(msta.read_records(arguments.dataset))
        rebuild(outputs)
        with atomic_file(ARCHIVE) as file:
            file.write(lzma.compress(json.dumps(outputs, separators=(",", ":")).encode()))
