"""Set up captionbench in .venv, then run its pipeline or its tests.

python bootstrap.py setup              install everything; retry failed downloads
python bootstrap.py run [ARGUMENTS]    set up, run `dvc repro`, print the table
python bootstrap.py test [ARGUMENTS]   set up, run pytest
python bootstrap.py lowest [ARGUMENTS] run the quick tests on the lowest versions allowed
"""

# This file must load on Python 3.6, to say that it is too old: hence the quoted annotations.

import contextlib
import hashlib
import io
import os
import platform
import subprocess
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent


class SetupError(Exception):
    """The message gives the cause and the remedy."""


class Project:
    def __init__(self, root: Path, lowest: bool = False) -> None:
        self.root, self.lowest = root, lowest
        self.pyproject = root / "pyproject.toml"
        self.venv_name = ".venv/lowest" if lowest else ".venv"
        self.venv = root / self.venv_name
        self.bin = self.venv / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.bin / ("python.exe" if os.name == "nt" else "python")
        self.install_stamp = self.venv / "installed.sha256"

    def setup(self, retry_downloads: bool) -> None:
        if not self._is_installed():
            self._install()
        # Java and the model are optional, so not even a crash here stops the run.
        options = [] if retry_downloads else ["--no-retry"]
        self._run_module("captionbench.scoring.fetch", *options)

    def run(self, arguments: "list[str]") -> int:
        # The table is printed here, since DVC skips an unchanged stage and talks after the last.
        status = self._run_module("dvc", "repro", *arguments, CAPTIONBENCH_NO_TABLE="1")
        table = self.root / "metrics" / "comparison.md"
        if status == 0 and table.is_file():
            # The answer, which heads the file, comes last in a terminal.
            answer, heading, figures = table.read_text(encoding="utf-8").partition("\n## ")
            print(f"{heading}{figures}\n{answer.rstrip()}")
            if table.with_name("report.html").is_file():
                print("\nThe page to look at is metrics/report.html.")
        return status

    def test(self, arguments: "list[str]") -> int:
        left_out = ["--ignore=tests/stages"] if self.lowest else []
        return self._run_module("pytest", *left_out, *arguments)

    def _is_installed(self) -> bool:
        return (
            self.python.exists()
            and self.install_stamp.is_file()
            and self.install_stamp.read_bytes() == self._install_key()
        )

    def _install_key(self) -> bytes:
        # An editable install points at this folder, so moving the project outdates it too.
        digest = hashlib.sha256(os.fsencode(self.root) + self.pyproject.read_bytes())
        return digest.hexdigest().encode()

    def _install(self) -> None:
        required, extras = self._requirements()
        targets = ["--editable", f".[{','.join(sorted(extras))}]"]
        if self.lowest:
            declared = (line for lines in (required, *extras.values()) for line in lines)
            targets += [line.replace(">=", "==") for line in declared]
        self.install_stamp.unlink(missing_ok=True)
        if not self._has_pip():
            self._create_venv()
        print(f"Installing captionbench and its dependencies into {self.venv_name} ...", flush=True)
        if self._run_module("pip", "install", *targets) != 0:
            raise SetupError(
                "pip could not install the dependencies; its messages are above. Check the "
                "network and the free disk space, then run this again: it carries on from here."
            )
        self.install_stamp.write_bytes(self._install_key())

    def _requirements(self) -> "tuple[list[str], dict[str, list[str]]]":
        import tomllib

        try:
            content = tomllib.loads(self.pyproject.read_text(encoding="utf-8"))
        except ValueError as error:
            raise SetupError(f"{self.pyproject} is not valid TOML ({error}). Mend it.") from None
        project = content.get("project", {})
        return project.get("dependencies", []), project.get("optional-dependencies", {})

    def _has_pip(self) -> bool:
        """False too where making the environment was interrupted."""
        if not self.python.exists():
            return False
        command = [str(self.python), "-m", "pip", "--version"]
        return subprocess.run(command, cwd=self.root, capture_output=True).returncode == 0

    def _create_venv(self) -> None:
        print(f"Creating {self.venv_name} ...", flush=True)
        if _wait_for([sys.executable, "-m", "venv", str(self.venv)], self.root) != 0:
            raise SetupError(
                f"Python could not create {self.venv}. If that folder is there, delete it. On "
                "Debian or Ubuntu, install the package python3-venv. Then run this again."
            )

    def _run_module(self, module: str, *arguments: str, **variables: str) -> int:
        """Run `python -m MODULE` as if the environment were activated."""
        environment = {**os.environ, **variables, "VIRTUAL_ENV": str(self.venv)}
        environment["PATH"] = os.pathsep.join([str(self.bin), os.environ.get("PATH", os.defpath)])
        environment.pop("PYTHONHOME", None)
        return _wait_for([str(self.python), "-m", module, *arguments], self.root, environment)


def _wait_for(
    command: "list[str]", folder: Path, environment: "dict[str, str] | None" = None
) -> int:
    process = subprocess.Popen(command, cwd=folder, env=environment)
    try:
        return process.wait()
    except KeyboardInterrupt:
        # The child got the Ctrl-C too. Let it tidy up: a killed DVC leaves its lock behind.
        with contextlib.suppress(KeyboardInterrupt):
            process.wait()
        raise


def _require_suitable_python(lowest: bool) -> None:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        raise SetupError(
            f"{sys.executable} is a Python for Intel Macs. PyTorch's last wheels for those are of "
            "2.2, which is too old for captionbench. On a Mac with Apple silicon, install a Python "
            "for arm64 and run this with it. On an Intel Mac, use Linux in a container."
        )
    wanted, found = ("{}.{}".format(*v[:2]) for v in (OLDEST_PYTHON, sys.version_info))
    if lowest and found != wanted:
        raise SetupError(
            f"The lowest versions are those for Python {wanted}, and {sys.executable} is {found}. "
            f"Run `python{wanted} bootstrap.py lowest`, or `make lowest PYTHON=python{wanted}`."
        )
    if sys.version_info[:2] < OLDEST_PYTHON:
        raise SetupError(
            f"captionbench needs Python {wanted} or newer, and {sys.executable} is {found}. "
            f"Install a newer one and name it: `python{wanted} bootstrap.py run`, or "
            f"`make run PYTHON=python{wanted}`."
        )


def main(arguments: "list[str]", root: Path = ROOT) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if arguments != ["setup"] and arguments[:1] not in (["run"], ["test"], ["lowest"]):
        print(f"error: give one of these commands.\n\n{__doc__}", file=sys.stderr)
        return 2
    command, *rest = arguments
    project = Project(root, lowest=command == "lowest")
    try:
        _require_suitable_python(project.lowest)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # Not every console has the table's signs.
        project.setup(retry_downloads=command == "setup")
        if command == "setup":
            print("Set-up is complete.")
            return 0
        return project.run(rest) if command == "run" else project.test(rest)
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
