"""The wheel, in an environment of its own, away from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from projects import BIN, FIRST, ROOT, Project, stages_run, work

pytestmark = [
    pytest.mark.xdist_group("installed"),
    pytest.mark.skipif(sys.platform == "win32", reason="links a program into an environment"),
]


class Installed(Project):
    def lay_out(self):
        folder = self.root.parent
        # Through the source archive, as an installer that is given one does.
        build = [sys.executable, "-m", "hatchling", "build", "--directory", folder, "--target"]
        subprocess.run([*build, "sdist"], cwd=ROOT, check=True)
        subprocess.run(["tar", "xf", *folder.glob("*.tar.gz")], cwd=folder, check=True)
        subprocess.run([*build, "wheel"], cwd=next(folder.glob("captionbench-*/")), check=True)
        (self.wheel,) = folder.glob("*.whl")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        self.bin = folder / "env/bin"
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        subprocess.run([*pip, "install", "--no-deps", "--no-index", self.wheel], check=True)
        # The dependencies are borrowed. The link to the checkout is a .pth file, which is not.
        (self.packages,) = folder.glob("env/lib/*/site-packages")
        (self.packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        (self.bin / "dvc").symlink_to(BIN / "dvc")
        subprocess.run([self.bin / "captionbench", "init", self.root], check=True)
        for name in (
            "pipeline/__init__.py",
            "stages/__init__.py",
            "train.py",
            "layout.py",
            "dvc.py",
        ):
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text("raise SystemExit('the user\\'s own module ran')\n")

    def start(self, *arguments, **options):
        if not options.get("cold"):  # The warm Python is the checkout's.
            options["PYTHONPATH"] = str(self.packages)
        return super().start(*arguments, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory, warm):
    pytest.importorskip("hatchling", reason="needs the extra `dev`")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield Installed(tmp_path_factory.mktemp("installed"), warm)


def test_the_wheel_claims_one_name(installed):
    names = zipfile.ZipFile(installed.wheel).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"captionbench"}
    assert not [name for name in names if name.endswith((".pyc", ".h5", ".jpg"))]


def test_a_project_of_ones_own_from_init_to_an_upgrade(installed):
    checks = installed.run("captionbench", "doctor", succeeds=False, cold=True)
    assert f"in {installed.packages.resolve()}{os.sep}captionbench;" in checks
    assert f"Run: {installed.bin / 'python'} -m captionbench.scoring.fetch" in checks

    assert "make setup" not in installed.dvc("repro")
    assert "data:image/jpeg" in installed.read("metrics/report.html")
    installed.commit()
    assert "report.html" not in installed.git("ls-files")

    assert stages_run(installed.dvc("exp", "run", "-S", "caption.beam=1")) == {
        f"score@{FIRST}",
        "report",
    }
    diff = json.loads(installed.dvc("metrics", "diff", "--all", "--json"))
    assert {"old", "new"} <= set(diff["metrics/scores.json"]["nic.cider"])

    options = ["--encoders", FIRST, "-S", "decoders=[nic]"]
    assert work(installed.run("captionbench", "study", "katiyar", *options)) == (0, [])
    assert "data:image/jpeg" in installed.read("metrics/studies/katiyar/report.html")
    assert "report.html" not in installed.git("status", "--short", "--untracked-files")

    for name in ("decoders/nic.py", "template/stages/run.py"):
        with (installed.packages / "captionbench" / name).open("a") as file:
            file.write("# upgraded\n")
    output = installed.dvc("repro", "train")
    assert stages_run(output) == set()
    assert "To update them, run `captionbench init" in output
    assert "Updated stages/run.py." in installed.run("captionbench", "init", ".")
