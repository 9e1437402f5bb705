"""A study's own DVC project, on the cache of the user's.

It shares all finished work with that project, and leaves its parameters and metrics alone.
"""

import io
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from captionbench.core.storage import write_text
from captionbench.runners.dvc_project import DvcProject


@dataclass(frozen=True)
class Workspace:
    project: Path
    name: str

    @property
    def root(self) -> Path:
        return self.project / "data" / "studies" / self.name

    @property
    def dvc(self) -> DvcProject:
        return DvcProject(self.root, self.project, self.name)

    def bytes_used(self) -> int:
        return sum(file.stat().st_size for file in self.root.rglob("*") if file.is_file())

    def cache_folder(self) -> Path:
        from dvc.repo import Repo

        with Repo(str(self.project)) as repository:
            return Path(repository.cache.local_cache_dir)

    def lay_out(self) -> None:
        from dvc.config import Config

        for folder in (".dvc", "data/run", "data/compare/results"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        shutil.rmtree(self.root / "stages", ignore_errors=True)
        shutil.copytree(self.project / "stages", self.root / "stages")
        for file in ("dvc.yaml", ".dvcignore", ".dvc/config"):
            shutil.copy(self.project / file, self.root / file)
        with Config(str(self.root / ".dvc")).edit("local") as settings:
            settings["core"]["no_scm"] = True
            settings["cache"]["dir"] = str(self.cache_folder())

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        text = io.StringIO()
        YAML(typ="safe").dump(dict(parameters), text)
        write_text(self.root / "params.yaml", text.getvalue())

    def captions_file(self, encoder: str, decoder: str, seed: int, first_encoder: str) -> Path:
        side = "run" if encoder == first_encoder else "compare"
        return self.root / f"data/{side}/results/{encoder}/{decoder}/seed{seed}/captions.json"
