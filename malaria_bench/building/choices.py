"""Finds a dataset's reader and runs it."""

import importlib
import pkgutil
import runpy
from collections.abc import Callable
from pathlib import Path

from malaria_bench import sources
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.data.builder import Builder
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawTree

Reader = Callable[[RawTree, Builder], Source]


def find_reader(name: str, where: object) -> Reader:
    """A module of `malaria_bench.sources`."""
    modules = {module.name: f"{sources.__name__}.{module.name}" for module in pkgutil.iter_modules(sources.__path__)}
    if name in modules and hasattr(module := importlib.import_module(modules[name]), "read"):
        return module.read
    readers = [short for short, full in modules.items() if hasattr(importlib.import_module(full), "read")]
    raise InputError(where, f"names the reader {name!r}, which does not exist", suggest(name, readers))


def load_reader(path: Path) -> Reader:
    """The `read` function of the user's own Python file."""
    if not path.is_file() or "read" not in (names := runpy.run_path(str(path))):
        raise InputError(path, "is not a Python file with a reader", "Define `read(tree, builder)` in it.")
    return names["read"]
