"""The fewest words that tell a method's rows apart."""

import re
from collections.abc import Sequence
from typing import Any

from malaria_bench.core.detections import Provenance
from malaria_bench.report.entries import TIME_LIMIT, Entry, digest

_DEFAULT_PRESET = "fast"
_MOST_SETTINGS_NAMED = 3


def name_variants(entries: Sequence[Entry]) -> dict[str, str]:
    """By `setup_key`. The detector and the time limit have columns of their own."""
    setups = {entry.setup_key: entry.provenance for entry in entries}
    runs = list(setups.values())
    return {key: ", ".join(_preset(run) + _settings(run, runs) + _hardware(run, runs)) for key, run in setups.items()}


def _preset(run: Provenance) -> list[str]:
    return [] if run.preset in (None, _DEFAULT_PRESET) else [f"{run.preset} preset"]


def _settings(run: Provenance, runs: Sequence[Provenance]) -> list[str]:
    peers = [_flattened(each.settings) for each in runs if _kind(each) == _kind(run)]
    own = [
        f"{name}={value}"
        for name, value in _flattened(run.settings).items()
        if name != TIME_LIMIT and any(peer.get(name) != value for peer in peers)
    ]
    return own if len(own) <= _MOST_SETTINGS_NAMED else [f"settings {digest(own)[:6]}"]


def _kind(run: Provenance) -> tuple[object, ...]:
    return run.method, run.detector, run.preset


def _flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in sorted(settings.items()):
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return flat


def _hardware(run: Provenance, runs: Sequence[Provenance]) -> list[str]:
    """Equal time is not equal training on other hardware, whatever the method."""
    if not (run.hardware and (limit := run.settings.get(TIME_LIMIT))):
        return []
    machines = [each.hardware.split(", ") for each in runs if each.hardware and each.settings.get(TIME_LIMIT) == limit]
    unstated = any(not each.hardware and _kind(each) == _kind(run) and each.settings == run.settings for each in runs)
    parts = (part for part in run.hardware.split(", ") if unstated or any(part not in other for other in machines))
    return list(map(hardware_words, parts))


def hardware_words(recorded: str) -> str:
    """The record keeps one spelling for every count, since rows are told apart by it."""
    return re.sub(r"\b1 threads\b", "1 thread", recorded)
