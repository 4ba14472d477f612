"""Run a command so that it stops itself at a known moment, for faults.py to strike there.

    python benchmarks/paused.py reading|writing:N PROGRAM WORD...

`reading` is when it first opens a file of the working directory, which is after start-up.
`writing:N` is just before it moves its Nth finished file into place. When the command is over,
and before Python shuts down, the file that ENDED names is made.
"""

import os
import signal
import sys
from importlib import import_module
from pathlib import Path


def main() -> None:
    moment, program, *words = sys.argv[1:]
    kind, _, count = moment.partition(":")
    awaited, place = {"reading": ("open", 0), "writing": ("os.rename", 1)}[kind]
    left, here = int(count or 1), Path.cwd()

    def watch(event: str, arguments: tuple) -> None:
        nonlocal left
        if event != awaited or left < 1 or isinstance(arguments[place], int):
            return
        path = here / os.fsdecode(arguments[place])
        if not path.is_relative_to(here):
            return
        parts = path.relative_to(here).parts
        if not any(part[0] == "." or part.endswith(("cache", "unfinished")) for part in parts):
            left -= 1
            if not left:
                os.kill(os.getpid(), signal.SIGSTOP)

    sys.argv = [program, *words]
    command = import_module(f"{program}.cli").main
    sys.addaudithook(watch)
    try:
        command()
    finally:
        left = 0
        Path(os.environ["ENDED"]).touch()


if __name__ == "__main__":
    main()
