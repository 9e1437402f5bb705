"""A digest of the code that a stage can reach, wherever the library is installed."""

import ast
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from captionbench.core.storage import content_digest

LIBRARY = Path(__file__).resolve().parents[1]
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Code:
    """The source as it is now. Each file is found and read once, for any number of digests."""

    def __init__(self, stage_folder: Path) -> None:
        self._locate = cache(partial(_locate, stage_folder=stage_folder))
        self._imports = cache(lambda path, name: list(_imports(path, name)))
        self._source = cache(_source)

    def digest(self, *modules: str) -> str:
        """It changes with any of `modules`, and any stage or library module that they import."""
        sources = self.reachable(*modules)
        return content_digest({name: self._source(path) for name, path in sources.items()})

    def reachable(self, *modules: str) -> dict[str, Path]:
        """Found by reading import statements, deferred ones too, so no code is run."""
        found: dict[str, Path] = {}
        waiting = list(modules)
        while waiting:
            name = waiting.pop()
            if name not in found and (path := self._locate(name)):
                found[name] = path
                waiting += self._imports(path, name)
        return found


def code_digest(stage_folder: Path, *modules: str) -> str:
    return Code(stage_folder).digest(*modules)


def reachable_modules(stage_folder: Path, *modules: str) -> dict[str, Path]:
    return Code(stage_folder).reachable(*modules)


def assets_digest(folder: str) -> str:
    """Of the templates, styles and scripts in one of the library's folders."""
    files = (f for f in (LIBRARY / folder).iterdir() if f.suffix in (".html", ".css", ".js"))
    return content_digest({file.name: _source(file) for file in files})


def _locate(name: str, stage_folder: Path) -> Path | None:
    parts = name.split(".")
    base = (LIBRARY.parent if parts[0] == LIBRARY.name else stage_folder).joinpath(*parts)
    candidates = (base.with_suffix(".py"), base / "__init__.py")
    # By listing, since a file system that ignores case would take the class Meteor for meteor.py.
    return next((p for p in candidates if p.is_file() and p in p.parent.iterdir()), None)


def _imports(path: Path, name: str) -> Iterator[str]:
    """Every name that could be a module. Those that are not are dropped by `_locate`."""
    package = name.split(".") if path.name == "__init__.py" else name.split(".")[:-1]
    for node in _import_nodes(_source(path), path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        else:
            parents = package[: len(package) + 1 - node.level] if node.level else []
            module = ".".join([*parents, *filter(None, [node.module])])
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


@cache
def _import_nodes(source: str, path: Path) -> list[ast.Import | ast.ImportFrom]:
    found, waiting = [], list[ast.AST](ast.parse(source, path).body)
    while waiting:  # Over statements alone, since no expression holds one.
        node = waiting.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            found.append(node)
        elif not _is_for_type_checkers(node):
            waiting += (child for block in _BLOCKS for child in getattr(node, block, ()))
    return found


def _is_for_type_checkers(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING" and not node.orelse
    )


def _source(path: Path) -> str:
    return path.read_text(encoding="utf-8")  # which reads a checkout's CRLF as LF
