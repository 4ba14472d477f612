"""A stage on a real, local Ray."""

import os
import signal

import psutil
import pytest

import msta
from msta.llm.model import Model


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    tmp_path, monkeypatch = tmp_path_factory.mktemp("home"), pytest.MonkeyPatch()
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Keeps Ray on loopback. It reads this when it is imported.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Without this file Ray asks the clouds' metadata services where it is, statistics or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    import ray

    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"
    context = ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=200 << 20,
        _node_ip_address="127.0.0.1",
    )
    yield context.address_info["address"]
    ray.shutdown()
    monkeypatch.undo()


def holding(model):
    """Return this test's own Ray workers that have the model's weights mapped."""
    return [
        child
        for child in psutil.Process().children(recursive=True)
        if child.status() != psutil.STATUS_ZOMBIE
        and any(region.path == str(model) for region in child.memory_maps())
    ]


def test_a_cluster_writes_what_one_process_writes(captions, two_workers, tiny, llama3, tmp_path):
    script = tuple(llama3.encode(": A van stops.", bos=False, eos=False))
    scored = [r | {"score": float(r["video_label"])} for r in captions[:-1]]
    options = {"model": tiny(script=script), "count": 1, "verify": False, "cache": tmp_path}
    assert msta.generate(scored, ray=two_workers, **options)[-1]["text"] == "A van stops."


def test_a_killed_worker_loses_and_doubles_no_record(
    captions, two_workers, make_captions, tiny, tmp_path, monkeypatch
):
    texts = [f"Person {i} carries {i * 7} boxes past gate {i % 11}" for i in range(500)]
    summaries = [
        r | {"id": r["video"], "kind": "summary", "start": None, "end": None}
        for r in captions
        if r["start"] == 1
    ]
    records = captions + summaries + make_captions({"busy": (1, texts)})
    options = {"model": tiny(), "preset": "paper", "samplings": 2, "threads": 1}  # f16 weights
    alone = msta.label(records, cache=tmp_path / "alone", **options)
    killed, stored, real = [], [], Model._store

    def store(llm, key, answer):
        stored.append(key)
        if not killed and len(workers := holding(tiny())) == 2:
            killed.append(len(stored))
            os.kill(workers[0].pid, signal.SIGKILL)
        return real(llm, key, answer)

    monkeypatch.setattr(Model, "_store", store)
    spread = msta.label(records, cache=tmp_path / "spread", ray=two_workers, **options)
    assert killed
    assert killed[0] < len(stored) == len(set(stored))
    assert [r["id"] for r in spread] == [r["id"] for r in records]
    assert [r["score"] for r in spread] == pytest.approx([r["score"] for r in alone], abs=0.01)
