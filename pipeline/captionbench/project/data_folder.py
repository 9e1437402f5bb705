"""The folder that `data.dir` names, ready to be read."""

from captionbench.datasets.demo import ensure_demo
from captionbench.datasets.folder import DataFolder, scan_folder
from captionbench.datasets.settings import DEMO_DIR
from captionbench.project.folders import ProjectFolders


def open_data_folder(setting: str, folders: ProjectFolders) -> DataFolder:
    """The demo set is generated when it is first asked for."""
    root = folders.resolve(setting)
    if root == folders.resolve(DEMO_DIR):
        ensure_demo(root)
    return scan_folder(root)
