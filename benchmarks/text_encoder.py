"""Time fine-tuning the text encoder and embedding captions, beside `transformers.Trainer`.

    python benchmarks/text_encoder.py captions.jsonl

Both sides get the same sample of the dataset's training texts, the same encoder, batch size,
optimiser and precision, for one epoch. Trainer pads each batch to its longest text. Tokenizing is
timed, and loading the model is not; msbt's time also holds writing its checkpoint.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from msbt._common.records import read_records
from msbt.models.text import TextEncoder
from msbt.settings import Settings, fit_settings
from msbt.training.text import fine_tune
from msbt.training.workers import Workers

Steps = Iterator[Callable[[], object]]  # fine-tuning, and then embedding


def with_msbt(texts: list[str], scores: list[float], settings: Settings, folder: Path) -> Steps:
    workers = Workers()
    encoder = TextEncoder.pretrained(settings.text.text_encoder).to(workers.device)
    yield lambda: fine_tune(encoder, texts, scores, settings, workers, folder)
    yield lambda: encoder.embed(texts, mixed=settings.training.precision == "mixed")


def with_trainer(texts: list[str], scores: list[float], settings: Settings, folder: Path) -> Steps:
    tokenizer = transformers.AutoTokenizer.from_pretrained(settings.text.text_encoder)
    trainer = transformers.Trainer(
        transformers.AutoModelForSequenceClassification.from_pretrained(
            settings.text.text_encoder, num_labels=1, problem_type="multi_label_classification"
        ),
        transformers.TrainingArguments(
            str(folder),
            num_train_epochs=1,
            per_device_train_batch_size=settings.text.text_batch,
            per_device_eval_batch_size=settings.text.text_batch,
            learning_rate=settings.text.text_rate,
            optim="adamw_torch_fused",
            max_grad_norm=0,
            bf16=settings.training.precision == "mixed",
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
        data_collator=transformers.DataCollatorWithPadding(tokenizer),
    )
    trainer.remove_callback(transformers.PrinterCallback)

    def tokenized() -> Any:
        ids = tokenizer(texts, truncation=True)["input_ids"]
        return [{"input_ids": i, "labels": [s]} for i, s in zip(ids, scores, strict=True)]

    def train() -> None:
        trainer.train_dataset = tokenized()
        trainer.train()

    yield train
    yield lambda: trainer.predict(tokenized())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="what `msta import`, or any later stage, wrote")
    parser.add_argument("--texts", type=int, default=1024, help="the size of the sample")
    parser.add_argument("--encoder", default=Settings().text.text_encoder)
    parser.add_argument("--batch", type=int, default=Settings().text.text_batch)
    parser.add_argument(
        "--precision", choices=["full", "mixed"], default=Settings().training.precision
    )
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    clock = time.process_time if options.cpu_time else time.perf_counter

    records = [record for record in read_records(options.dataset) if record["split"] == "train"]
    sample = random.Random(0).sample(records, min(options.texts, len(records)))
    texts = [record["text"] for record in sample]
    scores = [float(record["video_label"] or 0) for record in sample]
    settings = fit_settings(
        text_encoder=options.encoder,
        text_batch=options.batch,
        text_epochs=1,
        text_layers=99,  # all of them, as Trainer does
        precision=options.precision,
    )

    def seconds(side: Callable[..., Steps], count: int) -> list[float]:
        times = []
        with tempfile.TemporaryDirectory() as folder:
            for step in side(texts[:count], scores[:count], settings, Path(folder)):
                start = clock()
                step()
                times.append(clock() - start)
        return [*times, sum(times)]

    sides = (with_trainer, with_msbt)
    for side in sides:  # one batch each, to warm up
        seconds(side, options.batch)
    print(f"{len(texts):,} texts, {options.precision} precision, {options.encoder}.\n")
    print("| Work | Trainer | msbt | Ratio |\n|---|---|---|---|")
    times = [seconds(side, len(texts)) for side in sides]
    for work, slow, fast in zip(["Fine-tuning", "Embedding", "Both"], *times, strict=True):
        print(f"| {work} | {slow:.1f} s | {fast:.1f} s | {slow / fast:.2f}x |")


if __name__ == "__main__":
    main()
