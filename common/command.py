"""What every command shares: options made from settings, and faults shown as one message."""

import dataclasses
import errno
import inspect
import os
import sys
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from .progress import note

F = TypeVar("F", bound=Callable[..., Any])

Encoding = Annotated[str, typer.Option(help="Encoding of the text files that are read.")]


def new_app(help: str) -> typer.Typer:
    """Make a Typer app with plain help and plain tracebacks."""
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def options_from(*kinds: type) -> Callable[[F], F]:
    """Replace a command's `**settings` with one option for each field of the dataclasses.

    An option that was not given arrives as None, so that a preset can fill it. A field whose
    type a command line cannot spell, such as a tuple, arrives as a string.
    """

    def decorate(command: F) -> F:
        signature = inspect.signature(command, eval_str=True)
        parameters = {n: p for n, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        for kind in kinds:
            hints = typing.get_type_hints(kind)
            for field in dataclasses.fields(kind):
                parameters.setdefault(field.name, _option(field, hints[field.name]))
        command.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: p.annotation for name, p in parameters.items()}
        return command

    return decorate


def _option(field: dataclasses.Field[Any], hint: Any) -> inspect.Parameter:
    text, members = field.metadata["help"], typing.get_args(hint)
    if typing.get_origin(hint) is typing.Literal:
        text += f" One of: {', '.join(map(str, members))}."
    if field.default is not None:
        text += f"  [default: {field.default}]"
    plain: Any = next((t for t in (bool, int, float) if hint in (t, t | None)), str)
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[plain | None, typer.Option(help=text, show_default=False)],
    )


def run_app(app: typer.Typer, name: str) -> None:
    """Run an app. A user's mistake or the system's refusal is one message and exit status 1.

    Set TGMVAD_DEBUG=1 for the traceback.
    """
    try:
        app(prog_name=name)
    except (ValueError, OSError) as error:
        if os.environ.get("TGMVAD_DEBUG"):
            raise
        message = str(error)
        if isinstance(error, OSError) and error.strerror:
            place = f"{error.filename}: " if error.filename else ""
            message = f"{place}{error.strerror}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                message += " Free some space or write elsewhere, and run the command again."
        note(f"{name}: error: {message}")
        sys.exit(1)
