"""The error that a user can mend, and the words to explain it."""

import difflib
import errno
import sys
from collections.abc import Iterable

# Only for CUDA does torch raise an error of its own. These are its words for the CPU and MPS.
_TORCH_NO_MEMORY = ("DefaultCPUAllocator: ", "MPS backend out of memory")


class InputError(ValueError):
    """A fault in a user's files or settings. The message names the place and the remedy."""

    users_mistake = True


def is_input_error(error: BaseException) -> bool:
    """Whether it is any package's InputError: each has a copy of this module, and so of it."""
    return getattr(error, "users_mistake", False)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether Python, the system or torch ran out of memory. It does not import torch."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, RuntimeError) and any(words in str(error) for words in _TORCH_NO_MEMORY):
        return True
    torch_error = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
    return isinstance(error, (MemoryError, torch_error))


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the nearest valid value, or else lists them all."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names and count the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
