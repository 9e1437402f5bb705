"""Real Dask workers, on loopback."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from projects import FIRST, NO_JAVA, stages_run

pytest.importorskip("distributed", reason="needs the extra `dask`")

from captionbench.runners.cluster import connected
from captionbench.runners.jobs import Workers

pytestmark = [pytest.mark.xdist_group("spread"), pytest.mark.long]

ONE_THREAD = {**NO_JAVA, "OMP_NUM_THREADS": "1"}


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


def test_a_cluster_that_loses_a_worker_gives_what_dvc_alone_gives(project, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    variants = {"small": {"encoder": FIRST, "extract": {"size": 48}}}
    project.edit_params({"variants": variants, "compare": [FIRST, "small"], "seeds": [7]})
    with connected(Workers(2), "cpu") as client, ThreadPoolExecutor() as pool:
        workers = [psutil.Process(worker.pid) for worker in client.cluster.workers.values()]
        command = ["captionbench", "spread", "--scheduler", client.scheduler.address]
        run = pool.submit(project.run, *command, environment=ONE_THREAD)
        orphan = kill_the_worker_that_extracts(workers, run)
        output = run.result()
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
    assert "3 job(s) on 2 worker(s)" in output
    assert not re.search(r"^(extract|train) .*\(cpu", output, re.MULTILINE), "DVC did it again"
    assert project.read("metrics/comparison.md") in output

    heavy = [f"train@{FIRST}-nic-7", "compare_extract@small", "compare_train@small-nic-7"]
    digests = sorted(re.findall(r"md5: (\S+)", project.read("dvc.lock")))
    again = project.dvc("repro", "--force", "--single-item", *heavy, environment=ONE_THREAD)
    assert stages_run(again) == set(heavy)
    assert len(set(re.findall(r"^(?:extract|train) .*?\(", again, re.MULTILINE))) == 3
    assert sorted(re.findall(r"md5: (\S+)", project.read("dvc.lock"))) == digests


def test_a_study_spreads_only_the_cells_that_the_cache_lacks(project):
    options = ["--encoders", FIRST, "-S", "decoders=[nic]", "-S", "seeds=[0,8]", "--workers", "1"]
    output = project.run("captionbench", "study", "katiyar", *options)
    assert "1 job(s) on 1 worker(s)" in output
    assert "INFO" not in output
    assert f"train {FIRST} nic (" in project.read(f"data/work/logs/train@{FIRST}-nic-8.log")
    assert f"train {FIRST} nic (" not in output
    assert project.read("metrics/studies/katiyar/study.md") in output
