"""Write docs/commands.md from the commands' own help: `python -m tgmvad.reference`."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from .cli import app

_INTRODUCTION = """\
# Commands

`make docs` writes this page from the commands' own help. `tgmvad msta ...` and `tgmvad msbt ...`
are the same as `msta ...` and `msbt ...`.

Data goes to standard output and progress to standard error. A fault is one message and exit
status 1; a wrong option, or a second value for an option that takes one, gives 2, and Ctrl-C 130.
`TGMVAD_DEBUG=1` shows the traceback. Without it, a traceback is a bug of ours, and says so.
"""


def _sections(command: Any, name: str) -> Iterator[str]:
    for own, child in getattr(command, "commands", {}).items():
        is_group = hasattr(child, "commands")
        yield from _sections(child, own if is_group else f"{name} {own}")
    if not hasattr(command, "commands"):
        context = command.context_class(command, info_name=name, terminal_width=100)
        yield f"## {name}\n\n```text\n{command.get_help(context)}\n```\n"


def reference() -> str:
    """Return the page."""
    return "\n".join([_INTRODUCTION, *_sections(get_command(app), "tgmvad")])


if __name__ == "__main__":
    print(reference(), end="")
