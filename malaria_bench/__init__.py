"""Datasets, baselines, one evaluator and leaderboards for malaria microscopy."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that scoring never pays for torch or matplotlib.
_HOMES = {
    "InputError": "core.errors",
    "build": "building.build",
    "compare": "report.compare",
    "evaluate": "scoring.evaluate",
    "export": "data.export",
    "inspect": "data.inspection",
    "leaderboard": "report.leaderboard",
    "load": "training.torch_dataset",
    "plot": "report.plot",
    "predict": "training.predict",
    "push": "sharing",
    "register": "transfer.registration",
    "study": "training.studies.study",
    "submit": "report.submit",
    "train": "training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
