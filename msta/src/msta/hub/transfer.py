"""Push a dataset to the Hub in one commit, and fetch one back."""

import re
import tempfile
import time
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from .._common.errors import InputError, some
from .._common.outputs import Inputs, claim_folder
from .._common.progress import note
from .._common.records import Record, check_records
from .card import CARD, card
from .ownership import PREVIEW, replaceable
from .shards import SHARD_PATTERNS, column_types, read_shards, write_shards

if TYPE_CHECKING:
    from huggingface_hub import DatasetInfo

T = TypeVar("T")

RETRY_SECONDS = (2.0, 8.0, 30.0)
_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that has access."
_MEND = "Mend that, then run the command again."


def push(
    records: Iterable[Record],
    repo: str,
    *,
    public: bool = False,
    credit: str | None = None,
    license: str | None = None,
    dry_run: str | Path | None = None,
    inputs: Inputs = (),
) -> str:
    """Replace the data and the card of the dataset `OWNER/NAME`, and return its address.

    It is private unless `public`. `credit` and `license` say whose the captions are. With
    `dry_run`, the same files go to that folder and nothing is sent; they never replace `inputs`.
    Only what msta made is replaced. That is checked before `records` is read.
    """
    _check_name(repo)
    license = license and license.lower()
    if license and not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", license):
        raise InputError(f"--license is an identifier such as apache-2.0, not {license!r}.")

    def write(folder: Path) -> None:
        checked = check_records(records)
        types = column_types(checked)
        text = card(checked, repo, types, write_shards(checked, types, folder), credit, license)
        (folder / CARD).write_text(text, encoding="utf-8", newline="\n")

    if not (credit and license):
        note("push: give --credit and --license, so that the card says whose the captions are")
    if dry_run is not None:
        with claim_folder(dry_run, PREVIEW, inputs=inputs) as claim, claim.replacing() as draft:
            write(draft)
        return str(dry_run)

    from huggingface_hub import get_token

    if not get_token():
        raise InputError(f"There is no Hugging Face token. {_LOG_IN}")
    _patiently(repo, lambda: _check_early(repo, public))
    with tempfile.TemporaryDirectory() as staging:
        write(Path(staging))
        return _patiently(repo, lambda: _upload(Path(staging), repo, public))


def _check_name(repo: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo, re.ASCII):
        raise InputError(f"A dataset on the Hub is named OWNER/NAME, not {repo!r}.")


def _names(info: "DatasetInfo") -> list[str]:
    return [sibling.rfilename for sibling in info.siblings or ()]


def _fetch(info: "DatasetInfo", name: str) -> Path:
    from huggingface_hub import HfApi

    return Path(HfApi().hf_hub_download(info.id, name, repo_type="dataset", revision=info.sha))


def _check(info: "DatasetInfo", public: bool) -> list[str]:
    """Refuse a dataset that may not be pushed to, or return the files that a push replaces."""
    ours = replaceable(info.id, _names(info), lambda name: _fetch(info, name))
    if not public and not info.private:
        raise InputError(
            f"{info.id} is already public, so nothing was sent. Add --public, or name another "
            "dataset."
        )
    return ours


def _check_early(repo: str, public: bool) -> None:
    from huggingface_hub import HfApi, errors

    try:
        info = HfApi().dataset_info(repo)
    except errors.HfHubHTTPError as error:
        if error.response.status_code != 404:
            raise
    else:
        _check(info, public)


def _upload(folder: Path, repo: str, public: bool) -> str:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    api = HfApi()
    api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
    before = api.dataset_info(repo)
    files = sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())
    stale = [name for name in _check(before, public) if name not in files]
    api.create_commit(
        repo,
        [
            *(CommitOperationAdd(file, folder / file) for file in files),
            *(CommitOperationDelete(file) for file in stale),
        ],
        commit_message="Push with msta",
        repo_type="dataset",
        # The lock: after any commit that was not checked, the Hub answers 412 and we start again.
        parent_commit=before.sha,
    )
    if public and before.private:
        api.update_repo_settings(repo, repo_type="dataset", private=False)
    return f"{api.endpoint}/datasets/{repo}"


def pull(repo: str, revision: str | None = None) -> list[Record]:
    """Fetch a dataset that `push` made. Only its Parquet files are downloaded."""
    from huggingface_hub import HfApi

    _check_name(repo)
    info = _patiently(repo, lambda: HfApi().dataset_info(repo, revision=revision))
    tables = [name for name in _names(info) if fnmatchcase(name, "data/*.parquet")]
    shards = [n for n in tables if any(fnmatchcase(n, p) for p in SHARD_PATTERNS.values())]
    if not shards:
        raise InputError(f"{repo} has no data from `msta push`, and only that can be read.")
    if others := sorted(set(tables) - set(shards)):
        note(f"Left out of {repo}, as no part of what `msta push` wrote: {some(others)}.")
    return read_shards(_patiently(repo, lambda: [_fetch(info, name) for name in shards]), repo)


def _patiently(repo: str, request: Callable[[], T]) -> T:
    """Make a request, again if its failure may pass, and turn each failure into its remedy."""
    from httpx2 import HTTPError

    waits = list(RETRY_SECONDS)
    while True:
        try:
            return request()
        except InputError:
            raise
        except (HTTPError, OSError, RuntimeError, ValueError) as error:
            fault, remedy, may_pass = _explained(error, repo)
        if not (may_pass and waits):
            raise InputError(f"{fault}. {remedy}")
        note(f"{fault}; trying again in {waits[0]:g} s")
        time.sleep(waits.pop(0))


def _explained(error: Exception, repo: str) -> tuple[str, str, bool]:
    """Return what went wrong, the remedy, and whether another try may succeed."""
    from httpx2 import TransportError
    from huggingface_hub import constants, errors

    # The client wraps a failed LFS upload in a RuntimeError, and a failed download in its own.
    cause = error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error
    if isinstance(cause, errors.HfHubHTTPError):
        status = cause.response.status_code
        reason = f" ({_one_line(cause.server_message)})" if cause.server_message else ""
        fault = f"The Hub answered {status} for {repo}{reason}"
        if status in (408, 412, 429) or status >= 500:
            return fault, "It is busy or limits your rate. Try again in a few minutes.", True
        if status == 403:
            return fault, f"If that is about your rights: {_LOG_IN}", False
        return fault, f"Check the name. {_LOG_IN}" if status in (401, 404) else _MEND, False
    if isinstance(error, RuntimeError):  # Xet's failures too, which have no cause
        fault = f"A transfer for {repo} failed ({_one_line(error.__cause__ or error)})"
        return fault, "Check the network, then run the command again.", True
    if isinstance(error, TransportError | ConnectionError | errors.LocalEntryNotFoundError):
        remedy = "Check the network, HF_ENDPOINT and HF_HUB_OFFLINE, then run the command again."
        return f"Cannot reach {constants.ENDPOINT}", remedy, False
    if isinstance(error, ValueError):  # how the client reports a bad name, licence or file
        return f"The Hub does not accept {repo} ({_one_line(error)})", _MEND, False
    raise error


def _one_line(reason: object) -> str:
    return "".join(c for c in " ".join(str(reason).split()) if c.isprintable()).rstrip(".")
