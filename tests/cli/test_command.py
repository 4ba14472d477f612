"""What all commands share: repeated options, and whose fault an error is."""

import errno
import sys

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import msbt._common.errors
import msta._common.errors
import tgmvad._common.errors
from tgmvad._common.command import new_app, run_app
from tgmvad._common.progress import progress
from tgmvad.cli import app


def test_every_option_that_takes_one_value_is_refused_a_second_time(commands):
    tried = set()
    for words, command in commands.items():
        for option in command.params:
            if option.param_type_name != "option" or option.multiple:
                continue
            if not option.is_flag:
                twice = [option.opts[0], "1", option.opts[-1], "2"]
            elif option.secondary_opts:
                twice = [option.opts[0], option.secondary_opts[0]]
            else:
                continue
            with pytest.raises(Exception, match=f"{option.opts[0]}.* is given 2 times"):
                command.make_context(words, twice)
            tried.add(f"{words} {option.opts[0]}")
    assert {"msbt eval --against", "msta label --model", "grid --contrast"} <= tried


def test_a_repeat_is_a_usage_error_but_lists_and_values_that_look_like_options_pass(commands):
    result = CliRunner().invoke(app, ["msbt", "eval", "--against=A", "--against", "B"])
    assert (result.exit_code, "--against is given 2 times" in result.output) == (2, True)
    words = [
        "--videos",
        "--videos",
        "-o",
        "b",
        "--vary",
        "a=1",
        "--vary",
        "b=2",
        "--json",
        "--json",
    ]
    given = commands["msbt grid"].make_context("grid", words).params
    assert (str(given["videos"]), list(given["vary"])) == ("--videos", ["a=1", "b=2"])


@pytest.fixture
def run(monkeypatch):
    """Runs a command that calls `work`, as the programs run theirs."""
    monkeypatch.setattr(sys, "argv", ["tool"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it
    monkeypatch.delenv("TGMVAD_DEBUG", raising=False)

    def run(work):
        tool = new_app("")
        tool.command()(lambda: work())
        run_app(tool, "tool")

    return run


def raising(error):
    def work():
        raise error

    return work


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (raising(msta._common.errors.InputError("Mend it.")), "Mend it."),
        (raising(msbt._common.errors.InputError("Mend it.")), "Mend it."),
        (raising(tgmvad._common.errors.InputError("Mend it.")), "Mend it."),
        (raising(OSError(errno.ENOSPC, "No space", "a.txt")), "a.txt: No space. Free some"),
        (lambda: np.empty(2**60, np.uint8), "Out of memory."),
        (lambda: torch.empty(2**60, dtype=torch.uint8), "Out of memory."),
        (raising(torch.OutOfMemoryError("CUDA ran dry")), "Out of memory."),
    ],
)
def test_what_a_user_can_mend_is_one_line(run, capsys, work, message):
    with pytest.raises(SystemExit, match="1"):
        run(work)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"tool: error: {message}")


@pytest.mark.parametrize("work", [lambda: int("x"), lambda: {}[0], raising(EOFError())])
def test_any_other_error_is_shown_as_our_bug(run, capsys, work):
    with pytest.raises(Exception, match="This is a bug in tool"):
        run(work)
    assert "error:" not in capsys.readouterr().err


def test_a_terminal_gets_a_bar_whose_title_stays_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress("[/cam]", 3) as advance:
        advance(3)
    printed = capsys.readouterr()
    assert (printed.out, "[/cam]" in printed.err, "3/3" in printed.err) == ("", True, True)
