import psutil
import pytest

pytest.importorskip("distributed", reason="needs the extra `dask`")

from captionbench.core.errors import UserError
from captionbench.experiment.layout import Layout
from captionbench.runners.cluster import connected, worker_environments
from captionbench.runners.jobs import Job, Workers
from captionbench.runners.spreading import run_jobs, with_idle_cores, work_ahead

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


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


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
