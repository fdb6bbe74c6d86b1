"""Which runs share which stages, as far as is known before anything runs.

Only the order of jobs rests on this. A run that finds a stage missing still makes it, under the stage's own lock.
"""

from collections.abc import Sequence

from malaria_bench.data.store import StoredDataset
from malaria_bench.formats.escaping import for_file_name
from malaria_bench.report.entries import digest
from malaria_bench.training.recipes import Recipe
from malaria_bench.training.settings import OF_THE_EFFORT

_OF_THE_SCALE = ("shrink_towards", "min_working_size", "max_working_size", "whole_view", "target_object_size")


def stage_names(
    recipe: Recipe, sources: Sequence[StoredDataset | None], data: object, seed: int, boxes: tuple[int, int]
) -> tuple[str, ...]:
    """In order. Each ends in a hash of all that it and the earlier ones depend on. `boxes` is the budget and draw."""
    settings, recorded = recipe.settings, recipe.settings.recorded()
    sized = all(settings.stated_size(each.split("train").object_size) for each in sources if each)
    sees_no_box = sized and "diagnoses" in recipe.method.supervision(settings)
    common = [getattr(settings, name) for name in (*OF_THE_EFFORT, *_OF_THE_SCALE)]
    key, names = digest([data, seed, common, None if sees_no_box else boxes]), []
    for name, reads in recipe.method.stages(settings):
        key = digest([key, name, {each: value for each, value in recorded.items() if reads(each)}])
        names.append(f"{for_file_name(name)}-{key[:8]}")
    return tuple(names)
