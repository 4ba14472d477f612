"""The check that the `video` extra is installed."""

from importlib.util import find_spec

from .._common.errors import InputError


def require_video_extra() -> None:
    """Say how to install the video libraries if one is missing."""
    missing = [name for name in ("av", "cv2", "PIL") if find_spec(name) is None]
    if missing:
        raise InputError(
            f"Reading videos needs the `video` extra ({', '.join(missing)} not found). "
            'In the project\'s folder, run: pip install ".[video]"'
        )
