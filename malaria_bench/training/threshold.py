"""The count threshold, fitted on validation fields."""

from collections.abc import Sequence

import numpy as np

from malaria_bench.data.store import StoredSplit
from malaria_bench.scoring.counts import fit_threshold
from malaria_bench.training.finder import Boxes
from malaria_bench.training.job import Job
from malaria_bench.training.sizing import ScaledFinder
from malaria_bench.training.split_prediction import gather, split_photos
from malaria_bench.training.stages import in_time

TIME_SHARE = 0.03  # of a run's time limit, held back for this


def fit_count_threshold(job: Job, finder: ScaledFinder, splits: Sequence[StoredSplit]) -> float:
    """Uses every annotated field, or as many, in a fixed random order, as the time limit leaves room for."""
    photos = [split_photos(split) for split in splits]
    queue = [(part, row) for part, split in enumerate(splits) for row, f in enumerate(split.fields) if f.annotated]
    found: list[dict[int, Boxes]] = [{} for _ in splits]
    order = np.random.default_rng(0).permutation(len(queue)).tolist()
    for position in in_time(job, 1 / (1 - TIME_SHARE), order, "Fitting the threshold"):
        part, row = queue[position]
        photo = photos[part][row]
        size = job.scale.nearest(splits[part].used.name, photo.short_side).object_size
        found[part][row] = finder.find(photo, *finder.object_sizes([photo], (), size))
    parts = []
    for split, by_row in zip(splits, found, strict=True):
        if fields := [split.fields[row] for row in by_row]:
            ids = [field.image_id for field in fields]
            parts.append((gather(list(by_row.values()), ids, job.classes, split.classes), fields, split.classes))
    threshold = round(fit_threshold(parts), 5)
    job.log(stage="threshold", threshold=threshold, validation_fields=sum(map(len, found)))
    return threshold
