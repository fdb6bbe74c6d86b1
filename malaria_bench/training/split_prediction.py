"""Detections on a dataset's split, in that dataset's ids and categories."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Classes
from malaria_bench.core.progress import track
from malaria_bench.data.store import StoredSplit
from malaria_bench.formats.photos import Pixels, decode
from malaria_bench.training.diagnosis import has_diagnoser, load_diagnoser
from malaria_bench.training.examples import category_map
from malaria_bench.training.finder import Boxes
from malaria_bench.training.processes import shared_out
from malaria_bench.training.sizing import Photo, ScaledFinder
from malaria_bench.training.working_photo import as_seen


def split_photos(split: StoredSplit) -> list[Photo]:
    return [Photo(field.width, field.height, partial(_load, split, row)) for row, field in enumerate(split.fields)]


def _load(split: StoredSplit, row: int, shape: tuple[int, int]) -> Pixels:
    return decode(split.photo(row), shape)


def check_classes(learnt: Classes, split: StoredSplit) -> None:
    known = category_map(split.classes, learnt)
    if missing := [split.classes.names[category - 1] for category in split.classes.parasites if not known[category]]:
        cause = f"has classes that the run did not learn ({', '.join(missing)}); it knows {', '.join(learnt.names)}"
        raise InputError(split.used.name, cause, "Build the dataset with --classes, to rename or merge them.")


def gather(found: Sequence[Boxes], image_ids: Sequence[int], learnt: Classes, wanted: Classes) -> Detections:
    """Classes that `wanted` does not score are left out."""
    detections = Detections(
        np.repeat(np.array(image_ids, np.int64), [len(each.scores) for each in found]),
        category_map(learnt, wanted)[np.concatenate([each.categories for each in found])],
        np.concatenate([each.boxes for each in found]),
        np.concatenate([each.scores for each in found]),
    )
    return detections[detections.categories > 0]


def score_samples(run: Path, finder: ScaledFinder, split: StoredSplit, sizes: Sequence[float]) -> dict[str, float]:
    """By the run's bag classifier. A run that keeps none leaves it to `eval`, which takes the best detection."""
    if not has_diagnoser(run):
        return {}
    rows_of: dict[str, list[int]] = {}
    for row, field in enumerate(split.fields):
        rows_of.setdefault(field.sample_id, []).append(row)
    diagnoser, photos = load_diagnoser(run, finder.finder.compute), split_photos(split)

    def working(row: int) -> Pixels:
        return as_seen(photos[row].load(finder.shape(photos[row], sizes[row])), finder.finder.settings)

    def score_each(samples: Sequence[list[int]]) -> list[float]:
        return [diagnoser.score(map(working, rows)) for rows in track(samples, "Scoring samples")]

    return dict(zip(rows_of, shared_out(list(rows_of.values()), score_each), strict=True))
