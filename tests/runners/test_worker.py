import subprocess
import sys

import pytest

from captionbench.runners.jobs import Job, run_job

WATCHING = """
import sys, time
from captionbench.core.process import start_as_worker_of
start_as_worker_of(int(sys.argv[1]))
time.sleep(0.1)
print(sys.stdin.read(), flush=True)
time.sleep(60)
"""


def test_a_job_is_given_no_pipe_to_wait_on(tmp_path):
    """On Windows, a thread that waits on one blocks the import of numpy."""
    code = "import os, stat, sys; sys.exit(stat.S_ISFIFO(os.fstat(0).st_mode))"
    assert run_job(Job("job", tmp_path, ("-c", code), (), tmp_path / "log"), {}) is None


@pytest.mark.parametrize("reaped", [True, False])
def test_a_job_leaves_its_input_alone_and_ends_with_its_worker(reaped):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", "input()"], **pipes) as worker:
        command = [sys.executable, "-c", WATCHING, str(worker.pid)]
        with subprocess.Popen(command, text=True, **pipes) as job:
            try:
                job.stdin.write("unread")
                job.stdin.close()
                assert job.stdout.readline() == "unread\n"
                assert job.poll() is None
                worker.kill()
                if reaped:
                    worker.wait()
                assert job.wait(timeout=30) == 1
            finally:
                job.kill()
                worker.kill()
