"""The default count of threads."""

from types import SimpleNamespace

import pytest

from msta.llm import cores


@pytest.mark.parametrize(
    ("idle", "ours", "threads"),
    [(3.9, 0, 4), (0, 3.9, 4), (3, 0, 3), (0, 3.5, 3), (0, 0.2, 1)],
    ids=["idle", "all ours", "one busy", "one busy beside ours", "all busy"],
)
def test_threads_follow_the_cores_that_others_leave(monkeypatch, idle, ours, threads):
    clock = SimpleNamespace(now=0.0)
    time = SimpleNamespace(
        monotonic=lambda: clock.now,
        process_time=lambda: ours * clock.now,
        sleep=lambda seconds: setattr(clock, "now", clock.now + seconds),
    )
    machine = SimpleNamespace(
        Process=lambda: SimpleNamespace(cpu_affinity=lambda: [0, 1, 2, 3]),
        cpu_count=lambda logical=True: 8,
        cpu_times=lambda percpu: [SimpleNamespace(idle=idle * clock.now / 4)] * 8,
    )
    monkeypatch.setattr(cores, "time", time)
    monkeypatch.setattr(cores, "psutil", machine)
    watch = cores._Watch()
    assert watch.count() == threads
    idle, ours, clock.now = 0, 0, 100  # others take everything
    assert watch.count() == 1
