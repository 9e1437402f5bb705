"""A fresh copy of the project, with tiny networks and data, for real DVC to run."""

import copy
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from signal import SIG_DFL, SIGINT, signal

import pytest
from ruamel.yaml import YAML

from captionbench.datasets.demo import write_demo

ROOT = Path(__file__).resolve().parents[1]
FILES = ["dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"]
FILES += ["data/.gitignore", "data/run/.gitignore", "data/compare/results/.gitignore"]
FIRST, SECOND = "test_resnet", "test_convnext"
BIN = Path(sys.executable).parent
# No JVM starts in so little memory, which is as good as having none.
NO_JAVA = {"_JAVA_OPTIONS": "-Xmx1k"}
# The last bits of a result depend on the number of threads.
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
# The last three have no work in a project without such rows.
ALWAYS_QUICK = {"preflight", "ensemble", "outside", "follow_up"}


class Project:
    """`warm` is a folder whose `python` starts at once, as warm_python.py explains."""

    def __init__(self, folder, warm=None):
        self.root, self.photos = folder / "project", folder / "my photos é"
        self.bin, self.warm = BIN, warm
        self.lay_out()
        self.make_tiny()

    def lay_out(self):
        for name in FILES:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.root / name)
        for name in ("pipeline", "stages", "studies", "metrics", "examples"):
            shutil.copytree(ROOT / name, self.root / name)
        self.git("init")

    def make_tiny(self):
        write_demo(self.photos, {"train": 16, "val": 4, "test": 4})
        self.edit_params(
            {
                "encoder": FIRST,
                "compare": [],
                "decoders": ["nic"],
                "seeds": [0],
                "data.dir": f"../{self.photos.name}",
                "extract.weights": "random",
                "extract.size": 64,
                "model.hidden_size": 16,
                "train.epochs": 8,
                "train.learning_rate": 0.03,
                "score.spice": "none",
                "score.further_seeds": False,
            }
        )
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@example.invalid")
        self.commit()

    def add_photos(self, split, count):
        more = self.photos.with_name("more")
        write_demo(more, {split: count}, seed=count)
        for photo in (more / "images").iterdir():
            photo.rename(self.photos / "images" / f"new_{photo.name}")
        for text in more.glob("*.txt"):
            lines = text.read_text().splitlines(keepends=True)
            with (self.photos / text.name).open("a") as file:
                file.writelines(f"new_{line}" for line in lines)
        shutil.rmtree(more)

    def edit_params(self, changes):
        params = YAML().load(self.root / "params.yaml")
        for key, value in changes.items():
            section, _, name = key.rpartition(".")
            (params[section] if section else params)[name] = value
        YAML().dump(params, self.root / "params.yaml")

    def git(self, *arguments):
        command = ["git", *arguments]
        return subprocess.check_output(command, cwd=self.root, text=True, stderr=subprocess.STDOUT)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Baseline")

    def clone(self, folder):
        self.git("clone", ".", str(folder))
        other = copy.copy(self)
        other.root = folder
        return other

    def dvc(self, *arguments, **options):
        return self.run("dvc", *arguments, **options)

    def spread(self, workers):
        """The warm folder's sitecustomize.py has Dask's workers start their jobs from it too."""
        variables = {"PYTHONPATH": str(self.warm)} if self.warm else {}
        return self.run("captionbench", "spread", "--workers", str(workers), **variables)

    def start(
        self, program, *arguments, environment=NO_JAVA, cold=False, cold_start=False, **variables
    ):
        """In a process group of its own.

        With `cold`, every process is a real new one. With `cold_start`, only the first is.
        """
        warm = [] if cold or not self.warm else [self.warm]
        path = os.pathsep.join(map(str, [*warm, self.bin, os.environ["PATH"]]))
        python = [folder / "python" for folder in warm if not cold_start]
        inherited = {k: v for k, v in os.environ.items() if k != "CAPTIONBENCH_NO_TABLE"}
        return subprocess.Popen(
            [*python, self.bin / program, *arguments],
            cwd=self.root,
            env={
                **inherited,
                "PATH": path,
                "PYTHONUTF8": "1",
                **ONE_THREAD,
                **environment,
                **variables,
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and its children would too.
            preexec_fn=None if os.name == "nt" else lambda: signal(SIGINT, SIG_DFL),
        )

    def run(self, program, *arguments, succeeds=True, **options):
        with self.start(program, *arguments, **options) as process:
            output = process.stdout.read()
        assert (process.returncode == 0) == succeeds, output
        assert "Traceback" not in output
        return output

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")


def ends_with_the_answer(output, comparison):
    """Whether it has the figures of that comparison.md, and its headline after them."""
    figures, headline = comparison[comparison.index("## ") :], comparison.splitlines()[2]
    return headline in output.partition(figures)[2]


@contextmanager
def without_java_in(folder):
    """For runs in this process, which start from that folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PATH", "")
        patch.setenv(*next(iter(NO_JAVA.items())))
        yield patch


def stages_run(output):
    return set(re.findall(r"Running stage '([^']+)'", output)) - ALWAYS_QUICK


def extracted(output):
    """The number of photos, by the progress bars."""
    return sum(map(int, re.findall(r"^extract .*: +0%.*\| 0/(\d+) \[00:00<", output, re.MULTILINE)))


def trained(output):
    """Each phase, such as `train ENCODER DECODER`, as often as it began."""
    bar = r"^((?:train|self-critical|finetune) .*) \(\w+, \w+\): +0%.*\| 0/\d+ \[00:00<"
    return re.findall(bar, output, re.MULTILINE)


def work(output):
    return extracted(output), trained(output)


def captioned(output):
    return set(re.findall(r"^caption (.*): +0%", output, re.MULTILINE))


def replace_in(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")
