"""One process for all the stages of a DVC run, so that torch and METEOR start once.

DVC starts a process for each stage. The first forks the server, and each hands it the stage and
its own terminal, and waits. The server ends with the run, or after a stage that failed.
"""

import gc
import json
import os
import select
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NoReturn

import psutil

from captionbench.core.errors import UserError
from captionbench.core.process import is_running
from captionbench.core.runtime import release_freed_memory
from captionbench.core.storage import content_digest

Work = Callable[[Sequence[str]], None]
STREAMS = (0, 1, 2)
DIFFER_BY_STAGE = ("DVC_STAGE", "OLDPWD", "PWD", "SHLVL", "_")
SECONDS_BETWEEN_LOOKS, SECONDS_TO_TIDY_UP = 0.1, 10
INTERRUPTED = 130


def run_in_server(
    owner: psutil.Process,
    project: Path,
    start: Callable[[], AbstractContextManager[Work]],
    arguments: Sequence[str],
) -> int | None:
    """The status of the work on `arguments`, or None if this process must do it itself.

    Only a new server calls `start`. It stays for as long as `owner` runs.
    """
    if sys.platform != "linux":  # Elsewhere a forked process may not be able to use the GPU.
        return None
    address = _address(owner, project)
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address)
            listener.listen()
        except OSError:
            pass  # There is one already.
        else:
            _flush()
            if os.fork() == 0:
                _serve(listener, owner, start)
    with socket.socket(socket.AF_UNIX) as server:
        if server.connect_ex(address) != 0 or not _is_this_users(server):
            return None
        return _hand_over(server, arguments)


def _address(owner: psutil.Process, project: Path) -> str:
    """A stage whose command sets a variable or its cores gets a server of its own."""
    variables = {name: v for name, v in os.environ.items() if name not in DIFFER_BY_STAGE}
    cores = sorted(psutil.Process().cpu_affinity())
    alike = [owner.pid, round(owner.create_time()), sys.executable, str(project), variables, cores]
    # The zero byte makes it a name with no file, which no crash can leave behind.
    return f"\0captionbench-{content_digest(alike)}"


def _is_this_users(connection: socket.socket) -> bool:
    """Such a name has no permissions, so each end asks who is at the other."""
    assert sys.platform == "linux"
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return struct.unpack("iII", peer)[1] == os.geteuid()


def _hand_over(server: socket.socket, arguments: Sequence[str]) -> int:
    request = json.dumps([arguments, str(Path.cwd()), dict(os.environ)])
    try:
        socket.send_fds(server, [b"\n"], STREAMS)
        server.sendall(f"{request}\n".encode())
        answer = server.recv(1)
    except KeyboardInterrupt:  # Ctrl-C has reached the server too.
        select.select([server], [], [], SECONDS_TO_TIDY_UP)
        return INTERRUPTED
    except ConnectionError:
        answer = b""
    if not answer:
        raise UserError(
            "The process that ran this stage was killed or crashed. Most often the system ran out "
            "of memory: close other programs, or lower runtime.memory_gb. Then run the same "
            "command again, which goes on from what was finished."
        )
    return answer[0]


def _serve(
    listener: socket.socket,
    owner: psutil.Process,
    start: Callable[[], AbstractContextManager[Work]],
) -> NoReturn:
    with suppress(KeyboardInterrupt), start() as work:
        status = 0
        while status == 0 and is_running(owner):
            if not select.select([listener], [], [], SECONDS_BETWEEN_LOOKS)[0]:
                continue
            with listener.accept()[0] as stage:
                if not _is_this_users(stage):
                    continue
                status = _run_for(stage, work)
                if status:  # The next stage must not meet what a failure left behind.
                    listener.close()
                with suppress(ConnectionError):
                    stage.sendall(bytes([status]))
    sys.exit()


def _run_for(stage: socket.socket, work: Work) -> int:
    for stream, theirs in zip(STREAMS, socket.recv_fds(stage, 1, len(STREAMS))[1], strict=True):
        os.dup2(theirs, stream)
        os.close(theirs)
    with stage.makefile() as request:
        arguments, folder, variables = json.loads(request.readline())
    os.chdir(folder)
    os.environ.update(variables)
    done = threading.Event()
    threading.Thread(target=_exit_with, args=[stage.dup(), done], daemon=True).start()
    status = _status_of(work, arguments)
    done.set()
    _flush()
    with Path(os.devnull).open("r+b") as nowhere:  # Or whoever reads the stage's output would wait.
        for stream in STREAMS:
            os.dup2(nowhere.fileno(), stream)
    _give_back_memory()
    return status


def _status_of(work: Work, arguments: Sequence[str]) -> int:
    try:
        work(arguments)
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return (end.code or 0) % 256
        print(end.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _exit_with(stage: socket.socket, done: threading.Event) -> None:
    """Whoever kills a stage means to stop its work."""
    with stage, suppress(ConnectionError):
        stage.recv(1)
    if not done.is_set():
        os._exit(1)


def _give_back_memory() -> None:
    gc.collect()
    gc.freeze()  # What is left is mostly libraries, which the next collection need not search.
    release_freed_memory()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # a reader that has gone
            stream.flush()
