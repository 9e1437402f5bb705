"""One module per library of networks. Each is imported only when it is used."""

import importlib
from types import ModuleType

from captionbench.encoders.catalogue import Source
from captionbench.encoders.registry import SOURCE_MODULES


def source_module(source: Source) -> ModuleType:
    return importlib.import_module(SOURCE_MODULES[source])
