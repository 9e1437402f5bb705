"""A digest of what a plug-in's code computes: its syntax, and that of all its own that it uses.

Comments, docstrings, annotations, messages, layout and the places of files do not count. The walk
follows live objects, so it sees one decoder of a file apart from another, and a notebook's code.
"""

import ast
import copy
import dataclasses
import importlib.util
import linecache
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_args

from captionbench.core.storage import content_digest

_LIBRARY = re.compile(r"captionbench\b")  # Keys have its version numbers in place of its code.
_SAYING = re.compile(r"print|(\w+\.)?(warn|set_postfix_str)|log(ger|ging)?\.(debug|info|warning)")
_MUTATORS = {"add", "append", "clear", "extend", "pop", "setdefault", "update"}


def syntax_digest(*targets: Any) -> str:
    packages = {"captionbench", *(target.__module__.partition(".")[0] for target in targets)}
    walk = _Walk(packages)
    names = [walk.describe(target) for target in targets]
    walk.visit_all()
    values = {(name, value) for name, value in walk.values if name not in walk.changing}
    return content_digest([names, sorted(walk.definitions), sorted(values)])


class _Walk:
    """`changing` names the variables that the code itself alters, such as counters and caches."""

    def __init__(self, packages: set[str]) -> None:
        self.definitions: set[str] = set()
        self.values: set[tuple[str, str]] = set()
        self.changing: set[str] = set()
        self._packages = packages
        self._seen: dict[int, object] = {}
        self._open: list[int] = []
        self._waiting: list[type | FunctionType] = []

    def visit_all(self) -> None:
        """One after another, so that no description depends on the order."""
        while self._waiting:
            value = self._waiting.pop()
            if isinstance(value, type):
                self._visit_class(value)
            else:
                self._visit_function(value)

    def describe(self, value: Any) -> str:
        if id(value) in self._open or _LIBRARY.match(type(value).__module__):
            return ""
        self._open.append(id(value))
        try:
            return self._describe(value)
        finally:
            self._open.pop()

    def _describe(self, value: Any) -> str:
        if value is None or isinstance(value, int | float | str | bytes):
            return repr(value)
        if isinstance(value, PurePath):
            return value.name
        if isinstance(value, ModuleType):
            return "" if self._is_own(value.__name__) else value.__name__
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, Mapping):
            return str([(self.describe(key), self.describe(item)) for key, item in value.items()])
        if isinstance(value, set | frozenset):
            return str(sorted(map(self.describe, value)))
        if (parts := _parts_of(value)) is not None:
            return str(list(map(self.describe, parts)))
        if hasattr(value, "tolist"):
            return content_digest(repr(value.tolist()))
        if self._is_own(type(value).__module__):
            return self.describe([type(value), getattr(value, "__dict__", None)])
        if callable(value) and hasattr(value, "__name__"):
            return value.__name__
        text = str(value)
        return type(value).__name__ if text.startswith("<") else text

    def _definition(self, value: type | FunctionType) -> str:
        wrapped = self.describe(vars(value).get("__wrapped__"))
        is_class = isinstance(value, type)
        module = (value.__module__ if is_class else value.__globals__.get("__name__")) or ""  # type: ignore[union-attr]
        if _LIBRARY.match(module):
            return ""
        if not self._is_own(module):  # Libraries move their names about inside themselves.
            return f"{module.partition('.')[0]}.{value.__name__}" if wrapped == "None" else wrapped
        if id(value) not in self._seen:
            self._seen[id(value)] = value
            self._waiting.append(value)
        return value.__qualname__

    def _visit_class(self, kind: type) -> None:
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        bases = [self.describe(base) for base in kind.__bases__]
        self.definitions.add(f"class {kind.__qualname__} {bases} {[f.name for f in fields]}")
        self._follow([vars(kind).get("__annotations__"), [f.default_factory for f in fields]])
        for name, member in list(vars(kind).items()):
            if not name.startswith(("__", "_abc_")) or _is_written_in(kind, member):
                self.values.add((name, f"{kind.__qualname__} {self.describe(member)}"))

    def _visit_function(self, function: FunctionType) -> None:
        code, scope = function.__code__, dict(function.__globals__)
        names = {name for inner in _codes(code) for name in (*inner.co_names, *inner.co_freevars)}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                scope[name] = cell.cell_contents
        text, used = None, names
        if tree := _syntax_of(code):
            nodes = list(ast.walk(tree))
            imported = self._imported(nodes, function.__globals__.get("__package__"))
            scope, outer = scope | imported, names | imported.keys()
            used = outer & {node.id for node in nodes if isinstance(node, ast.Name)}
            self.changing.update(name for node in nodes for name in _altered_by(node, scope))
            text = ast.unparse(_WithoutImports().visit(tree))
        self._follow(function.__annotations__)
        defaults = self.describe([function.__defaults__, function.__kwdefaults__])
        self.definitions.add(f"{function.__qualname__} {defaults} {text or _bytecode(function)}")
        for name in used & scope.keys():
            if not name.startswith("__"):  # such as __version__ and __file__
                self._note(name, scope[name], names)

    def _follow(self, hint: Any) -> None:
        """The methods of an argument's class count too, though the code never names that class."""
        if isinstance(hint, type | FunctionType):
            self.describe(hint)
        parts = hint.values() if isinstance(hint, dict) else hint if isinstance(hint, list) else ()
        for part in (*parts, *get_args(hint)):
            self._follow(part)

    def _note(self, name: str, value: Any, attributes: set[str]) -> None:
        self.values.add((name, self.describe(value)))
        if isinstance(value, ModuleType) and self._is_own(value.__name__):
            if _LIBRARY.match(value.__name__):
                return
            for attribute in attributes - {name}:
                if not attribute.startswith("__") and hasattr(value, attribute):
                    self._note(attribute, getattr(value, attribute), attributes - {attribute})

    def _imported(self, nodes: list[ast.AST], package: str | None) -> dict[str, Any]:
        """What import statements inside a function would bind."""
        found: dict[str, Any] = {}
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                scope: dict[str, Any] = {"__package__": package, "__name__": ""}
                first = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
                top = importlib.util.find_spec((first or "").partition(".")[0] or "captionbench")
                if getattr(node, "level", 0) or (top and self._is_own(top.name, top.origin)):
                    with suppress(ImportError):
                        exec(ast.unparse(node), scope)
                else:  # Another library's, which may be slow to import, or absent.
                    self.definitions.add(ast.unparse(node))
                found |= {name: v for name, v in scope.items() if not name.startswith("__")}
        return found

    def _is_own(self, module: str, file: str | None = None) -> bool:
        """The library's, a target's package's, or any that is not installed."""
        if module.partition(".")[0] in self._packages or module == "__main__":
            return True
        file = file or getattr(sys.modules.get(module), "__file__", None)
        if not file or not Path(file).is_absolute():
            return False
        installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
        return not installed and not file.startswith(sysconfig.get_path("stdlib"))


def _parts_of(value: Any) -> list[Any] | None:
    """What a container or a wrapper holds."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    return [value.__wrapped__] if hasattr(type(value), "__get__") and _wraps(value) else None


def _wraps(value: Any) -> bool:
    return hasattr(value, "__wrapped__")


def _is_written_in(kind: type, member: Any) -> bool:
    """As against the methods that `dataclass` and `NamedTuple` make, which vary with Python."""
    while _wraps(member):
        member = member.__wrapped__
    return isinstance(member, FunctionType) and member.__code__.co_qualname.startswith(
        f"{kind.__qualname__}."
    )


def _altered_by(node: ast.AST, scope: Mapping[str, Any]) -> list[str]:
    match node:
        case ast.Global(names) | ast.Nonlocal(names):
            return [name for name in names if name in scope]
        case ast.AugAssign(ast.Attribute(ast.Name(owner), name)) if owner != "self":
            return [name] if isinstance(scope.get(owner), type) else []
        case ast.Subscript(ast.Name(name), _, ast.Store()):
            return [name] if isinstance(scope.get(name), list | dict) else []
        case ast.Attribute(ast.Name(name), method) if method in _MUTATORS:
            return [name] if isinstance(scope.get(name), list | dict | set) else []
    return []


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _bytecode(function: FunctionType) -> str:
    def constant(value: object) -> str:
        if isinstance(value, frozenset):
            return str(sorted(map(repr, value)))
        is_said = isinstance(value, CodeType) or value is function.__doc__
        return "" if is_said else repr(value)

    codes = _codes(function.__code__)
    return str([(c.co_code, c.co_names, list(map(constant, c.co_consts))) for c in codes])


def _syntax_of(code: CodeType) -> ast.AST | None:
    """None if there is no source, or if the source is no longer that of the code in memory."""
    compiled, by_line = _parsed("".join(linecache.getlines(code.co_filename)))
    if code not in compiled:
        return None
    tree = ast.Module(copy.deepcopy(by_line[code.co_firstlineno]), [])
    tree = _WithoutWords().visit(tree)
    read = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    return _WithoutUnreadText(read).visit(tree)


@lru_cache(maxsize=256)
def _parsed(source: str) -> tuple[set[CodeType], dict[int, list[ast.stmt]]]:
    by_line: dict[int, list[ast.stmt]] = {}
    try:
        tree = ast.parse(source)
        compiled = set(_codes(compile(tree, "", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return set(), by_line
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(part.lineno for part in (node, *node.decorator_list))
            by_line.setdefault(first, []).append(node)
        elif isinstance(node, ast.Lambda):
            by_line.setdefault(node.lineno, []).append(ast.Expr(node))
    return compiled, by_line


class _WithoutWords(ast.NodeTransformer):
    """Drop what is written for people and type checkers."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field in ("annotation", "returns", "msg"):
            if hasattr(node, field):
                setattr(node, field, None)
        return super().generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        plain = node.value and ast.Assign([node.target], self.visit(node.value))
        return plain and ast.copy_location(plain, node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        says = isinstance(node.value, ast.Call) and _SAYING.fullmatch(ast.unparse(node.value.func))
        return None if says or isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise(None, None)


class _WithoutUnreadText(ast.NodeTransformer):
    """Drop the text that was put together for those messages."""

    def __init__(self, read: set[str]) -> None:
        self._read = read

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        unread = all(isinstance(t, ast.Name) and t.id not in self._read for t in node.targets)
        return None if unread and isinstance(node.value, ast.JoinedStr) else node


class _WithoutImports(ast.NodeTransformer):
    """What they bind is described instead, wherever it is kept."""

    def visit_Import(self, node: ast.AST) -> None:
        return None

    visit_ImportFrom = visit_Import
