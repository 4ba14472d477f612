"""The one guard for outputs: whether they may be written, and their lock.

An output is never one of the command's inputs, and replaces only what the product made. Claim it
before the work starts, so that a refusal costs nothing.
"""

import glob
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import file_sets
from .errors import InputError, some
from .text_files import is_stdin
from .writes import naming

Inputs = Iterable[str | Path | None]  # `-` is standard input; None and what is no file are ignored
IsOurs = Callable[[Path], bool]

FOLDER_LOCK = ".tgmvad.lock"
_ELSEWHERE = "Move it away, or choose another output."


@dataclass(frozen=True)
class FolderKind:
    """Files that change together, such as a run's, in a folder that may hold others too."""

    name: str  # a word, for the hidden list of the files
    patterns: tuple[str, ...]  # globs of all that is always written
    recognise: Callable[[Path], Iterable[Path]]  # our files, where the folder has lost that list


@contextmanager
def claim_file(path: str | Path | None, is_ours: IsOurs, *, inputs: Inputs = ()) -> Iterator[None]:
    """Check that a file may be written, and hold its lock. None or `-` is standard output.

    A thread may claim a file that it already holds.
    """
    inputs = list(inputs)
    if is_stdin(path):
        if source := _identities(inputs).get(_identity(sys.stdout)):
            raise InputError(f"Standard output goes to the input {source}. Send it elsewhere.")
        yield
        return
    given = Path(str(path))
    if given.is_char_device() or given.is_fifo():  # these hold nothing that could be lost
        yield
        return
    check_files([given], is_ours, inputs)
    target = given.resolve()
    with _locked(target.with_name(f".{target.name}.lock"), given) as outermost:
        if outermost:
            for draft in target.parent.glob(f".{glob.escape(target.name)}.????????.partial"):
                draft.unlink()  # a killed run left it
        yield


def check_files(paths: Iterable[Path], is_ours: IsOurs, inputs: Inputs = ()) -> None:
    """Refuse to write files that are inputs, or that hold anything for which `is_ours` fails."""
    existing = [path for path in paths if path.exists()]
    _refuse_inputs(existing, inputs)
    _refuse_strangers([path for path in existing if not _replaceable(path, is_ours)])


@contextmanager
def claim_store(folder: str | Path, *, inputs: Inputs = ()) -> Iterator[None]:
    """Hold the lock of a folder, which is made if need be. `check_files` guards what is in it."""
    folder = Path(folder)
    _refuse_inputs([folder], inputs)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output is a folder. {_ELSEWHERE}")
    with _locked(folder.resolve() / FOLDER_LOCK, folder):
        yield


@contextmanager
def claim_folder(
    folder: str | Path, kind: FolderKind, *, inputs: Inputs = ()
) -> Iterator["FolderClaim"]:
    """Check that a set of files may be written into a folder, and hold the folder's lock."""
    inputs = list(inputs)
    with claim_store(folder, inputs=inputs):
        file_sets.settle(Path(folder), kind.name)
        claim = FolderClaim(Path(folder), kind)
        claim.add_inputs(inputs)
        claim.reserve(*kind.patterns)
        yield claim


class FolderClaim:
    """The right to replace one kind of files in a folder. `ours` are those there now."""

    def __init__(self, folder: Path, kind: FolderKind) -> None:
        self.folder, self.kind = folder, kind
        self.ours = self._find_ours()

    def add_inputs(self, inputs: Inputs) -> None:
        """Refuse inputs that would be replaced. Call it for those that an index leads to."""
        _refuse_inputs([self.folder, *sorted(self.ours)], inputs)

    def reserve(self, *patterns: str) -> None:
        """Refuse now if a stranger's file matches these globs, which will be written too."""
        found = {path for pattern in patterns for path in self.folder.glob(pattern)}
        found = {path for path in found if path.is_symlink() or not _has_ours(path, self.ours)}
        parents = {self.folder / p.partition("/")[0] for p in patterns if "/" in p}
        _refuse_strangers(sorted((found - self.ours) | set(filter(_is_no_folder, parents))))

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder. On success its files take the place of all of `ours`."""
        with naming(self.folder), file_sets.drafting(self.folder, self.kind.name) as draft:
            yield draft
            self.ours = self._find_ours()  # the user may have been here meanwhile
            places = [self.folder / name for name in file_sets.files_in(draft)]
            depth = len(self.folder.parts)
            parents = {p for place in places for p in place.parents if len(p.parts) > depth}
            taken = {place for place in places if os.path.lexists(place)} - self.ours
            _refuse_strangers(sorted(taken | set(filter(_is_no_folder, parents))))
            file_sets.swap(self.folder, self.kind.name, self.ours)
        self.ours = set(places)

    def _find_ours(self) -> set[Path]:
        listed = file_sets.unchanged(self.folder, self.kind.name)
        if listed is None:
            with suppress(ValueError, LookupError, TypeError, OSError):  # so it is not ours
                listed = set(self.kind.recognise(self.folder))
        return {path for path in listed or () if file_sets.lies_in(self.folder, path)}


def _has_ours(path: Path, ours: set[Path]) -> bool:
    return path.is_dir() and any(path in file.parents for file in ours)


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _replaceable(path: Path, is_ours: IsOurs) -> bool:
    try:
        return path.is_file() and (not path.stat().st_size or is_ours(path))
    except ValueError:  # it does not even parse
        return False


def _refuse_strangers(paths: list[Path]) -> None:
    if paths:
        raise InputError(
            f"Will not replace {some(paths)}: not this command's own output, or changed since it "
            f"was written. {_ELSEWHERE}"
        )


def _refuse_inputs(outputs: Iterable[Path], inputs: Inputs) -> None:
    sources = _identities(inputs)
    for output in outputs:
        if source := sources.get(_identity(output)):
            same = "an input" if source == str(output) else f"the input {source}"
            raise InputError(f"The output {output} is also {same}. Choose another output.")


def _identities(inputs: Inputs) -> dict[tuple[int, int] | None, str]:
    found = {
        _identity(sys.stdin if str(path) == "-" else os.path.expanduser(path)): str(path)
        for path in inputs
        if path is not None
    }
    found.pop(None, None)
    return found


def _identity(source: object) -> tuple[int, int] | None:
    """What all paths and links to one file or folder share. `source` may be an open stream."""
    try:
        facts = os.stat(source if isinstance(source, str | Path) else source.fileno())  # type: ignore[attr-defined]
    except (OSError, ValueError, AttributeError):
        return None
    stored = stat.S_ISREG(facts.st_mode) or stat.S_ISDIR(facts.st_mode)
    return (facts.st_dev, facts.st_ino) if stored else None


@contextmanager
def _locked(file: Path, output: Path) -> Iterator[bool]:
    """Hold a lock, and yield whether this thread did not already. It leaves nothing behind."""
    from filelock import FileLock, Timeout

    made = [folder for folder in file.parents if not folder.exists()]
    if not (above := file.parents[len(made)]).is_dir():
        raise InputError(f"Cannot write {output}: {above} is a file, not a folder. {_ELSEWHERE}")
    lock = FileLock(file, is_singleton=True)
    try:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another command is writing {output}. Wait for it, or choose another output."
            ) from None
        except OSError as error:
            error.filename = str(output)
            raise
        outermost = lock.lock_counter == 1
        try:
            yield outermost
        finally:
            if outermost:
                # Removed while held: filelock starts again if it locks a file that is gone.
                with suppress(OSError):
                    file.unlink()
            lock.release()
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
