import json
import os
import re
import socket
import ssl
import sys
from contextlib import suppress

import psutil
import pytest

pytest.importorskip("distributed", reason="needs the extra `dask`")

import dask
from distributed import LocalCluster, Security

from captionbench.core.errors import UserError
from captionbench.experiment.layout import Layout
from captionbench.runners.cluster import (
    CLIENT_KEYS,
    connected,
    worker_environments,
    write_scheduler_file,
)
from captionbench.runners.jobs import Job, Workers
from captionbench.runners.spreading import run_jobs, with_idle_cores, work_ahead
from projects import ROOT

pytestmark = pytest.mark.xdist_group("cluster")
GRID = {"encoder": "resnet18", "compare": [], "decoders": ["nic"], "seeds": [0]}


@pytest.fixture(scope="module")
def client():
    with connected(Workers(2), "cpu") as client:
        yield client


@pytest.mark.parametrize(
    ("visible", "count", "expected"),
    [({}, None, "01"), ({"CUDA_VISIBLE_DEVICES": "5, 3"}, None, "53"), ({}, 4, "0101")],
)
def test_each_worker_sees_one_of_the_visible_gpus(visible, count, expected):
    environments = worker_environments(2, count, 16, visible)
    assert [each["CUDA_VISIBLE_DEVICES"] for each in environments] == list(expected)
    assert sum(int(each["OMP_NUM_THREADS"]) for each in environments) == 16


def listening():
    """The ports of this process and its children."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


def first_byte(address, context=None):
    """Dask greets whoever it lets in, and a web server answers the request."""
    with (
        suppress(ssl.SSLError, ConnectionError),
        socket.create_connection(address, 30) as plain,
        context.wrap_socket(plain) if context else plain as connection,
    ):
        connection.sendall(b"" if context else b"GET /health HTTP/1.0\r\n\r\n")
        return connection.recv(1)
    return b""


def assert_only_its_keys_open(ports, security):
    own = security.get_connection_args("client")["ssl_context"]
    without_keys = ssl.create_default_context()
    without_keys.check_hostname, without_keys.verify_mode = False, ssl.CERT_NONE
    other_keys = Security.temporary().get_connection_args("client")["ssl_context"]
    other_keys.verify_mode = ssl.CERT_NONE
    assert {port.ip for port in ports} == {"127.0.0.1"}
    for port in ports:
        assert first_byte(port, own)
        assert first_byte(port) in (b"", b"\x15")  # TLS's alert
        assert first_byte(port, without_keys) == first_byte(port, other_keys) == b""


def test_a_local_cluster_gives_nothing_to_a_client_without_its_keys(client):
    ports = listening()
    assert len(ports) == 5, "a scheduler, two nannies and two workers"
    assert_only_its_keys_open(ports, client.cluster.security)


def test_a_scheduler_is_reached_by_its_file_or_with_dasks_own_keys(client, tmp_path):
    file = write_scheduler_file(client.cluster, tmp_path / "scheduler.json")
    with connected(Workers(scheduler=str(file)), "cpu") as other:
        assert other.submit(abs, -3).result() == 3
    by_address = Workers(scheduler=client.scheduler.address)
    with pytest.raises(UserError, match="there are no keys for tls:"), connected(by_address, "cpu"):
        pass
    ca, cert, key = (getattr(client.cluster.security, name) for name in CLIENT_KEYS)
    tls = {"ca-file": ca, "client.cert": cert, "client.key": key}
    with (
        dask.config.set({f"distributed.comm.tls.{name}": text for name, text in tls.items()}),
        connected(by_address, "cpu") as other,
    ):
        assert other.submit(abs, -4).result() == 4


def test_a_scheduler_without_tls_is_refused_unless_dask_is_told_to_allow_it(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=0, processes=False, **options) as cluster:
        address, file = cluster.scheduler_address, tmp_path / "scheduler.json"
        file.write_text(json.dumps({"address": address}))
        for given in (address, address.removeprefix("tcp://"), str(file)):
            workers = Workers(scheduler=given)
            with pytest.raises(UserError, match="has no TLS") as refusal, connected(workers, "cpu"):
                pass
        name, value = re.search(r"(DASK_\w+)=(\w+)", str(refusal.value)).groups()
        allowed = dask.config.collect_env({name: value})["distributed"]["comm"]
        with (
            dask.config.set({f"distributed.comm.{key}": own for key, own in allowed.items()}),
            connected(workers, "cpu") as other,
        ):
            assert other.scheduler.address == address


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins for Slurm are shell scripts")
def test_the_manuals_slurm_recipe_is_private(tmp_path, monkeypatch):
    """With an `sbatch` that runs the job's script here, and all ports on loopback."""
    pytest.importorskip("dask_jobqueue", reason="needs the extra `dev`")
    for name, script in {
        "sbatch": 'setsid bash -c "$(cat "$1")" > job.log 2>&1 < /dev/null & echo $!',
        "scancel": 'kill -9 "-$1"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o700)
    (tmp_path / "dvc.yaml").touch()
    (tmp_path / "studies").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    manual = (ROOT / "docs" / "pipeline.md").read_text(encoding="utf-8")
    recipe = re.search(r"### Slurm.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    local = 'scheduler_options={"host": "127.0.0.1"}, worker_extra_args=["--host", "127.0.0.1"],'
    recipe = recipe.replace("cores=1,", f"cores=1, {local}").replace("jobs=4", "jobs=1")
    before, names, used = listening(), {}, []

    def use(prompt):
        file = re.search(r"--scheduler (.*)", prompt)[1]
        with connected(Workers(scheduler=file), "cpu") as client:
            client.wait_for_workers(1, timeout=120)
            worker = psutil.Process(client.submit(os.getpid).result())
        sockets = [*worker.net_connections(), *worker.parent().net_connections()]
        ports = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
        ports = (ports | listening()) - before
        assert len(ports) == 3
        assert_only_its_keys_open(ports, names["cluster"].security)
        (folder,) = (tmp_path / "data" / "work").iterdir()
        used.extend([folder, *filter(lambda path: path.is_file(), folder.iterdir())])
        keys = [path for path in used[1:] if "PRIVATE KEY" in path.read_text()]
        assert [path.stat().st_mode & 0o077 for path in (folder, *keys)] == [0, 0]
        assert "PRIVATE KEY" not in names["cluster"].job_script()

    names["input"] = use
    exec(recipe, names)
    assert used
    assert not any(path.exists() for path in used)


def test_a_failed_job_stops_only_those_that_wait_for_it(client, tmp_path):
    def job(name, code, *after, folder=tmp_path):
        return Job(name, folder, ("-c", code), after, tmp_path / "logs" / name)

    jobs = [
        job("bad", "raise SystemExit('error: no weights')"),
        job("after bad", "open('never', 'w')", "bad"),
        job("good", "open('first', 'w').write('x')"),
        job("after good", "import os; os.rename('first', 'second')", "good"),
        job("elsewhere", "", folder=tmp_path / "unshared"),
    ]
    unshared, bad = sorted(run_jobs(client, jobs, {}))
    assert "cannot see" in unshared
    assert bad.startswith("bad ended with status 1")
    assert bad.endswith("error: no weights")
    assert {path.name for path in tmp_path.iterdir()} == {"logs", "second"}


def test_only_a_job_that_all_others_wait_for_gets_every_core(client, tmp_path):
    def job(name, *after):
        code = "import os; print(os.environ['OMP_NUM_THREADS'])"
        return Job(name, tmp_path, ("-c", code), after, tmp_path / name)

    jobs = [job("extract"), job("train", "extract"), job("finetune", "train")]
    assert run_jobs(client, with_idle_cores(jobs, 977), {}) == []
    assert [each.log.read_text().strip() == "977" for each in jobs] == [True, False, False]
    for others in ([*jobs, job("extract another")], [job("train")]):
        assert with_idle_cores(others, 977) == others


def test_settings_that_cannot_work_are_refused(tmp_path):
    with pytest.raises(UserError, match="Give --workers or --scheduler"):
        Workers(2, "scheduler.json")
    with pytest.raises(UserError, match="every worker on one GPU"):
        work_ahead(GRID | {"runtime": {"device": "cuda:1"}}, Layout(tmp_path, tmp_path), Workers())
    missing = Workers(scheduler="no-such-file.json")
    with pytest.raises(UserError, match="neither a file nor"), connected(missing, "cpu"):
        pass
