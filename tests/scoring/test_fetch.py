"""The command, in an environment of its own, on a conda channel of two tiny packages."""

import hashlib
import io
import json
import os
import re
import subprocess
import sysconfig
import tarfile
import venv

import pytest

from captionbench.core.installation import LIBRARY

pytestmark = pytest.mark.skipif(os.name == "nt", reason="its Java is a shell script")
WARNING = "from captionbench.scoring import tools; print(tools.available_tools().warning('spacy'))"
JAVA = {"bin/java": "#!/bin/sh\necho 'openjdk version \"11.0.1\"' >&2\n"}
MODEL = {
    "site-packages/en_core_web_sm/__init__.py": "",
    "site-packages/en_core_web_sm-3.8.0.dist-info/METADATA": "Name: en_core_web_sm\nVersion: 3.8.0",
}


def write_channel(folder, java=JAVA, **claims):
    """`claims` replace what its index says of each package."""
    (folder / "noarch").mkdir(parents=True)
    index = {}
    for name, version, files in (
        ("openjdk", "11.0.1", java),
        ("spacy-model-en_core_web_sm", "3.8.0", MODEL),
    ):
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"depends": [], "subdir": "noarch"}
        info = {"info/index.json": json.dumps(record), "info/files": "\n".join(files)}
        path = folder / f"noarch/{name}-{version}-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            for member, text in (files | info).items():
                header = tarfile.TarInfo(member)
                header.size, header.mode = len(text), 0o755
                archive.addfile(header, io.BytesIO(text.encode()))
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        index[path.name] = {**record, "sha256": digest, **claims}
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": index}))
    return folder.as_uri()


class Environment:
    """It has our packages, but neither Java nor the model."""

    def __init__(self, folder):
        self.root, borrowed = folder / "my env", folder / "borrowed"
        venv.create(self.root, symlinks=True)
        (self.packages,) = self.root.glob("lib/*/site-packages")
        borrowed.mkdir()
        for entry in os.scandir(sysconfig.get_path("purelib")):
            if not entry.name.startswith("en_core_web_sm"):
                (borrowed / entry.name).symlink_to(entry.path)
        (self.packages / "borrowed.pth").write_text(f"{LIBRARY.parent}\n{borrowed}")
        self._how = {"cwd": folder, "env": {"PATH": str(folder)}, "text": True}
        self._advice = re.search("run `(.+?)`", self.warning())[1]

    def warning(self):
        return subprocess.check_output([self.root / "bin/python", "-c", WARNING], **self._how)

    def fetch(self, channel, option=""):
        command = f"{self._advice} --channel {channel} {option}"
        return subprocess.check_output(command, shell=True, **self._how)

    def left_behind(self):
        return sorted(path.name for path in self.root.glob("fetch-*"))


def test_following_the_warning_ends_it_and_leaves_nothing_behind(tmp_path):
    environment, channel = Environment(tmp_path), write_channel(tmp_path / "channel")
    assert all(words in environment.warning() for words in ("No working Java", "en_core_web_sm"))
    (environment.root / "fetch-java/prefix/left-by-an-interruption").mkdir(parents=True)
    (stale := environment.packages / "en_core_web_sm/left-by-an-interruption").mkdir(parents=True)

    assert environment.fetch(channel).count("Installed") == 2
    assert environment.warning() == "None\n"
    assert (environment.left_behind(), stale.exists()) == ([], False)
    assert environment.fetch(channel) == ""


def test_a_failure_is_one_note_and_is_retried_only_when_asked(tmp_path):
    environment = Environment(tmp_path)
    forged = write_channel(tmp_path / "forged", sha256="0" * 64)
    assert environment.fetch(forged).count("Could not fetch") == 2
    assert environment.left_behind() == ["fetch-java-failed.log", "fetch-spacy-model-failed.log"]
    assert "checksum" in (environment.root / "fetch-spacy-model-failed.log").read_text()

    channel = write_channel(tmp_path / "channel", {"bin/java": "#!/bin/sh\nexit 1\n"})
    assert environment.fetch(channel, "--no-retry") == ""
    assert "Installed the spaCy model" in environment.fetch(channel)
    assert environment.left_behind() == ["fetch-java-failed.log"]
    assert "does not work" in (environment.root / "fetch-java-failed.log").read_text()
