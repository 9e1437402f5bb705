"""Load users' plug-ins: the files and modules that a run names, and installed packages'."""

import importlib.util
import linecache
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from threading import RLock
from types import ModuleType

from captionbench.core.errors import UserError
from captionbench.core.registry import Registry

GROUP = "captionbench"
# The registries belong to the process, and so do torch's random numbers.
_ONE_RUN_AT_A_TIME = RLock()


@contextmanager
def plugins_loaded(
    plugins: Iterable[str | os.PathLike[str]] = (), root: Path | None = None
) -> Iterator[None]:
    """Within the block alone. Each is run afresh, so an edit counts without a restart.

    A path is taken from `root`, where modules are looked for too.
    """
    root, named = root or Path.cwd(), list(dict.fromkeys(os.fspath(one) for one in plugins))
    with _ONE_RUN_AT_A_TIME:
        _load_installed()
        search_path, modules = list(sys.path), dict(sys.modules)
        with Registry.undone_afterwards():
            try:
                for plugin in named:
                    _run(plugin, root)
                yield
            finally:
                added = [str(folder) for folder in sys.path if folder not in search_path]
                _forget(modules, named, added)
                sys.path[:] = search_path


def missing_plugin(path: Path, noun: str, name: str, plugin: str | None) -> UserError:
    """A model only names its plug-in. No code is run because a model file asks for it."""
    if plugin == "__main__":
        return UserError(
            f"{path} needs the {noun} '{name}', which a script or notebook registered. Run that "
            "code first, or save it as a file and give it with --plugin (in Python, plugins=)."
        )
    source = f"the plug-in {plugin}" if plugin else "a plug-in"
    return UserError(
        f"{path} needs the {noun} '{name}', from {source}. "
        "Give it with --plugin (in Python, plugins=), or run this in a project whose params.yaml "
        "lists it under plugins."
    )


@cache
def _load_installed() -> None:
    for point in entry_points(group=GROUP):
        with _explaining_failure(f"{point.value}, which is installed,"):
            point.load()


def _run(plugin: str, root: Path) -> None:
    is_file = plugin.endswith(".py")
    file = (root / Path(plugin).expanduser()).resolve()
    folder = str(file.parent if is_file else root)
    if folder not in sys.path:  # Last, so that no file of the user's hides a library.
        sys.path.append(folder)
    importlib.invalidate_caches()
    if not is_file:
        file = _file_of_module(plugin)
    if not file.is_file():
        raise UserError(f"plugins names {plugin}, but {file} does not exist. Check its path.")
    # A file's name ends in .py, which is no name that an import could mean.
    module = ModuleType(file.name if is_file else plugin)
    module.__file__, module.__package__ = str(file), "" if is_file else plugin.rpartition(".")[0]
    if file.name == "__init__.py" and not is_file:
        module.__path__, module.__package__ = [str(file.parent)], plugin
    sys.modules[module.__name__] = module
    linecache.checkcache()
    with _explaining_failure(plugin):
        # From the source: a .pyc file misses an edit of equal size within the same second.
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))


def _file_of_module(name: str) -> Path:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec is None or not spec.origin:
        raise UserError(
            f"plugins names '{name}', which is neither a .py file nor a module that Python "
            "finds. Give the file's path, or install its package."
        )
    return Path(spec.origin)


def _forget(before: dict[str, ModuleType], named: list[str], folders: list[str]) -> None:
    """The plug-ins, the modules beside them, and the packages that registered anything."""
    packages = {name.partition(".")[0] for name in Registry.plugin_modules()} - {"captionbench"}
    starts = [folder.rstrip(os.sep) + os.sep for folder in folders]
    for name, module in list(sys.modules.items()):
        if module is before.get(name) or not (
            file := getattr(module, "__dict__", {}).get("__file__")
        ):
            continue
        top = name.partition(".")[0]
        # As text, since thousands of `Path`s take a good part of a stage's start.
        beside = tuple(f"{start}{top}{end}" for start in starts for end in (os.sep, ".py"))
        is_theirs = top in packages and top not in before
        is_run = name.endswith(".py") or name in named
        if is_run or is_theirs or file.startswith(beside):
            del sys.modules[name]
            if name in before:
                sys.modules[name] = before[name]


@contextmanager
def _explaining_failure(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever the user's code raises
        frames = traceback.extract_tb(error.__traceback__)
        library = str(Path(__file__).parents[1])
        own = [frame for frame in frames if not frame.filename.startswith((library, "<"))]
        own = [frame for frame in own if frame.name == "<module>"]
        place = f" in line {own[0].lineno} of {own[0].filename}" if own else ""
        raise UserError(
            f"The plug-in {plugin} failed{place} ({type(error).__name__}: {error}). "
            "Mend it, or leave it out."
        ) from error
