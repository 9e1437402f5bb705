"""A scratch copy of the pipeline, and the time and memory of commands in it."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import psutil
from ruamel.yaml import YAML

CHECKOUT = Path(__file__).resolve().parents[1]
FILES = ["dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"]
FILES += ["data/.gitignore", "data/run/.gitignore", "data/compare/results/.gitignore"]


class Cost(NamedTuple):
    seconds: float
    memory_bytes: int  # of all the processes in the project together, at their peak


class ScratchProject:
    def __init__(self, root: Path, changes: Mapping[str, object]) -> None:
        """`changes` are to the checkout's parameters, with keys such as `train.epochs`."""
        self.root = root
        for name in FILES:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, root / name)
        for name in ("pipeline", "stages"):
            shutil.copytree(CHECKOUT / name, root / name)
        params = YAML().load(root / "params.yaml")
        for key, value in changes.items():
            section, _, name = key.rpartition(".")
            (params[section] if section else params)[name] = value
        YAML().dump(params, root / "params.yaml")
        subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)

    def run(self, program: str, *arguments: str, watch_memory: bool = False) -> Cost:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        command = [shutil.which(program, path=path) or program, *arguments]
        log, peak, start = self.root.with_suffix(".log"), 0, time.perf_counter()
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=self.root,
                env={**os.environ, "PATH": path},
                stdout=output,
                stderr=output,
            )
            while watch_memory and process.poll() is None:
                peak = max(peak, resident_bytes(self.root))
                time.sleep(0.1)
            if process.wait():
                said = log.read_text(encoding="utf-8", errors="replace")[-3000:]
                sys.exit(f"{said}\nerror: `{program} {' '.join(arguments)}` failed, as above.")
        return Cost(time.perf_counter() - start, peak)


def resident_bytes(root: Path) -> int:
    """By their folder, since the process that runs the stages is no child of DVC's."""
    processes = (one.info for one in psutil.process_iter(["cwd", "memory_info"]))
    own = (one for one in processes if Path(one["cwd"] or "").is_relative_to(root.resolve()))
    return sum(one["memory_info"].rss for one in own if one["memory_info"])
