"""Loading from `transformers`, which must not run code that came with a model or from the Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from .._common.errors import InputError, is_out_of_memory

LONGEST_REASON = 400  # characters. Some errors go on to list every model that there is


def pretrained(kind: Any, name: str | Path, **options: Any) -> Any:
    """`kind.from_pretrained`, for a model, a tokenizer or a processor."""
    if "Model" in kind.__name__:
        # By default a model fetches kernels for its device from the Hub, and runs them.
        options["use_kernels"] = False
    return kind.from_pretrained(name, trust_remote_code=False, **options)


@contextmanager
def quietly() -> Iterator[None]:
    """Do without the library's progress bars, and its lists of weights that go unused."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def loading(
    name: str | Path, remedy: str = "Give a Hub name or a model's folder."
) -> Iterator[None]:
    """Load quietly, and with one message if that fails."""
    try:
        with quietly():
            yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        if isinstance(error, ImportError):
            remedy = "Install what it needs, or name another model."
        raise InputError(
            f"The model {str(name)!r} cannot be loaded: {_reason(error)} {remedy}"
        ) from None


def _reason(error: Exception) -> str:
    """The first whole sentences of a message, whose lines may break anywhere."""
    reason, *rest = re.split(r"(?<=[.!?]) ", " ".join(str(error).split()))
    for sentence in rest:
        if len(reason) + len(sentence) > LONGEST_REASON:
            break
        reason += f" {sentence}"
    return reason if reason.endswith((".", "!", "?")) else f"{reason}."
