"""Java and the spaCy model: which packages they are, and where they go."""

import importlib
import shutil
import sys
import sysconfig
from functools import partial
from pathlib import Path

from captionbench.scoring.fetch.installers import Installer, installers, run_quietly
from captionbench.scoring.fetch.missing import FetchError, WantedTool
from captionbench.scoring.java import fetched_java_home, find_java
from captionbench.scoring.tools import SPACY_MODEL, parser_version

# The official SPICE jar needs Java 8 to 13.
JAVA_PACKAGE = "openjdk=11"
MODEL_PACKAGE = f"spacy-model-{SPACY_MODEL}=3.8"


def wanted_tools(java_versions: range | None = None) -> list[WantedTool]:
    available = installers().items()
    java_routes = {name: partial(install_java, installer) for name, installer in available}
    model_routes = {name: partial(install_model, installer) for name, installer in available}
    return [
        WantedTool("java", "Java", lambda: find_java(java_versions) is not None, java_routes),
        WantedTool(
            "spacy-model",
            "the spaCy model",
            _has_model,
            {**model_routes, "spacy download": _download_model_with_spacy},
        ),
    ]


def install_java(installer: Installer, scratch: Path) -> None:
    # A JDK finds its libraries by relative paths, so it can be moved into place when whole.
    _move_over(installer(JAVA_PACKAGE, scratch, True), fetched_java_home())


def install_model(installer: Installer, scratch: Path) -> None:
    prefix = installer(MODEL_PACKAGE, scratch, False)
    # Installers differ in where they put a Python package when the prefix has no Python.
    record = next(prefix.rglob(f"{SPACY_MODEL}-*.dist-info"), None)
    if record is None:
        raise FetchError(f"{MODEL_PACKAGE} holds no {SPACY_MODEL}")
    site_packages = Path(sysconfig.get_path("purelib"))
    # The record goes last, since it is what marks the model as installed.
    for folder in (record.with_name(SPACY_MODEL), record):
        _move_over(folder, site_packages / folder.name)


def _download_model_with_spacy(_scratch: Path) -> None:
    run_quietly([sys.executable, "-m", "spacy", "download", SPACY_MODEL])


def _has_model() -> bool:
    importlib.invalidate_caches()
    return parser_version() is not None


def _move_over(source: Path, target: Path) -> None:
    if target.exists():
        shutil.rmtree(target)
    source.rename(target)
