"""Users' own detectors and methods. A file runs only when the caller names it: recipes and runs hold names alone."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import MappingProxyType, ModuleType

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many, read_text

HOW_TO_PLUG_IN = "If it is your own, give its file with --plugin."
_ACTIVE: ContextVar[Mapping[str, ModuleType]] = ContextVar("plugins", default=MappingProxyType({}))


@contextmanager
def plugged_in(files: PathLike | Sequence[PathLike]) -> Iterator[None]:
    token = _ACTIVE.set({Path(file).stem: _run(Path(file)) for file in one_or_many(files)})
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def plugins_with(attribute: str, taken: Sequence[str]) -> dict[str, ModuleType]:
    """The active plug-ins that define `attribute`, by name."""
    found = {name: module for name, module in _ACTIVE.get().items() if hasattr(module, attribute)}
    if clashes := [name for name in found if name.replace("_", "-") in taken]:
        raise InputError(found[clashes[0]].__file__, "has the name of one of ours", "Rename the file.")
    return found


def plugin_source(name: str) -> str:
    """Empty where no active plug-in has that name."""
    module = _ACTIVE.get().get(name)
    return read_text(Path(str(module.__file__))).replace("\r\n", "\n") if module else ""


def _run(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"malaria_bench_plugin_{path.stem}", path)
    if not (spec and spec.loader and path.is_file()):
        raise InputError(path, "is not a Python file", "Give --plugin the path of a .py file.")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    if not (hasattr(module, "DETECTOR_CLASS") or hasattr(module, "SUPERVISION")):
        raise InputError(path, "defines neither a detector nor a method", "See docs/extending.md.")
    return module
