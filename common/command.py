"""What every command shares: options made from settings, and faults shown as one message."""

import dataclasses
import errno
import inspect
import io
import os
import sys
import typing
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from .errors import is_input_error, is_out_of_memory
from .progress import note
from .settings import setting_fields

F = TypeVar("F", bound=Callable[..., Any])

Encoding = Annotated[str, typer.Option(help="Encoding of the text files that are read.")]

_NO_MEMORY = (
    "Out of memory. Close other programs, or ask for less at once: a smaller batch or model, or "
    "fewer videos. If it is the GPU's memory, run on the CPU or on a larger card."
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option, of which the parser would silently keep the last."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter[Any](given).items():
            if count > 1 and not option.multiple and (option.secondary_opts or not option.is_flag):
                names = " / ".join(option.opts + option.secondary_opts)
                ctx.fail(f"{names} is given {count} times, but takes one value. Give it once.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
        except EOFError as error:  # Typer would take it for Ctrl-D, and say only "Aborted!"
            raise RuntimeError("A file ended early.") from error
        print(end="", flush=True)  # at exit, a full disk would be too late to explain
        return result


class _App(typer.Typer):
    def command(self, *args: Any, **options: Any) -> Any:
        options["cls"] = _Command
        return super().command(*args, **options)


def new_app(help: str) -> typer.Typer:
    """Make a Typer app with plain help and tracebacks, whose commands refuse a repeated option."""
    return _App(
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
            for name, field in setting_fields(kind).items():
                parameters.setdefault(name, _option(field, field.type))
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

    Set TGMVAD_DEBUG=1 for its traceback. Any other error is our bug, and is shown as one.
    """
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # Under PYTHONUNBUFFERED, Python loses the rest of a write that a full disk cuts short.
        encoding, errors = sys.stdout.encoding, sys.stdout.errors
        sys.stdout = open(raw.fileno(), "w", 1, encoding, errors, closefd=False)  # noqa: SIM115
    try:
        app(prog_name=name)
    except Exception as error:
        message = _explained(error)
        if message is None:
            error.add_note(
                f"\nThis is a bug in {name}, not a fault in your input. "
                "Please report it with the lines above."
            )
        if message is None or os.environ.get("TGMVAD_DEBUG"):
            raise
        note(f"{name}: error: {message}")
        try:
            print(end="", flush=True)
        except OSError:  # Python would try once more as it exits, and report that too
            sys.stdout = None
        sys.exit(1)


def _explained(error: Exception) -> str | None:
    """What to tell the user, if it is theirs to mend."""
    if is_input_error(error):
        return str(error)
    if is_out_of_memory(error):
        return _NO_MEMORY
    if not isinstance(error, OSError):
        return None
    if not error.strerror:
        return str(error)
    message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        message += " Free some space or write elsewhere, and run the command again."
    return message
