"""Real Dask workers, on loopback."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from ruamel.yaml import YAML

from projects import FIRST, ends_with_the_answer, work

pytest.importorskip("distributed", reason="needs the extra `dask`")

from captionbench.runners.cluster import connected, write_scheduler_file
from captionbench.runners.jobs import Workers

pytestmark = pytest.mark.xdist_group("keys")


def kill_the_worker_that_extracts(workers, run):
    """Returns the stage's process."""
    while not run.done():
        for worker in workers:
            for stage in worker.children():
                try:
                    command = stage.cmdline()
                except psutil.Error:
                    continue
                if "extract" in command:
                    worker.kill()
                    return stage
        time.sleep(0.05)
    pytest.fail(f"No worker extracted:\n{run.result()}")


def test_a_cluster_that_loses_a_worker_gives_what_one_process_gives(project, monkeypatch, tmp_path):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    variants = {"small": {"encoder": FIRST, "extract": {"size": 48}}}
    project.edit_params({"variants": variants, "compare": [FIRST, "small"], "seeds": [7]})
    with connected(Workers(2), "cpu") as client, ThreadPoolExecutor() as pool:
        workers = [psutil.Process(worker.pid) for worker in client.cluster.workers.values()]
        file = write_scheduler_file(client.cluster, tmp_path / "scheduler.json")
        command = ["captionbench", "spread", "--scheduler", str(file)]
        run = pool.submit(project.run, *command)
        orphan = kill_the_worker_that_extracts(workers, run)
        output = run.result()
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
    assert "3 job(s) on 2 worker(s)" in output
    assert work(output) == (0, []), "DVC did it again"
    assert ends_with_the_answer(output, project.read("metrics/comparison.md"))

    options = ["--encoder", FIRST, "--encoder", "small", "--out", str(tmp_path)]
    params = YAML(typ="safe").load(project.root / "params.yaml")
    for key in ("decoders", "seeds", "variants", "extract", "model", "train", "score"):
        options += ["-S", f"{key}={json.dumps(params[key])}"]
    alone = project.run("captionbench", "run", str(project.photos), *options)
    assert work(alone) == (48, [f"train {FIRST} nic", "train small nic"])
    for name in (
        f"data/run/models/{FIRST}/nic/seed7/model.safetensors",
        "data/compare/features/small.h5",
        "data/compare/models/small/nic/seed7/model.safetensors",
        "metrics/comparison.csv",
    ):
        assert (tmp_path / name).read_bytes() == (project.root / name).read_bytes()
