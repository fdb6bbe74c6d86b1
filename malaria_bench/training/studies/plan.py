"""From the points of a study to its tasks: one for each distinct run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench.core.catalog import shipped_names
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.data.builder import read_builder
from malaria_bench.data.store import NotBuiltError, StoredDataset, open_dataset
from malaria_bench.formats.escaping import for_file_name
from malaria_bench.report.entries import digest
from malaria_bench.training.inputs import other_inputs
from malaria_bench.training.recipes import Recipe, layered, resolve_recipe
from malaria_bench.training.studies.choices import Only, StandIns
from malaria_bench.training.studies.grid import Point
from malaria_bench.training.studies.sharing import stage_names
from malaria_bench.training.studies.task import Task, Test, Workplace


@dataclass(frozen=True)
class Planned:
    point: Point
    settings: dict[str, Any]  # all of them, as the recipe resolves them
    task: Task  # with this point's tests alone


class Planner:
    def __init__(
        self, path: Path, points: Sequence[Point], overrides: Mapping[str, Any], split: str, place: Workplace
    ) -> None:
        self._path, self._points, self._overrides, self._split, self._place = path, points, overrides, split, place
        self._datasets: dict[str, StoredDataset | None] = {}
        self._recipes: dict[str, Recipe] = {}
        self.setting_names = {key for point in points for key in self._keys(point)}
        for where, keys in [("--set", overrides), *((path, point.settings) for point in points)]:
            for key in keys.keys() - self.setting_names:
                cause = f"no recipe of this study has the setting {key!r}"
                raise InputError(where, cause, suggest(key, sorted(self.setting_names)))

    def plan(self, only: Only, stand_in: StandIns) -> list[Planned]:
        only.check_values(self._points)
        planned = (self._planned(only.narrowed(point), stand_in) for point in self._points if only.allows_point(point))
        return [each for each in planned if only.allows_settings(each.settings)]

    def whole(self, stand_in: StandIns) -> list[Planned]:
        """Every point that can be run with these options. `--only` may have been given to leave the others out."""
        planned = []
        for point in self._points:
            with suppress(InputError):
                planned.append(self._planned(point, stand_in))
        return planned

    def _planned(self, point: Point, stand_in: StandIns) -> Planned:
        keys = self._keys(point)
        given = {key: value for key, value in layered(point.settings, self._overrides).items() if key in keys}
        settings = msgspec.to_builtins(self._recipe(point, given).settings)
        # A set that is only ever tested on has no validation split.
        tests = tuple(name for name in point.tests if self._may_have_split(stand_in(name))) or point.tests
        point = msgspec.structs.replace(point, tests=tests)
        return Planned(point, settings, self._task(msgspec.structs.replace(point, settings=given), stand_in))

    def _recipe(self, point: Point, given: Mapping[str, Any]) -> Recipe:
        key = repr([point.recipe, point.preset, given])
        if key not in self._recipes:
            try:
                self._recipes[key] = resolve_recipe(point.recipe, point.preset, given)
            except InputError as error:
                # A bad value's message starts with its key.
                if error.where == "--set" and error.cause.split()[0] not in self._overrides:
                    raise InputError(self._path, error.cause, error.fix) from error
                raise
        return self._recipes[key]

    def _keys(self, point: Point) -> tuple[str, ...]:
        return self._recipe(point, {}).settings.__struct_fields__

    def _open(self, name: str) -> StoredDataset | None:
        if name not in self._datasets:
            try:
                self._datasets[name] = open_dataset(name, self._place.root)
            except NotBuiltError:
                self._datasets[name] = None
        return self._datasets[name]

    def _identity(self, name: str) -> tuple[str, str]:
        dataset = self._open(name)
        return (dataset.name, digest(dataset.split("train").used)) if dataset else (name, "")

    def _may_have_split(self, name: str) -> bool:
        dataset = self._open(name)
        return not dataset or self._split == "test" or self._split in dataset.split_names

    def _test(self, name: str) -> Test:
        dataset = self._open(name)
        split = dataset.split(self._split) if dataset else None
        return Test(name, split.used, split.object_size or 0) if split else Test(name, None)

    def _task(self, point: Point, stand_in: StandIns) -> Task:
        recipe = self._recipe(point, point.settings)
        if recipe.method.adapts != bool(point.target):
            cause = f"{recipe.name} {'needs' if recipe.method.adapts else 'takes no'} `targets`"
            raise InputError(self._path, cause, "Give recipes that adapt a [[grid]] with `targets`, apart from others.")
        sources = dict(sorted((self._identity(name), name) for name in map(stand_in, point.data)))
        target = stand_in(point.target) if point.target else None
        adapted_to = [self._identity(target)] if target else []
        tests = tuple(self._test(stand_in(name)) for name in point.tests)
        # Every draw of no boxes, or of all of them, is the same set of fields.
        draw = point.draw if 0 < point.budget < 100 else 0
        setup = [recipe.name, recipe.method.name, point.preset, recipe.settings.recorded()]
        key = digest([setup, list(sources), adapted_to])
        data_words = " to ".join([" ".join(name for name, _ in sources), *(name for name, _ in adapted_to)])
        words = [recipe.name, recipe.settings.detector, data_words, f"b{point.budget} d{draw} s{point.seed}", key[:8]]
        needed = [*sources.values(), *filter(None, [target]), *(test.data for test in tests)]
        datasets = [self._open(name) for name in sources.values()]
        built = [each for each in (*datasets, self._open(target) if target else None) if each]
        return Task(
            name="-".join(map(for_file_name, words)),
            stages=stage_names(recipe, datasets, [list(sources), adapted_to], point.seed, (point.budget, draw)),
            recipe=point.recipe,
            data=tuple(sources.values()),
            target=target,
            budget=point.budget,
            draw=draw,
            seed=point.seed,
            preset=point.preset,
            settings=point.settings,
            inputs=other_inputs(recipe, built, point.budget),
            tests=tests,
            missing=tuple(name for name in needed if not self._open(name)),
            place=self._place,
        )


def distinct_tasks(planned: Sequence[Planned]) -> list[Task]:
    """Points that are the same run become one task, with the tests of them all."""
    tasks: dict[str, Task] = {}
    for task in (each.task for each in planned):
        first = tasks.get(task.name, task)
        tests = {test.used or test.data: test for test in first.tests + task.tests}
        missing = tuple(dict.fromkeys(first.missing + task.missing))
        tasks[task.name] = msgspec.structs.replace(first, tests=tuple(tests.values()), missing=missing)
    return list(tasks.values())


def missing_datasets(tasks: Sequence[Task]) -> dict[str, str]:
    """The command that builds each."""
    names = sorted({name.rpartition(":")[0] or name for task in tasks for name in task.missing})
    return {name: _how_to_build(name) for name in names}


def _how_to_build(name: str) -> str:
    command = f"malaria-bench build {Path(name).name} --raw DIR"
    if name not in shipped_names("builders"):
        return f"`{command} --format coco`, or voc or yolo."
    builder = read_builder(name)
    return f"`{command} --download`." if builder.archives else f"`{command}`. {builder.fetch_by_hand}"
