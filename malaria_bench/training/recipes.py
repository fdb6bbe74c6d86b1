"""Recipes: a method, and its settings under each preset."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

import msgspec

from malaria_bench.core.assignments import split_assignments
from malaria_bench.core.catalog import find_toml
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike, read_toml
from malaria_bench.training.settings import Settings

PRESETS = ("fast", "paper")
# Each module there is a method: it has `SETTINGS`, its settings' type, and `train(job)`, which returns a detector.
_METHODS = "malaria_bench.methods"


class _RecipeFile(msgspec.Struct, forbid_unknown_fields=True):
    description: str = ""
    name: str | None = None
    extends: str | None = None
    method: str | None = None
    fast: dict[str, Any] | None = None
    paper: dict[str, Any] | None = None


@dataclass(frozen=True)
class Recipe:
    name: str
    method: str
    preset: str
    settings: Settings

    @property
    def module(self) -> ModuleType:
        return _method_module(self.method)

    def to_toml(self) -> bytes:
        """A recipe file that needs no other, and gives these settings again."""
        settings = {key: value for key, value in msgspec.to_builtins(self.settings).items() if value is not None}
        return msgspec.toml.encode({"name": self.name, "method": self.method, self.preset: settings})


def resolve_recipe(recipe: PathLike, preset: str = "fast", overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Follow `extends`, then apply `overrides`. A time limit replaces a step count that it inherits."""
    if preset not in PRESETS:
        raise InputError(f"--preset {preset}", "is not a preset", suggest(preset, PRESETS))
    chain = _chain(find_toml("baselines", recipe))
    path, own = chain[0]
    method = next((file.method for _, file in chain if file.method), "")
    if method not in _methods():
        raise InputError(path, f"names no known `method` ({method!r})", suggest(method, _methods()))
    shape = _method_module(method).SETTINGS
    layers = [(str(each), values) for each, file in reversed(chain) if (values := getattr(file, preset)) is not None]
    if not layers:
        raise InputError(path, f"has no {preset!r} preset", "Choose another --preset.")
    merged: dict[str, Any] = {}
    for where, values in [*layers, ("--set", overrides or {})]:
        _check(where, values, shape)
        if "max_time" in values:
            merged.pop("steps", None)
        merged |= values
    try:
        return Recipe(own.name or path.stem, method, preset, msgspec.convert(merged, shape))
    except msgspec.ValidationError as error:
        raise InputError(path, f"its settings are not usable ({error})", "Correct the recipe or --set.") from error


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, with each value read as TOML where it is TOML, and as text otherwise."""
    values = {}
    for key, text in split_assignments(assignments).items():
        try:
            values[key] = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def _chain(path: Path) -> list[tuple[Path, _RecipeFile]]:
    chain = [(path, read_toml(path, _RecipeFile))]
    while parent := chain[-1][1].extends:
        child = chain[-1][0]
        path = find_toml("baselines", child.parent / parent if parent.lower().endswith(".toml") else parent)
        if any(path.resolve() == seen.resolve() for seen, _ in chain):
            raise InputError(child, f"extends {parent!r} in a circle", "Remove one `extends`.")
        chain.append((path, read_toml(path, _RecipeFile)))
    return chain


def _check(where: str, values: Mapping[str, Any], shape: type[Settings]) -> None:
    types = {each.name: each.type for each in msgspec.structs.fields(shape)}
    for key, value in values.items():
        if key not in types:
            raise InputError(where, f"has the unknown key {key!r}", suggest(key, sorted(types)))
        try:
            msgspec.convert(value, types[key])
        except msgspec.ValidationError as error:
            raise InputError(where, f"{key} cannot be {value!r} ({error})", "Correct that value.") from error


def _methods() -> list[str]:
    return [module.name for module in iter_modules(import_module(_METHODS).__path__)]


def _method_module(method: str) -> ModuleType:
    return import_module(f"{_METHODS}.{method}")
