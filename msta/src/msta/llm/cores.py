"""How many threads to give llama.cpp, whose threads spin while they wait for the slowest.

One that shares its core with another program holds up all the rest.
"""

import time
from functools import cache

import psutil

WINDOW_SECONDS = 0.25  # the system counts in ticks of 10 ms, so a shorter look would be noise


def free_cores() -> int:
    """Count the physical cores that this process may use and other processes leave idle."""
    return _watch().count()


@cache
def _watch() -> "_Watch":
    return _Watch()


class _Watch:
    def __init__(self) -> None:
        process = psutil.Process()
        every = range(psutil.cpu_count() or 1)
        self._allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else every
        self._physical = psutil.cpu_count(logical=False) or 1
        self._last = self._clocks()
        time.sleep(WINDOW_SECONDS)
        self._look()

    def count(self) -> int:
        if time.monotonic() - self._last[0] >= WINDOW_SECONDS:
            self._look()
        return self._free

    def _look(self) -> None:
        now = self._clocks()
        # Time that a core idled, or ran us, is time that nobody else took.
        free = (now[1] - self._last[1]) / (now[0] - self._last[0])
        # Beside n threads of ours on n cores, a busy process gets half a core or more.
        self._free: int = max(min(int(free + 0.3), self._physical), 1)
        self._last = now

    def _clocks(self) -> tuple[float, float]:
        cores = psutil.cpu_times(percpu=True)
        own = [cores[i] for i in self._allowed if i < len(cores)]
        # Fewer threads would not win back what a disk or a hypervisor takes.
        spare = ("idle", "iowait", "steal")
        idle = sum(getattr(core, name, 0.0) for core in own for name in spare)
        return time.monotonic(), idle + time.process_time()
