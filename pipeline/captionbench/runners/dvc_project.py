"""Run DVC on a project, in this Python's environment."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from captionbench.core.errors import UserError


@dataclass(frozen=True)
class DvcProject:
    """`root` has dvc.yaml. It is `home`, the user's project, unless this is a study's copy."""

    root: Path
    home: Path
    study: str = ""

    @property
    def variables(self) -> dict[str, str]:
        """What the stages read from their environment."""
        return {"DVC_ROOT": str(self.home), "CAPTIONBENCH_STUDY": self.study}

    def reproduce(self, *targets: str) -> None:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        environment = {**os.environ, **self.variables, "PATH": path}
        # With -P, no file of the user's in that folder is taken for one of DVC's modules.
        command = [sys.executable, "-P", "-m", "dvc", "repro", *targets]
        if subprocess.run(command, cwd=self.root, env=environment).returncode != 0:
            raise UserError(
                f"{f'The study {self.study}' if self.study else 'The run'} stopped; the cause is "
                "above. Its finished stages are kept, and the same command goes on from them."
            )


def find_project(start: Path) -> Path:
    for folder in (start, *start.parents):
        if (folder / "dvc.yaml").is_file() and (folder / "studies").is_dir():
            return folder
    raise UserError(
        f"{start} is not in a captionbench project, with dvc.yaml and studies/. Change to one, "
        "or make one with `captionbench init DIR`."
    )
