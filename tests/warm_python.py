"""A `python` that has already imported torch and timm, which otherwise take most of a stage's time.

As a server, it forks a process for each request, with the caller's arguments, folder, environment
and output. It has not imported captionbench, so each process runs the project's own copy.
"""

import json
import os
import socket
import sys

LIBRARIES = ("torch", "timm", "h5py", "pandas", "matplotlib.figure", "jinja2", "pydantic")


def call(address):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"\n"], [1, 2])
        server.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\n")  # noqa: PTH109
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
        for name in LIBRARIES:
            importlib.import_module(name)
        gc.freeze()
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
    import runpy
    import traceback

    for number, descriptor in enumerate(socket.recv_fds(caller, 1, 2)[1], 1):
        os.dup2(descriptor, number)
    sys.argv, folder, environment = json.loads(caller.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))  # noqa: PTH100, PTH120
    try:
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
