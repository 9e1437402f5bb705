"""A fresh copy of the project, with tiny networks and data, for real DVC to run."""

import copy
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from signal import SIG_DFL, SIGINT, signal

from ruamel.yaml import YAML

from captionbench.datasets.demo import write_demo

ROOT = Path(__file__).resolve().parents[1]
FILES = ["dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"]
FILES += ["data/.gitignore", "data/run/.gitignore", "data/compare/results/.gitignore"]
FIRST, SECOND = "test_resnet", "test_convnext"
BIN = Path(sys.executable).parent
# No JVM starts in so little memory, which is as good as having none.
NO_JAVA = {"_JAVA_OPTIONS": "-Xmx1k"}
# `ensemble` has no work in a project without ensembles.
ALWAYS_QUICK = {"preflight", "ensemble"}


class Project:
    def __init__(self, folder):
        self.root, self.photos = folder / "project", folder / "my photos é"
        self.bin = BIN
        self.lay_out()
        self.make_tiny()

    def lay_out(self):
        for name in FILES:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.root / name)
        for name in ("pipeline", "stages", "studies", "metrics"):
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
            }
        )
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@example.invalid")
        self.commit()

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

    def start(self, program, *arguments, environment=NO_JAVA, **variables):
        """In a process group of its own."""
        path = os.pathsep.join([str(self.bin), os.environ["PATH"]])
        inherited = {k: v for k, v in os.environ.items() if k != "CAPTIONBENCH_NO_TABLE"}
        return subprocess.Popen(
            [self.bin / program, *arguments],
            cwd=self.root,
            env={**inherited, "PATH": path, "PYTHONUTF8": "1", **environment, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and its children would too.
            preexec_fn=None if os.name == "nt" else lambda: signal(SIGINT, SIG_DFL),
        )

    def run(self, program, *arguments, environment=NO_JAVA, succeeds=True):
        with self.start(program, *arguments, environment=environment) as process:
            output = process.stdout.read()
        assert (process.returncode == 0) == succeeds, output
        assert "Traceback" not in output
        return output

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")


def stages_run(output):
    return set(re.findall(r"Running stage '([^']+)'", output)) - ALWAYS_QUICK
