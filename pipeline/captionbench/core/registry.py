"""The one type of registry that decoders, encoders, metrics and readers are found in."""

import pkgutil
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from captionbench.core.errors import UserError

Target = TypeVar("Target")


@dataclass(frozen=True)
class Registration:
    """`target` is a class or function, or `module:name` for one to import when it is needed.

    `own_settings` are those that matter to it but not to all of its kind. None stands for all.
    """

    target: Any
    own_settings: tuple[str, ...] | None = None

    def load(self) -> Any:
        return pkgutil.resolve_name(self.target) if isinstance(self.target, str) else self.target

    @property
    def module(self) -> str:
        is_lazy = isinstance(self.target, str)
        return self.target.partition(":")[0] if is_lazy else self.target.__module__

    @property
    def plugin(self) -> str | None:
        """What a user would list in `plugins` to get it. None for a built-in one."""
        is_built_in = isinstance(self.target, str) and self.target.startswith("captionbench.")
        return None if is_built_in else self.module


class Registry(dict[str, Registration]):
    """By name. Registering a name again replaces it, as when a notebook's cell is run twice."""

    _all: ClassVar[list["Registry"]] = []

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self._all.append(self)

    def register(self, name: str) -> Callable[[Target], Target]:
        """A decorator."""
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
            raise UserError(
                f'{name!r} cannot name a {self.noun}. Write @register_{self.noun}("mine"), with a '
                "name that begins with a letter and has only letters, digits, '_' and '-'."
            )
        if name in self and self[name].plugin is None:
            raise UserError(f"'{name}' is a built-in {self.noun}. Give yours another name.")

        def add(target: Target) -> Target:
            self[name] = Registration(target)
            return target

        return add

    def plugins(self) -> dict[str, Registration]:
        return {name: entry for name, entry in self.items() if entry.plugin}

    @classmethod
    def plugin_modules(cls) -> set[str]:
        return {entry.module for one in cls._all for entry in one.plugins().values()}

    @classmethod
    @contextmanager
    def undone_afterwards(cls) -> Iterator[None]:
        """Plug-ins that are registered within the block are gone after it."""
        before = {id(registry): registry.plugins() for registry in cls._all}
        try:
            yield
        finally:
            for registry in cls._all:
                for name in registry.plugins():
                    del registry[name]
                registry.update(before.get(id(registry), {}))
