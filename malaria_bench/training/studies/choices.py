"""`--only` and `--use`: which points of a study to run, and on which datasets."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from malaria_bench.core.assignments import split_assignments
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.training.studies.grid import Point

Choices = Mapping[str, Any] | Sequence[str]
AXES = ("recipe", "data", "target", "test", "budget", "draw", "seed")


def _pairs(given: Choices | None, option: str) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    texts = [given] if isinstance(given, str) else given or []
    return [pair for text in texts for pair in split_assignments([text], option).items()]


def _word(value: object) -> str:
    """The same for 5, 5.0 and "5", and in any letter case."""
    return str(value).strip().casefold().removesuffix(".0")


def _values(point: Point) -> dict[str, Sequence[object]]:
    """For each axis, what `--only` may call the point's place on it."""
    single = {axis: [getattr(point, axis)] for axis in ("target", "budget", "draw", "seed")}
    return {"recipe": [point.recipe, Path(point.recipe).stem], "data": point.data, "test": point.tests, **single}


class Only:
    """Keeps what has, for every key, one of its values. A key is an axis or a setting."""

    def __init__(self, given: Choices | None, where: str, settings: Collection[str]) -> None:
        self._wanted: dict[str, set[str]] = {}
        for key, value in _pairs(given, where):
            if key not in (known := [*AXES, *sorted(settings)]):
                raise InputError(where, f"{key!r} is neither an axis nor a setting", suggest(key, known))
            values = value if isinstance(value, list | tuple | range) else str(value).split(",")
            self._wanted.setdefault(key, set()).update(map(_word, values))

    def allows(self, key: str, *values: object) -> bool:
        return key not in self._wanted or any(_word(value) in self._wanted[key] for value in values)

    def allows_point(self, point: Point) -> bool:
        return all(self.allows(axis, *values) for axis, values in _values(point).items())

    def check_values(self, points: Sequence[Point]) -> None:
        """A mistyped value beside a right one would silently leave its runs out."""
        for axis in self._wanted.keys() & AXES:
            known = sorted({_word(value) for point in points for value in _values(point)[axis]})
            for value in sorted(self._wanted[axis].difference(known)):
                raise InputError("--only", f"{axis}={value} matches no run of this study", suggest(value, known))

    def allows_settings(self, settings: Mapping[str, Any]) -> bool:
        return all(self.allows(key, settings.get(key)) for key in self._wanted if key not in AXES)

    def narrowed(self, point: Point) -> Point:
        return replace(point, tests=tuple(test for test in point.tests if self.allows("test", test)))


class StandIns:
    """`m5=mine` replaces a dataset in all its configs, and `m5:lcm-400x=mine` replaces one."""

    def __init__(self, given: Choices | None, points: Sequence[Point]) -> None:
        self._new = {old: str(new) for old, new in _pairs(given, "--use")}
        named = {name for point in points for name in (*point.data, *point.tests, point.target) if name}
        known = sorted(named | {name.partition(":")[0] for name in named})
        for old, new in self._new.items():
            if old not in known:
                raise InputError("--use", f"the study has no dataset {old!r}", suggest(old, known))
            if not new:
                raise InputError("--use", f"nothing stands in for {old!r}", "Write OLD=NEW.")

    def __call__(self, name: str) -> str:
        dataset, colon, config = name.partition(":")
        return self._new.get(name, self._new.get(dataset, dataset) + colon + config)
