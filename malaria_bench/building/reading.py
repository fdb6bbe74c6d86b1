"""Finds a dataset's reader and runs it."""

import importlib
import pkgutil
import re
import runpy
from collections.abc import Callable
from pathlib import Path

import msgspec

from malaria_bench import sources
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.labels import Origin
from malaria_bench.data.builder import DRAWN_MARK_FILE, Builder, Config, Counts
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawTree

Reader = Callable[[RawTree, Builder], Source]


class _DrawnMark(msgspec.Struct):
    origin: Origin = "synthetic"
    object_size: dict[str, float] = {}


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


def heed_drawn_mark(tree: RawTree, builder: Builder) -> Builder:
    """A drawn copy of a download says so in `SYNTHETIC.json`, and is not held to the real one's counts."""
    file = tree.first(re.escape(DRAWN_MARK_FILE))
    if file is None:
        return builder
    try:
        mark = msgspec.json.decode(file.read_text(), type=_DrawnMark)
    except msgspec.DecodeError as error:
        raise InputError(file, f"is not the expected JSON ({error})", "Draw the data again.") from error
    configs = {name: Config(object_size=mark.object_size.get(name)) for name in builder.configs or mark.object_size}
    return msgspec.structs.replace(builder, origin=mark.origin, configs=configs, expect=Counts(), reported=Counts())
