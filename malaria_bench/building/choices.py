"""Settles what to build from a command's arguments: the builder, its reader and the dataset's name."""

import importlib
import pkgutil
import re
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench import sources
from malaria_bench.core.catalog import shipped_names
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike
from malaria_bench.data.builder import DEFAULT_CONFIG, Builder, read_builder
from malaria_bench.data.manifest import NAME_PATTERN
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawTree

FORMATS = ("coco", "voc", "yolo")
Reader = Callable[[RawTree, Builder], Source]


def _is_toml(name: str) -> bool:
    return name.lower().endswith(".toml")


def choose_builder(name: str, format: str | None, *, has_reader: bool) -> Builder:
    if format is not None:
        if format.lower() not in FORMATS:
            raise InputError("--format", f"{format!r} is not a format", suggest(format, FORMATS))
        return msgspec.structs.replace(read_builder(name) if _is_toml(name) else Builder(), reader=format.lower())
    if _is_toml(name) or name in shipped_names("builders"):
        return read_builder(name)
    if has_reader:
        return Builder()
    fix = f"{suggest(name, shipped_names('builders'))} For your own data, add --format {'|'.join(FORMATS)}."
    raise InputError(name, "is not a known dataset", fix)


def choose_reader(reader: PathLike | Reader | None, builder: Builder, where: object) -> Reader:
    """The user's own function or Python file, or else the module of `malaria_bench.sources` that the builder names."""
    if callable(reader):
        return reader
    if reader is not None:
        if not Path(reader).is_file() or "read" not in (names := runpy.run_path(str(reader))):
            raise InputError(reader, "is not a Python file with a reader", "Define `read(tree, builder)` in it.")
        return names["read"]
    modules = {module.name: f"{sources.__name__}.{module.name}" for module in pkgutil.iter_modules(sources.__path__)}
    if builder.reader in modules and hasattr(module := importlib.import_module(modules[builder.reader]), "read"):
        return module.read
    readers = [short for short, full in modules.items() if hasattr(importlib.import_module(full), "read")]
    fix = f"{suggest(builder.reader, readers)} Or pass your own Python file as --reader."
    raise InputError(where, f"names the reader {builder.reader!r}, which does not exist", fix)


def choose_name(name: str, save_as: str | None, suffix: str) -> str:
    chosen = save_as or (Path(name).stem if _is_toml(name) else name) + suffix
    if not re.match(NAME_PATTERN, chosen):
        raise InputError(chosen, "cannot name a dataset", "Use letters, digits and `_`, with `-` or `.` between them.")
    return chosen


def override(builder: Builder, object_size: float | None, **settings: Any) -> Builder:
    """The builder with what the user gave, checked as its TOML file is."""
    given = {key: value for key, value in settings.items() if value is not None}
    if object_size is not None:
        if len(builder.configs) > 1:
            raise InputError(
                "--object-size", "cannot fit several configs", "Set each one's in a copy of the TOML file."
            )
        given["configs"] = {next(iter(builder.configs), DEFAULT_CONFIG): {"object_size": object_size}}
    try:
        return msgspec.convert(msgspec.to_builtins(builder) | given, Builder)
    except msgspec.ValidationError as error:
        raise InputError("build", f"cannot use an option ({error})", "See `malaria-bench build --help`.") from error
