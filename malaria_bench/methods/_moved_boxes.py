"""The target's photos, with the boxes that registration brings from their partners."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from malaria_bench.core.boxes import stretched
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_json, write_json
from malaria_bench.core.labels import Objects, joined_objects
from malaria_bench.core.progress import note, track
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.processes import on_leader, shared_out
from malaria_bench.training.working_photo import zoomed
from malaria_bench.transfer.boxes import move_objects, unseen_regions
from malaria_bench.transfer.registration import register

PARASITE_SIDE = 40  # photos are shrunk towards this before they are registered
SHORTEST_SIDE = 256
TIME_SHARE = 0.3  # of a time limit, after which no more pairs are begun
FEWEST_PAIRS = 8

_Row = tuple[tuple[float, float, float, float], int, bool]  # box, category, crowd
_Outcome = list[_Row] | Literal["no map", "no time"]


def with_moved_boxes(job: Job) -> list[Example]:
    """A pair with no map is left out. The outcomes are kept with the checkpoints, so a resumed run has the same."""
    path = job.run.checkpoints / "moved-boxes.json"
    outcomes: list[_Outcome] = read_json(path, list[_Outcome]) if on_leader(path.exists)() else _register_all(job)
    moved = [
        replace(target, objects=_objects(rows))
        for (_, target), rows in zip(job.pairs, outcomes, strict=True)
        if isinstance(rows, list)
    ]
    no_map, no_time = outcomes.count("no map"), outcomes.count("no time")
    if not moved:
        cause = f"none of the {no_map:,} pairs tried shows the same cells in both views"
        fix = "Check that region_id pairs them rightly, or use an unpaired method, such as mean-teacher."
        raise InputError(job.target[0].dataset, cause, fix)
    on_leader(write_json)(path, outcomes)
    job.log(stage="registration", pairs=len(outcomes), registered=len(moved), no_map=no_map, no_time=no_time)
    note(f"Registered {len(moved):,} of {len(outcomes):,} pairs: {no_map:,} have no map, {no_time:,} found no time.")
    return moved


def _register_all(job: Job) -> list[_Outcome]:
    order = np.random.default_rng(job.seed).permutation(len(job.pairs)).tolist()

    def attempt(index: int) -> _Outcome:
        if job.clock.seconds > TIME_SHARE * (job.time_limit or np.inf) and index not in order[:FEWEST_PAIRS]:
            return "no time"
        objects = _move(job, *job.pairs[index])
        return "no map" if objects is None else _rows(objects)

    def attempt_each(own: Sequence[int]) -> list[_Outcome]:
        with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
            return list(track(pool.map(attempt, own), "Registering pairs", len(own)))

    outcomes = dict(zip(order, shared_out(order, attempt_each), strict=True))
    return [outcomes[index] for index in range(len(order))]


def _move(job: Job, source: Example, target: Example) -> Objects | None:
    """The part of the target that the source does not show becomes a crowd of every class."""
    views = _shrunk(job, source), _shrunk(job, target)
    if not (found := register(*views)):
        return None
    old, new = ((view.shape[1], view.shape[0]) for view in views)
    objects = _stretched(source.objects, (source.width, source.height), old)
    parts = (
        move_objects(objects, found.matrix, new, found.locate).objects,
        unseen_regions(found.matrix, old, new, len(job.classes.names)),
    )
    return _stretched(joined_objects(*parts), new, (target.width, target.height))


def _shrunk(job: Job, photo: Example) -> Pixels:
    short_side = min(photo.width, photo.height)
    zoom = max(PARASITE_SIDE / job.scale.nearest(photo.dataset, short_side).object_size, SHORTEST_SIDE / short_side)
    return zoomed(photo, min(1.0, zoom))


def _stretched(objects: Objects, old: tuple[int, int], new: tuple[int, int]) -> Objects:
    return replace(objects, boxes=stretched(objects.boxes, old, new))


def _rows(objects: Objects) -> list[_Row]:
    return list(zip(objects.boxes.tolist(), objects.categories.tolist(), objects.crowd.tolist(), strict=True))


def _objects(rows: list[_Row]) -> Objects:
    return Objects(*map(np.array, zip(*rows, strict=True))) if rows else Objects()
