"""Recipes: a method, and its settings under each preset."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench.core.catalog import find_toml
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike, read_toml
from malaria_bench.training.detectors import detector_class
from malaria_bench.training.method import Method, find_method
from malaria_bench.training.settings import Settings

PRESETS = ("fast", "paper")
_OF_THE_FAST_DETECTOR = ("rate_boxes", "second_look_mp")  # they must not set another detector's runs apart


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
    method: Method
    preset: str
    settings: Settings

    def to_toml(self) -> bytes:
        """A recipe file that needs no other, and gives these settings again."""
        settings = {key: value for key, value in msgspec.to_builtins(self.settings).items() if value is not None}
        return msgspec.toml.encode({"name": self.name, "method": self.method.name, self.preset: settings})


def resolve_recipe(recipe: PathLike, preset: str = "fast", overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Follow `extends`, then apply `overrides`."""
    if preset not in PRESETS:
        raise InputError(f"--preset {preset}", "is not a preset", suggest(preset, PRESETS))
    chain = _chain(find_toml("baselines", recipe), preset)
    path, own = chain[0]
    method = find_method(next((file.method for _, file in chain if file.method), ""), path)
    shape = method.settings
    layers = [(str(each), values) for each, file in reversed(chain) if (values := getattr(file, preset)) is not None]
    if not layers:
        raise InputError(path, f"has no {preset!r} preset", "Choose another --preset.")
    merged: dict[str, Any] = {}
    for where, values in [*layers, ("--set", overrides or {})]:
        _check(where, values, shape)
        merged = layered(merged, values)
    if merged.get("detector") != "fast":
        merged = {key: value for key, value in merged.items() if key not in _OF_THE_FAST_DETECTOR}
    try:
        settings = msgspec.convert(merged, shape)
    except msgspec.ValidationError as error:
        raise InputError(path, f"its settings are not usable ({error})", "Correct the recipe or --set.") from error
    detector_class(settings.detector)
    if method.detector not in (None, settings.detector):
        cause = f"works on {method.detector} only, and the detector is {settings.detector}"
        raise InputError(path, cause, f"Leave `detector` at {method.detector}.")
    return Recipe(own.name or path.stem, method, preset, settings)


def layered(inherited: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`own` wins, and its time limit or `epochs` replaces an inherited step count."""
    replaced = ["steps"] if "max_time" in own or "epochs" in own else []
    return {key: value for key, value in inherited.items() if key not in replaced} | dict(own)


def _chain(path: Path, preset: str) -> list[tuple[Path, _RecipeFile]]:
    chain = [(path, read_toml(path, _RecipeFile))]
    while parent := str((getattr(chain[-1][1], preset) or {}).pop("extends", chain[-1][1].extends or "")):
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
