"""A study's TOML file, and the points of its grids."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import read_toml
from malaria_bench.data.budgets import check_budget
from malaria_bench.report.kinds import KINDS, OVERLAY
from malaria_bench.training.recipes import layered

MOST_POINTS = 10_000
_Filled = Meta(min_length=1)
_Names = Annotated[list[str], _Filled]
_Numbers = Annotated[list[Annotated[int, Meta(ge=0, lt=2**32)]], _Filled]


class Grid(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each list but `tests` is an axis. A key that is left out comes from the top of the file."""

    recipes: _Names | None = None
    data: Annotated[list[str | _Names], _Filled] | None = None
    targets: _Names | None = None
    budgets: _Numbers | None = None
    draws: _Numbers | None = None
    seeds: _Numbers | None = None
    settings: dict[str, Any] | Annotated[list[dict[str, Any]], _Filled] = {}
    tests: _Names | None = None
    preset: str | None = None
    max_time: float | None = None


class Figure(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: str
    name: Annotated[str, Meta(pattern=r"^\w[\w-]*\Z")] | None = None
    format: Literal["pdf", "png", "svg"] = "pdf"
    only: dict[str, Any] = {}

    @property
    def file_name(self) -> str:
        return f"{self.name or self.kind}.{self.format}"


class StudyFile(Grid, frozen=True, kw_only=True):
    description: str = ""
    grid: list[Grid] = []
    figure: list[Figure] = []


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """The arguments of `train` that tell one run from another."""

    recipe: str
    data: tuple[str, ...]
    target: str | None
    budget: int
    draw: int
    seed: int
    preset: str
    settings: dict[str, Any]


class Point(Setup, frozen=True, kw_only=True):
    """One run, as the file asks for it."""

    tests: tuple[str, ...]


def read_study(path: Path) -> StudyFile:
    file = read_toml(path, StudyFile)
    kinds, names = (*KINDS, OVERLAY), [figure.file_name for figure in file.figure]
    for figure in file.figure:
        if figure.kind not in kinds:
            raise InputError(path, f"has a figure of the unknown kind {figure.kind!r}", suggest(figure.kind, kinds))
        if names.count(figure.file_name) > 1:
            raise InputError(path, f"has two figures called {figure.file_name}", "Give each its own `name`.")
    return file


def points(path: Path, file: StudyFile) -> Iterator[Point]:
    count = 0
    for number, own in enumerate(file.grid or [Grid()], 1):
        stated = {key: getattr(own, key) or getattr(file, key) for key in Grid.__struct_fields__}
        grid = Grid(**stated)
        if not (grid.recipes and grid.data):
            fix = 'Write, for example: recipes = ["vanilla"] and data = ["iml"].'
            raise InputError(path, f"its grid {number} lacks `recipes` or `data`", fix)
        axes: list[list[Any]] = [grid.recipes, _layers(file), _layers(own), grid.data, grid.targets or [""]]
        axes += [grid.budgets or [100], grid.draws or [0], grid.seeds or [0]]
        if (count := count + math.prod(map(len, axes))) > MOST_POINTS:
            raise InputError(path, f"asks for more than {MOST_POINTS:,} runs", "Split it into several studies.")
        for recipe, common, particular, data, target, budget, draw, seed in product(*axes):
            try:
                check_budget(budget, draw)
            except InputError as error:
                raise InputError(path, f"in its grid {number}, {error.cause}", error.fix) from error
            sources = (data,) if isinstance(data, str) else tuple(data)
            yield Point(
                recipe=str(path.parent / recipe) if recipe.lower().endswith(".toml") else recipe,
                data=sources,
                target=target or None,
                budget=budget,
                draw=draw,
                seed=seed,
                preset=grid.preset or "fast",
                settings=layered(common, particular),
                tests=tuple(grid.tests or ([target] if target else sources)),
            )


def _layers(grid: Grid) -> list[dict[str, Any]]:
    limit = {} if grid.max_time is None else {"max_time": grid.max_time}
    return [limit | each for each in (grid.settings if isinstance(grid.settings, list) else [grid.settings])]
