"""Find the GGUF that a user names: a file, a Hub repository and quantisation, or a built-in."""

import hashlib
import os
import re
from pathlib import Path

from .._common.errors import InputError, some, suggest
from .._common.progress import note
from .._common.writes import atomic_file, atomic_path

BUILT_IN = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
_ON_HUB = re.compile(r"([\w.-]+/[\w.-]+):([\w.-]+)")
_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")
# As in llama.cpp, a file with one of these in its name is a projector, a draft model or statistics.
_COMPANIONS = ("mmproj", "mtp-", "dflash-", "eagle3-", "dspark-", "imatrix")


def cache_home() -> Path:
    """Return the folder for converted models and, by default, answers."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "msta"


def check_name(model: str | Path) -> None:
    """Refuse a name that cannot be a model, without loading or downloading anything."""
    name = str(model)
    if Path(name).expanduser().is_file() or name.lower() in BUILT_IN or _ON_HUB.fullmatch(name):
        return
    raise InputError(
        f"The model {name!r} is not a GGUF file, `owner/repo:QUANT` on the Hub or a built-in. "
        f"{suggest(name, BUILT_IN)}"
    )


def find_model(model: str | Path) -> list[Path]:
    """Return the model's files, first part first, downloading and converting if need be."""
    check_name(model)
    name = str(model)
    if Path(name).expanduser().is_file():
        path = Path(name).expanduser()
    elif hub := _ON_HUB.fullmatch(name):
        path = _from_hub(hub[1], hub[2])
    else:
        path = _built_in(name.lower())
    return [_checked(part) for part in parts_of(path)]


def public_name(model: str | Path) -> str:
    """Name the model for a dataset that may be published: never with its folder."""
    name = str(model)
    if Path(name).expanduser().is_file():
        return Path(name).name
    return name.lower() if name.lower() in BUILT_IN else name


def parts_of(path: Path) -> list[Path]:
    """Return all the files of a GGUF that may be split, given one of them."""
    if not (part := _PART.fullmatch(path.name)):
        return [path]
    stem, _, count = part.groups()
    parts = [path.with_name(f"{stem}-{i:05}-of-{count}.gguf") for i in range(1, int(count) + 1)]
    if missing := [part.name for part in parts if not part.is_file()]:
        raise InputError(f"{path} is one part of a model. Put these beside it: {some(missing)}.")
    return parts or [path]


def _checked(path: Path) -> Path:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull` there.")
    if not start.startswith(b"GGUF"):
        raise InputError(f"{path} is not a GGUF file. Download the model again, as GGUF.")
    return path


def _download(repository: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # the HTTP client's own errors share no base with the Hub's
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"Cannot download {repository} ({cause}). Check the name "
            "and the network, run `hf auth login` if it is gated, or give a GGUF file's path."
        ) from None


def _from_hub(repository: str, quantisation: str) -> Path:
    either_case = "".join(f"[{c.lower()}{c.upper()}]" for c in quantisation)
    patterns = [f"*[._-]{either_case}.gguf", f"*[._-]{either_case}-?????-of-?????.gguf"]
    folder = _download(repository, patterns)
    named = sorted(path for pattern in patterns for path in folder.rglob(pattern))
    found = [path for path in named if not any(word in path.name for word in _COMPANIONS)]
    if not found:
        aside = f", but for {some(path.name for path in named)}" if named else ""
        raise InputError(
            f"{repository} has no GGUF file named for {quantisation}{aside}. Take the quantisation "
            "from the end of a model's file name there, such as Q4_K_M, or give a file's path."
        )
    if others := sorted(set(found) - set(parts_of(found[0]))):
        note(f"Using {found[0].name} of {repository}, and not {some(p.name for p in others)}.")
    return found[0]


def _built_in(name: str) -> Path:
    path = _converted(name)
    if not path.is_file():
        from .convert import FILES, convert

        note(f"Fetching {BUILT_IN[name]} and converting it to GGUF, once.")
        with atomic_path(path) as draft:
            convert(_download(BUILT_IN[name], FILES), draft, name)
            with draft.open("rb") as weights, atomic_file(path.with_suffix(".sha256")) as file:
                file.write(hashlib.file_digest(weights, "sha256").hexdigest().encode())
    return path


def _converted(name: str) -> Path:
    return cache_home() / "models" / f"{name}-Q8_0.gguf"


def check_conversion(path: Path, digest: str) -> None:
    """Refuse a built-in model whose SHA-256 is not the one that it had when it was converted."""
    noted = path.with_suffix(".sha256")  # the first release noted none
    if (
        path in map(_converted, BUILT_IN)
        and noted.exists()
        and noted.read_bytes() != digest.encode()
    ):
        raise InputError(f"{path} is damaged. Delete it, and msta converts the model again.")
