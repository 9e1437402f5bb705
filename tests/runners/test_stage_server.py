"""Real processes in the place of stages, with the test or a child of it in the place of DVC."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a server")

STAGE = """
import os, sys, time
from contextlib import nullcontext
from pathlib import Path
import psutil
from captionbench.core.errors import exit_on_user_error
from captionbench.runners.stage_server import run_in_server

owner, project, *code = sys.argv[1:]
start = lambda: nullcontext(lambda code: exec(f"print(os.getpid(), flush=True); {code[0]}"))
with exit_on_user_error():
    sys.exit(run_in_server(psutil.Process(int(owner)), Path(project), start, code))
"""


@pytest.fixture
def owner():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process
        process.kill()


def start(owner, code="pass", project="one", cwd=None, **variables):
    """The stage, and the process that does its work."""
    stage = subprocess.Popen(
        [sys.executable, "-c", STAGE, str(owner.pid), project, code],
        cwd=cwd,
        env=os.environ | variables,
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )
    return stage, int(stage.stdout.readline())


def run(owner, code="pass", **options):
    stage, server = start(owner, code, **options)
    with stage:
        said = stage.communicate("typed\n", timeout=60)
    return server, stage.returncode, *said


def wait_for_the_end_of(pid):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for _ in range(600):
            if process.status() == psutil.STATUS_ZOMBIE:
                return
            with suppress(psutil.TimeoutExpired):
                process.wait(0.05)
        pytest.fail("the server is still running")


def test_stages_share_a_process_but_keep_their_own_folder_and_streams(owner, tmp_path):
    first = run(owner, DVC_STAGE="first")[0]
    code = "input(); print(Path.cwd(), os.environ['DVC_STAGE'], file=sys.stderr)"
    assert run(owner, code, cwd=tmp_path, DVC_STAGE="next") == (first, 0, "", f"{tmp_path} next\n")
    owner.kill()
    wait_for_the_end_of(first)


def test_another_project_or_a_variable_of_its_own_gets_another_process(owner):
    kinds = [{}, {"project": "two"}, {"CUDA_VISIBLE_DEVICES": "1"}]
    assert len({run(owner, **kind)[0] for kind in kinds}) == 3


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("sys.exit(3)", 3, ""),
        ("sys.exit('why')", 1, "why"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", 1, "was killed or crashed"),
    ],
)
def test_a_failure_is_the_stages_and_the_next_one_starts_afresh(owner, code, status, said):
    failed, found, _, errors = run(owner, code)
    assert (found, said in errors) == (status, True)
    wait_for_the_end_of(failed)
    assert run(owner)[1] == 0


def test_killing_a_stage_stops_its_work(owner):
    stage, server = start(owner, "time.sleep(600)")
    with stage:
        stage.send_signal(signal.SIGKILL)
    wait_for_the_end_of(server)


def test_the_server_does_nothing_for_another_user(owner, tmp_path):
    # Only root can start a process as another user, so the server takes itself for one.
    run(owner, "os.geteuid = lambda: os.getuid() + 1")
    code = f"Path({str(tmp_path)!r}, 'ran').touch()"
    command = [sys.executable, "-c", STAGE, str(owner.pid), "one", code]
    assert subprocess.run(command, env=os.environ, capture_output=True, timeout=60).returncode == 1
    assert not any(tmp_path.iterdir())


def test_a_stage_gives_nothing_to_another_users_server(owner):
    run(owner)
    as_another = f"import os; os.geteuid = lambda: os.getuid() + 1{STAGE}"
    command = [sys.executable, "-c", as_another, str(owner.pid), "one", "sys.exit(3)"]
    ended = subprocess.run(command, env=os.environ, capture_output=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (0, b"")
