"""A real `dvc repro`, stopped by real signals."""

import os
import re
import shutil
import signal
import sys
from contextlib import contextmanager

import pytest

from projects import FIRST

pytestmark = [
    pytest.mark.xdist_group("keys"),
    pytest.mark.skipif(sys.platform == "win32", reason="signals a process group"),
]

# Added to the project's copy of a module, since its work would be over before a signal arrived.
PAUSE = """
def _pausing(method):
    import itertools, os, time
    calls = itertools.count(1)
    def paused(*arguments):
        if os.environ.get("PAUSE") == f"{{method.__name__}} {{next(calls)}}":
            print("\\npaused", flush=True)
            time.sleep(60)
        return method(*arguments)
    return paused
{0} = _pausing({0})
"""
METHODS = {"features/writing.py": "CacheWriter._put", "training/optimiser.py": "Optimiser.step"}


@contextmanager
def stopped_by(project, number, pause):
    """Yields what `dvc repro` has said by the pause."""
    with project.start(
        "dvc", "repro", cold=number == signal.SIGINT, cold_start=True, PAUSE=pause
    ) as process:
        said = "".join(iter(lambda: process.stdout.readline() or "paused\n", "paused\n"))
        try:
            assert process.poll() is None, said
            yield said
        finally:
            os.killpg(process.pid, number)
        assert "Traceback" not in process.stdout.read()
    assert process.returncode != 0


def outputs(project):
    files = [f"features/{FIRST}.h5", f"models/{FIRST}/nic/seed0/model.safetensors"]
    files += [f"models/{FIRST}/nic/seed0/curve.csv", "../../metrics/scores.json"]
    return [(project.root / "data/run" / file).read_bytes() for file in files]


def test_a_run_that_is_killed_again_and_again_ends_as_one_left_alone(project):
    alone = outputs(project)
    for module, method in METHODS.items():
        with (project.root / "pipeline/captionbench" / module).open("a") as file:
            file.write(PAUSE.format(method))
    project.edit_params({"runtime.store": "data/empty"})
    shutil.rmtree(project.root / ".dvc/cache/runs")
    (project.root / "dvc.lock").unlink()
    for folder in ("features", "models"):
        shutil.rmtree(project.root / "data/run" / folder)

    with stopped_by(project, signal.SIGKILL, "_put 3"):
        assert "busy" in project.dvc("repro", succeeds=False), "a second run must be refused"
    assert not (project.root / f"data/run/features/{FIRST}.h5").exists()
    with stopped_by(project, signal.SIGKILL, "step 6") as said:
        assert "resuming after 16 of 24 images" in said
    with stopped_by(project, signal.SIGINT, "step 6") as said:
        assert re.findall(r"resuming after (.*)", said) == ["epoch 2"]
    assert "resuming after epoch 4" in project.dvc("repro")

    assert outputs(project) == alone
    left = {path.suffix for path in (project.root / "data/empty").glob("*/*")}
    assert not left & {".progress", ".unfinished"}


def test_a_stage_takes_nothing_from_an_output_that_was_tampered_with(project):
    result = project.root / f"data/run/results/{FIRST}/nic/seed0/captions.json"
    before, vocabulary = result.read_text(), project.root / "data/prepared/vocabulary.json"
    text = vocabulary.read_text().replace('"circle"', '"walrus"')
    vocabulary.unlink()  # which is linked into DVC's cache
    vocabulary.write_text(text)
    assert "Running stage" in project.dvc("repro", "--single-item", f"score@{FIRST}")
    assert result.read_text() == before
