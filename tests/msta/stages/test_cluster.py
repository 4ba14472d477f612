"""A stage on a real, local Ray."""

import os
import signal
from contextlib import suppress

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
        num_gpus=2,  # Ray only counts them, and the model runs on the CPU all the same
        include_dashboard=False,
        object_store_memory=200 << 20,
        _node_ip_address="127.0.0.1",
    )
    yield context.address_info["address"]
    ray.shutdown()
    monkeypatch.undo()


def holding(model):
    """Return this test's own Ray workers that have the model's weights mapped."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # an earlier stage's, on its way out
            if any(region.path == str(model) for region in child.memory_maps()):
                found.append(child)
    return found


@pytest.fixture(scope="module")
def busy(summarized, make_captions):
    texts = [f"Person {i} carries {i * 7} boxes past gate {i % 11}" for i in range(100)]
    return summarized + make_captions({"busy": (1, texts)})


def test_a_gpu_worker_loads_the_model_once_for_a_whole_stage(
    two_workers, labelled, teller, tmp_path, monkeypatch
):
    workers, stored, real = set(), [], Model._store

    def store(llm, key, answer):
        assert llm.on_gpu
        stored.append(key)
        workers.update(worker.pid for worker in holding(teller["model"]))
        return real(llm, key, answer)

    options = teller | {"count": 8, "per_context": 4, "cache": tmp_path}
    alone = msta.generate(labelled, **options)
    monkeypatch.setattr(Model, "_store", store)
    assert msta.generate(labelled, ray=two_workers, **options) == alone
    assert 1 <= len(workers) <= 2 < len(stored)


def test_a_killed_worker_loses_and_doubles_no_record(
    two_workers, busy, tiny, tmp_path, monkeypatch
):
    options = {"model": tiny(), "preset": "paper", "samplings": 2, "threads": 1, "device": "cpu"}
    alone = msta.label(busy, cache=tmp_path / "alone", **options)
    killed, stored, real = [], [], Model._store

    def store(llm, key, answer):
        stored.append(key)
        if len(stored) == 1:
            killed.extend(holding(tiny()))
            for worker in killed:
                os.kill(worker.pid, signal.SIGKILL)
        return real(llm, key, answer)

    monkeypatch.setattr(Model, "_store", store)
    spread = msta.label(busy, cache=tmp_path / "spread", ray=two_workers, **options)
    assert killed
    assert 4 < len(stored) == len(set(stored))
    assert [r["id"] for r in spread] == [r["id"] for r in busy]
    assert [r["score"] for r in spread] == pytest.approx([r["score"] for r in alone], abs=0.01)


def test_a_workers_refusal_is_one_message(two_workers, summarized, tiny, tmp_path):
    with pytest.raises(msta.InputError, match=r"^On a Ray worker: .* recurrent model"):
        msta.label(summarized, tiny(architecture="mamba"), cache=tmp_path, ray=two_workers)
