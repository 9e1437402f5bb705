"""A `python` that has already imported the libraries, which take most of a stage's time.

As a server, it forks a process for each request, with the caller's arguments, folder, environment
and output. It has not imported captionbench, so each process runs the project's own copy.
"""

import json
import os
import socket
import sys

LIBRARIES = """
torch timm h5py safetensors.torch pandas jinja2 pydantic psutil filelock tabulate typer
matplotlib.figure transformers.modeling_utils transformers.processing_utils peft
dvc.cli.parser dvc.repo.reproduce dvc.repo.index dvc.repo.experiments.run dvc.scm dvc.fs
dvc.dvcfile dvc.stage.loader dvc.parsing dvc.utils.hydra dvc_data.index networkx pygit2
scmrepo.git.backend.dulwich scmrepo.git.backend.pygit2 dulwich.porcelain
dvc.repo.experiments.queue.celery dvc.repo.experiments.queue.workspace dvc.repo.datasets yaml
scipy.fftpack scipy.sparse.csgraph scipy.special scipy.stats imagehash py3langid rapidfuzz.distance
pydantic.type_adapter
"""


def save_unrendered(figure, path, **_):
    """Matplotlib would take half of a tiny run. Our code has still put the figure together."""
    with open(path, "w") as file:  # noqa: PTH123
        print(figure, file=file)


def call(address):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"\n"], [1, 2])
        request = [sys.argv[1:], os.getcwd(), dict(os.environ), os.getpid()]  # noqa: PTH109
        server.sendall(json.dumps(request).encode() + b"\n")
        sys.exit(int(server.recv(8) or 1))


def serve(address):
    import gc
    import importlib
    import signal

    gc.disable()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("listening", flush=True)
        for name in LIBRARIES.split():
            importlib.import_module(name)
        sys.modules["py3langid"].classify("This unpacks its model.")
        sys.modules["matplotlib.figure"].Figure.savefig = save_unrendered
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while True:
            with listener.accept()[0] as caller:
                if os.fork() == 0:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    status = _run_for(caller)
                    sys.stdout.flush()
                    sys.stderr.flush()
                    caller.sendall(str(status).encode())
                    os._exit(0)


def _run_for(caller):
    import importlib
    import runpy
    import threading
    import traceback

    for number, descriptor in enumerate(socket.recv_fds(caller, 1, 2)[1], 1):
        os.dup2(descriptor, number)
    sys.argv, folder, environment, process = json.loads(caller.makefile().readline())
    # It stands in for the caller: it has that one's parents, and dies with it.
    os.getpid = lambda: process
    threading.Thread(target=lambda: caller.recv(1) or os._exit(1), daemon=True).start()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    importlib.reload(sys.modules["huggingface_hub.constants"])  # which holds its variables
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))  # noqa: PTH100, PTH120
    sys.executable = os.path.join(os.path.dirname(caller.getsockname()), "python")  # noqa: PTH118, PTH120
    sys.path[1:1] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    try:
        if sys.argv[:2] == ["-P", "-m"]:
            del sys.argv[:2], sys.path[0]
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        elif sys.argv[:2] == ["-P", "-c"]:
            del sys.argv[0], sys.path[0]
            exec(sys.argv.pop(1), {})
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
        return 1 if isinstance(end.code, str) else end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    serve(sys.argv[1])
