import gc
import os
import subprocess
import sys
from functools import cache, partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import pytest
from hypothesis import settings

from captionbench.core.process import tune_process
from warm_python import save_unrendered

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow; run `make test ARGS=--slow`")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Plots are rendered for the tests that are marked so, and by processes that start cold."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("renders_plots"):
            patch.setattr("captionbench.reporting.plots.Figure.savefig", save_unrendered)
        return (yield)


@pytest.fixture(autouse=True)
def own_notes_of_written_files(tmp_path_factory, monkeypatch):
    """In place of those in the user's cache."""
    notes = cache(lambda name: tmp_path_factory.mktemp("notes"))
    monkeypatch.setattr("captionbench.core.named_outputs.user_cache_path", notes)


@pytest.fixture
def served(tmp_path):
    """A folder, and the address of a local web server for it."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "scoring-reference").is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the project")
    return SHARED


@pytest.fixture(scope="session")
def warm():
    """A folder with warm_python.py's `python`. None where forking is not safe."""
    if sys.platform != "linux":
        yield None
        return
    with TemporaryDirectory() as name:  # short, as a socket's path must be
        folder, here = Path(name), Path(__file__).parent
        (folder / "python").write_text(
            f"#!{sys.executable} -SE\nimport sys\nsys.path.append({str(here)!r})\n"
            f"import warm_python\nwarm_python.call({name + '/socket'!r})\n"
        )
        (folder / "python").chmod(0o755)
        (folder / "sitecustomize.py").write_text(f"import sys\nsys.executable = '{name}/python'\n")
        command = [sys.executable, "-u", "-Xutf8", here / "warm_python.py", folder / "socket"]
        variables = os.environ | {"OMP_NUM_THREADS": "1"}
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            yield folder
            server.kill()


def pytest_collection():
    tune_process()


def pytest_runtest_logfinish():
    """The libraries' million objects would otherwise be searched for garbage again and again."""
    gc.collect()
    gc.freeze()
