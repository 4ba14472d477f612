"""Feature files, lists and annotations joined by video name, with nothing left out unsaid."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from .._common.bad_rows import bad_rows
from .._common.errors import InputError, some
from .._common.labels import Role, label_from_name
from .._common.lists import Paths, several
from .._common.names import match_keys, match_repeats, nested_keys
from .._common.progress import note
from .ground_truth import Truth
from .layouts import find_files

T = TypeVar("T")
Files = dict[str, dict[str, list[Path]]]  # by video key, then by modality
Tables = Sequence[tuple[str | Path, Mapping[str, T]]]  # each file, and what it says by video key

_LISTED = 50  # faults in one message


class Found(NamedTuple):
    """The videos to be indexed, and the keys of all: one that is left out is still a namesake."""

    files: Files
    every: list[str]


def _stem(key: str) -> str:
    return key.rpartition("/")[2]


def with_test_roles(listed: dict[str, Role], tested: Sequence[str]) -> dict[str, Role]:
    """Add the videos of the test lists to those of the training lists and tables."""
    known = match_repeats(tested, listed)
    if both := [key for key, theirs in known.items() if listed[theirs].split != "test"]:
        raise InputError(
            f"These videos are listed for testing and for training: {some(both, _LISTED)}. "
            "Take each out of one list."
        )
    # A table of labels may spell a test video's path otherwise.
    labelled = match_keys(tested, (key for key, role in listed.items() if role.split == "test"))
    return listed | {key: Role(key) for key in tested if key not in known and key not in labelled}


def match_files(
    features: Mapping[str, Paths],
    listed: Mapping[str, Role],
    others: Sequence[Collection[str]],
    tested: Sequence[str],
) -> Found:
    """Gather each video's files. Every fault goes into one error, so that one pass mends them."""
    others = [*others, tested]
    stems = {_stem(key) for keys in (listed, *others) for key in keys}
    files: Files = {}
    faults = []
    for modality, folders in features.items():
        found, clashes = find_files(modality, [Path(each) for each in several(folders)], stems)
        if clashes:
            faults.append(f"Files that claim one video: {some(clashes, _LISTED)}.")
        partners = match_keys(found, files)
        for key, paths in found.items():
            files.setdefault(partners.get(key, key), {})[modality] = paths
    in_lists = match_keys(listed, files)
    unfound = [key for key in listed if key not in in_lists]
    every = list(files)
    if not unfound:
        files = _only_listed(files, in_lists.values(), tested)
    for modality in features:
        if lacking := unfound + [key for key, own in files.items() if modality not in own]:
            there = [key for key, own in files.items() if modality in own]
            faults.append(
                f"{len(lacking):,} videos have no {modality} file: {some(lacking, _LISTED)} "
                f"(the files are of {some(there, 3)})."
            )
    if listed:  # a stray copy of a training video must not become a test video
        named = {*in_lists.values(), *(k for keys in others for k in match_keys(every, keys))}
        namesakes = Counter(map(_stem, files))
        doubtful = {_stem(key) for key in files if key not in named and namesakes[_stem(key)] > 1}
        twins = [key for key in files if _stem(key) in doubtful]
        if twins := [str(next(iter(files[key].values()))[0]) for key in twins]:
            faults.append(
                f"Files that claim one video: {some(twins, _LISTED)}. If they are different "
                "videos, list each with its folder in --labels."
            )
    if faults:
        raise InputError("\n".join([*faults, "Add or remove those files, or mend the lists."]))
    return Found(files, every)


def without_files(
    listed: Mapping[str, Role], tables: Tables[object], tested: Sequence[str]
) -> Found:
    """The videos that tables give a length: enough to evaluate scores, or to train on text."""
    files: Files = {}
    for _, table in tables:
        repeats = match_repeats(table, files)
        files |= {key: {} for key in table if key not in repeats}
    if not files:
        raise InputError("Give --features NAME=FOLDER, or --frame-counts for an index without any.")
    in_lists = match_keys(listed, files)
    unfound = [key for key in listed if key not in in_lists]
    if lacking := [key for key in unfound if listed[key].split == "test"]:
        raise InputError(
            f"{len(lacking):,} test videos have neither features nor a frame count: "
            f"{some(lacking, _LISTED)} (the counts are of {some(files, 3)}). Add them to "
            "--frame-counts, or mend the lists."
        )
    if unfound:
        note(f"index: left out {len(unfound):,} listed videos with no frame count: {some(unfound)}")
    return Found(_only_listed(files, in_lists.values(), tested), list(files))


def _only_listed(files: Files, listed: Collection[str], tested: Sequence[str]) -> Files:
    """Without a test list, the videos that no list names are the test videos."""
    kept = {*listed, *match_keys(tested, files).values()} if tested else files.keys()
    if unlisted := sorted(files.keys() - kept):
        note(f"index: left out {len(unlisted):,} videos that no list names: {some(unlisted)}")
    return {key: own for key, own in files.items() if key in kept}


def by_video(tables: Tables[T], videos: Found) -> dict[str, T]:
    """Return what the tables say of each video to be indexed, under its key."""
    files = videos.files
    found: dict[str, T] = {}
    with bad_rows() as bad:
        for path, table in tables:
            partners = {k: t for k, t in match_keys(videos.every, table).items() if k in files}
            if not partners:
                bad.add(
                    f"{path}: none of its videos has features. It names {some(table, 3)}; the "
                    f"features are of {some(files, 3)}. Make the names agree. For one mask of all "
                    "the test videos, give their order with --test-list."
                )
            elif unused := sorted(table.keys() - partners.values()):
                note(f"index: {len(unused):,} videos in {path} are not indexed: {some(unused)}")
            for key, theirs in partners.items():
                if found.setdefault(key, table[theirs]) != table[theirs]:
                    bad.add(f"{path}: an earlier file says otherwise of {key}. Keep one of them.")
    return found


def check_no_span_is_lost(
    tables: Tables[Truth], videos: Found, naming: str | None, may_name_more: bool
) -> None:
    """A misspelt name would pass its event off as normal. A published list may name more videos."""
    with bad_rows() as bad:
        for path, table in tables:
            found = match_keys(table, videos.every)
            lost = [key for key, own in table.items() if key not in found and own.marked]
            # `a` and `Fights/a` in one file are one video written in two ways.
            twice = {key for pair in nested_keys(lost, found) for key in pair}
            lost = [
                key
                for key in lost
                if key in twice
                or not (may_name_more or label_from_name(key, naming)[0] is not None)
            ]
            if lost:
                bad.add(
                    f"{path}: it has spans for videos with no features: {some(lost, _LISTED)}. "
                    "Mend or remove those rows, or give every test video a label and say with "
                    "--test-list which to test."
                )
