"""Which steps are done: digests of what each was given and what it wrote, in `steps.json`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._common import file_sets
from ._common.errors import InputError, is_input_error, some
from ._common.outputs import FolderKind, IsOurs, claim_file, claim_folder, claim_store
from ._common.progress import note
from ._common.writes import atomic_file
from .stamps import fingerprint, stamp, stamp_files

FORMAT = 2
STATE = "steps.json"
_OPENING = re.compile(rb'\s*\{\s*"format":\s*(\d+),\s*"steps":\s*\{')


@dataclass(frozen=True)
class Output:
    """What a step writes: one file, a kind of files in a folder, or else a folder that grows."""

    path: Path
    is_ours: IsOurs | None = None
    kind: FolderKind | None = None
    read: Callable[[Path], object] | None = None  # checks a file that users may edit


@contextmanager
def claim_steps(
    folder: Path,
    outputs: Mapping[str, Output],
    inputs: Sequence[str | Path],
    scratch: Iterable[Path] = (),
) -> Iterator["Steps"]:
    """Check and lock all that the steps will write, before any of them starts.

    `scratch` is what else they write, which must not pass for a change of a folder of inputs.
    """
    with ExitStack() as held:
        held.enter_context(claim_store(folder))
        held.enter_context(claim_file(folder / STATE, _is_state, inputs=inputs))
        steps = Steps(folder / STATE, outputs, scratch)
        for output in outputs.values():
            if output.is_ours:
                held.enter_context(claim_file(output.path, output.is_ours, inputs=inputs))
            elif output.kind:
                held.enter_context(claim_folder(output.path, output.kind, inputs=inputs))
            else:
                held.enter_context(claim_store(output.path, inputs=inputs))
        steps.check_outputs()
        yield steps


def _is_state(file: Path) -> bool:
    with file.open("rb") as opened:
        return bool(_OPENING.match(opened.read(200)))


class Steps:
    """Runs steps, and skips one whose inputs, settings, code and output are as they were."""

    def __init__(self, file: Path, outputs: Mapping[str, Output], scratch: Iterable[Path]) -> None:
        self._file, self._outputs = file, outputs
        self._by_path = {output.path: output for output in outputs.values()}
        self._own = {path.resolve() for path in (file, *scratch, *self._by_path)}
        self.ran: list[str] = []
        # A step that is listed owns its output. While it has no digests, it is not done.
        self._made: dict[str, dict[str, str | None]] = self._read() if file.exists() else {}

    def _read(self) -> dict[str, Any]:
        try:
            state = json.loads(self._file.read_bytes())
            if state["format"] == FORMAT:
                return {name: dict(made) for name, made in state["steps"].items()}
        except (ValueError, TypeError):
            note(f"{self._file} is damaged, so every step runs again.")
        else:
            if state["format"] > FORMAT:
                raise InputError(f"{self._file} has format {state['format']}. Upgrade tgmvad.")
        # Format 1 forgot a step that was interrupted, so here too only the content can tell.
        return {name: {} for name, output in self._outputs.items() if output.path.exists()}

    def check_outputs(self) -> None:
        """Refuse outputs that no step made here, even if another command of ours did."""
        unlisted = [name for name in self._outputs if name not in self._made]
        if taken := [path for name in unlisted if stamp(path := self._outputs[name].path)]:
            raise InputError(
                f"`tgmvad run` did not make {some(taken)}, and will not replace it. "
                "Move it away, or set `out` to another folder."
            )
        for name in filter(self._edited, self._outputs):
            output = self._outputs[name]
            remedy = f"{output.path} has changed since it was made. Delete it to make it again."
            if output.read is None:
                raise InputError(remedy)
            try:
                output.read(output.path)
            except ValueError as error:
                if not is_input_error(error):
                    raise
                raise InputError(f"{error} {remedy}") from None

    def run(
        self, name: str, work: Callable[[], object], inputs: Iterable[str | Path], given: Any
    ) -> None:
        """Call `work`, unless it was done with these files and `given`, and its output is whole."""
        key = fingerprint([given, [self._stamp(Path(path)) for path in inputs]])
        made, path = self._made.get(name, {}), self._outputs[name].path
        if self._edited(name):
            if made["given"] != key:
                raise InputError(
                    f"{path} has changed since it was made, and {name} must now run again, which "
                    "would lose that change. Move the file away, or delete it."
                )
            note(f"== {name}: {path} has changed since it was made, and is used as it is")
            return
        if made.get("given") == key and made["output"] == self._stamp(path):
            note(f"== {name}: unchanged, skipped")
            return
        note(f"== {name}")
        # Forgotten first, so that a kill cannot leave a new output under the old key.
        self._made[name] = {}
        self._save()
        work()
        self._made[name] = {"given": key, "output": self._stamp(path)}
        self._save()
        self.ran.append(name)

    def drop(self, name: str) -> None:
        """Delete the file that a step made earlier, if it did."""
        if name in self._made:
            self._outputs[name].path.unlink(missing_ok=True)
            del self._made[name]
            self._save()

    def _edited(self, name: str) -> bool:
        """Whether a step's one file holds something else than the step wrote."""
        path, written = self._outputs[name].path, self._made.get(name, {}).get("output")
        return bool(written and path.is_file() and path.stat().st_size and stamp(path) != written)

    def _stamp(self, path: Path) -> str | None:
        output = self._by_path.get(path)
        if output and output.kind:  # a user's own files there do not count
            return stamp_files(path, file_sets.unchanged(path, output.kind.name) or ())
        return stamp(path, self._own)

    def _save(self) -> None:
        with atomic_file(self._file) as file:
            file.write(json.dumps({"format": FORMAT, "steps": self._made}, indent=2).encode())
