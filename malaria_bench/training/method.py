"""What a module in `methods`, or a plug-in, declares."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.models.detector import Detector
from malaria_bench.training.job import Job
from malaria_bench.training.plugins import HOW_TO_PLUG_IN, plugins_with
from malaria_bench.training.settings import Settings

_PACKAGE = "malaria_bench.methods"

SharedStages = list[tuple[str, Callable[[str], bool]]]  # in order: a name, and whether it reads the setting of a name


@dataclass(frozen=True)
class Method:
    name: str
    settings: type[Settings]
    supervision: Callable[[Settings], tuple[str, ...]]
    train: Callable[[Job], Detector]
    adapts: bool
    detector: str | None  # the only one that it works on
    stages: Callable[[Settings], SharedStages]  # so that a study can order them before any has run


def find_method(name: str, named_in: object) -> Method:
    modules = iter_modules(import_module(_PACKAGE).__path__)
    ours = [module.name.replace("_", "-") for module in modules if not module.name.startswith("_")]
    own = plugins_with("SUPERVISION", ours)
    if name not in (*ours, *own):
        fix = f"{suggest(name, [*ours, *own])} {HOW_TO_PLUG_IN}"
        raise InputError(named_in, f"names no known `method` ({name!r})", fix)
    module = own.get(name) or import_module(f"{_PACKAGE}.{name.replace('-', '_')}")
    declared = module.SUPERVISION
    return Method(
        name,
        getattr(module, "SETTINGS", Settings),
        declared if callable(declared) else lambda _: tuple(declared),
        module.train,
        getattr(module, "ADAPTS", False),
        getattr(module, "DETECTOR", None),
        getattr(module, "STAGES", lambda _: []),
    )
