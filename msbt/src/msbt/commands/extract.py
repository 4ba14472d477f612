"""`msbt extract`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .._common.command import options_from
from .._common.errors import InputError, some
from ..video.settings import ExtractSettings

Videos = Annotated[
    list[Path], typer.Argument(help="Video files, folders of frames, or folders of either.")
]


@options_from(ExtractSettings)
def extract(
    videos: Videos,
    out: Annotated[Path, typer.Option("--out", "-o", help="Features go to OUT/<modality>/.")],
    **settings: Any,
) -> None:
    """Write RGB, flow and audio features for every 16 frames."""
    from ..video.extract import extract

    fail_if_any(extract(videos, out, **settings).failed)


def fail_if_any(failed: dict[Path, str]) -> None:
    """End with a non-zero status when videos were left out, so that a script notices."""
    if failed:
        raise InputError(
            f"Could not read {some(failed)}. The other videos are done. "
            "Mend or remove these, and run the command again."
        )
