"""The folder that `data.dir` names, ready to be read."""

from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from captionbench.core.errors import UserError
from captionbench.core.settings import parse_section
from captionbench.datasets.demo import ensure_demo
from captionbench.datasets.folder import DataFolder, scan_folder
from captionbench.datasets.settings import DEMO_DIR, DataSettings
from captionbench.project.folders import ProjectFolders
from captionbench.runners.dvc_project import find_project


def open_data_folder(setting: str, folders: ProjectFolders) -> DataFolder:
    return scan_folder(_made_if_demo(setting, folders))


def data_for(path: Path | None) -> tuple[Path, DataSettings]:
    """The folder, by default the surrounding project's, and that project's settings if it is."""
    try:
        folders = ProjectFolders(find_project(Path.cwd()))
        settings = _data_settings(folders.root / "params.yaml")
    except UserError:
        if path is None:
            raise
        return path, DataSettings()
    if path is None or path.resolve() == folders.resolve(settings.dir):
        return _made_if_demo(settings.dir, folders), settings
    return path, DataSettings()


def _data_settings(file: Path) -> DataSettings:
    try:
        return parse_section(DataSettings, YAML(typ="safe").load(file).get("data", {}), "data")
    except (OSError, YAMLError, AttributeError, UserError) as error:
        raise UserError(f"{file}: {error}") from error


def _made_if_demo(setting: str, folders: ProjectFolders) -> Path:
    """The demo set is generated when it is first asked for."""
    root = folders.resolve(setting)
    if root == folders.resolve(DEMO_DIR):
        ensure_demo(root)
    return root
