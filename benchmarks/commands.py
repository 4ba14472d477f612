"""Time every command from the shell, and its function from Python, at two sizes.

    python benchmarks/commands.py [--only tables,captions,videos] [--sizes 1,10]

`workloads.py` has the commands and their inputs. Each runs once, with no cached answer. Python's
time leaves out loading the libraries, but not the models. Unix only.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import FAMILIES, Workload, remove

MAKERS = {make.__name__.removeprefix("make_"): make for make in FAMILIES}


def from_python(workloads: dict[str, Workload]) -> None:
    import datasets  # noqa: F401

    import msbt
    import msta

    for package in (msta, msbt):  # their names load on first use
        for name in package.__all__:
            getattr(package, name)
    seconds = {}
    for name, workload in workloads.items():
        if workload.python:
            remove(workload.output, "cache")
            started = time.perf_counter()
            with contextlib.redirect_stderr(io.StringIO()):
                workload.python(msta, msbt)
            seconds[name] = f"{time.perf_counter() - started:.1f} s"
    print(json.dumps(seconds))


def from_shell(workload: Workload) -> str:
    remove("cache")
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        child = subprocess.Popen(workload.words(), stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{seconds:.{1 + (seconds < 1)}f} s, {megabytes:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(MAKERS))
    parser.add_argument("--sizes", default="1,10")
    parser.add_argument("--child", choices=["data", "python"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        make = MAKERS[options.only]
        return make(int(options.sizes)) if options.child == "data" else from_python(FAMILIES[make])
    # This process stays small, because a child's peak memory starts from its parent's.
    for family in options.only.split(","):
        workloads = FAMILIES[MAKERS[family]]
        rows = {name: [name] for name in workloads}
        for size in options.sizes.split(","):
            child = [sys.executable, Path(__file__).resolve(), "--only", family, "--sizes", size]
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                subprocess.run([*child, "--child", "data"], check=True, stderr=subprocess.DEVNULL)
                shell = {name: from_shell(workload) for name, workload in workloads.items()}
                python = json.loads(subprocess.check_output([*child, "--child", "python"]))
            for name, row in rows.items():
                row += [shell[name], python.get(name, "")]
        print(*(f"| {' | '.join(row)} |" for row in rows.values()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
