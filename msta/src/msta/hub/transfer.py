"""Push a dataset to the Hub in one commit, and fetch one back."""

import re
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from .._common.errors import InputError
from .._common.progress import note
from .._common.records import Record, check_records
from .._common.writes import atomic_folder
from .card import MARK, card
from .shards import column_types, read_shards, write_shards

T = TypeVar("T")

RETRY_SECONDS = (2.0, 8.0, 30.0)
_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that has access."


def push(
    records: Iterable[Record],
    repo: str,
    *,
    public: bool = False,
    credit: str | None = None,
    license: str | None = None,
    dry_run: str | Path | None = None,
) -> str:
    """Replace the data and the card of the dataset `OWNER/NAME`, and return its address.

    It is private unless `public`. `credit` and `license` say whose the captions are. With
    `dry_run`, the same files go to that folder and nothing is sent.
    """
    _check_name(repo)
    license = license and license.lower()
    if license and not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", license):
        raise InputError(f"--license is an identifier such as apache-2.0, not {license!r}.")
    checked = check_records(records)

    def write(folder: Path) -> None:
        types = column_types(checked)
        text = card(checked, repo, types, write_shards(checked, types, folder), credit, license)
        (folder / "README.md").write_text(text, encoding="utf-8", newline="\n")

    if not (credit and license):
        note("push: give --credit and --license, so that the card says whose the captions are")
    if dry_run is not None:
        _check_replaceable(Path(dry_run))
        with atomic_folder(dry_run) as folder:
            write(folder)
        return str(dry_run)

    from huggingface_hub import get_token

    if not get_token():
        raise InputError(f"There is no Hugging Face token. {_LOG_IN}")
    with tempfile.TemporaryDirectory() as staging:
        write(Path(staging))
        return _patiently(repo, lambda: _upload(Path(staging), repo, public))


def _check_name(repo: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo, re.ASCII):
        raise InputError(f"A dataset on the Hub is named OWNER/NAME, not {repo!r}.")


def _files(folder: Path) -> list[str]:
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if not f.is_dir())


def _check_replaceable(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    others = [f for f in _files(folder) if not re.fullmatch(r"data/\w+-\d+-of-\d+\.parquet", f)]
    if others != ["README.md"] or MARK.encode() not in (folder / "README.md").read_bytes():
        raise InputError(
            f"{folder} holds other files than an earlier dry run's. Name a new folder."
        )


def _upload(folder: Path, repo: str, public: bool) -> str:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    api = HfApi()
    api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
    before = api.dataset_info(repo)
    if not public and not before.private:
        raise InputError(
            f"{repo} is already public, so nothing was sent. Add --public, or name another dataset."
        )
    files = _files(folder)
    there = {sibling.rfilename for sibling in before.siblings or ()}
    stale = sorted(file for file in there - set(files) if file.startswith("data/"))
    api.create_commit(
        repo,
        [
            *(CommitOperationAdd(file, folder / file) for file in files),
            *(CommitOperationDelete(file) for file in stale),
        ],
        commit_message="Push with msta",
        repo_type="dataset",
        parent_commit=before.sha,  # a push that slipped in between would leave its shards
    )
    if public and before.private:
        api.update_repo_settings(repo, repo_type="dataset", private=False)
    return f"{api.endpoint}/datasets/{repo}"


def pull(repo: str, revision: str | None = None) -> list[Record]:
    """Fetch a dataset that `push` made. Only its Parquet files are downloaded."""
    from huggingface_hub import HfApi

    _check_name(repo)

    def download() -> list[Path]:
        api = HfApi()
        info = api.dataset_info(repo, revision=revision)
        names = [sibling.rfilename for sibling in info.siblings or ()]
        return [
            Path(api.hf_hub_download(repo, name, repo_type="dataset", revision=info.sha))
            for name in names
            if re.fullmatch(r"data/[\w-]+\.parquet", name)
        ]

    files = _patiently(repo, download)
    if not files:
        raise InputError(f"{repo} has no data/*.parquet. Only what `msta push` made can be read.")
    return read_shards(files, repo)


def _patiently(repo: str, request: Callable[[], T]) -> T:
    """Make a request, again if the Hub is busy, and turn each failure into its remedy."""
    from httpx2 import TransportError
    from huggingface_hub import constants, errors

    waits = list(RETRY_SECONDS)
    while True:
        try:
            return request()
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            busy = status in (412, 429) or status >= 500
            if busy and waits:
                note(f"The Hub answered {status}; trying again in {waits[0]:g} s")
                time.sleep(waits.pop(0))
                continue
            if busy:
                remedy = "It is busy or limits your rate. Try again in a few minutes."
            elif status in (401, 403, 404):
                remedy = f"Check the name. {_LOG_IN}"
            else:
                remedy = error.server_message or str(error)
            raise InputError(f"The Hub answered {status} for {repo}. {remedy}") from None
        except (TransportError, ConnectionError, errors.LocalEntryNotFoundError):
            raise InputError(
                f"Cannot reach {constants.ENDPOINT}. Check the network, HF_ENDPOINT and "
                "HF_HUB_OFFLINE, then run the command again."
            ) from None
