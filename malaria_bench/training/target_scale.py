"""How large parasites are in the target's photos, found without its boxes."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import msgspec
import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.core.progress import note
from malaria_bench.training.cell_size import MEASURED_PHOTOS, photo_profile, width_ratio
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.scale import Camera, Scale, group_by_camera, scale_for, spread_over

_UNIT = 64  # source photos are compared as if their parasites were this wide


def with_target(job: Job, photos: Sequence[Example], nominal_sizes: Mapping[str, float | None]) -> Scale:
    """The job's scale, with the target's cameras.

    Their parasites have the size that the settings state, else the dataset's nominal one, else the source's size times
    the ratio in which the two show their cells.
    """
    dataset = photos[0].dataset
    stated = job.settings.target_object_size or nominal_sizes[dataset]
    short_sides = [min(photo.width, photo.height) for photo in photos]
    reference = cache(partial(_source_profile, job))
    cameras = list(job.scale.cameras)
    for group in group_by_camera(short_sides):
        short_side = short_sides[group[len(group) // 2]]
        size = stated or _measure(job, [photos[position] for position in group], short_side, reference())
        cameras.append(Camera(dataset, short_side, size))
    if job.scale.whole_view:
        return msgspec.structs.replace(job.scale, cameras=tuple(cameras))
    return scale_for(cameras, [*job.labelled, *photos], job.settings)


def _measure(job: Job, photos: Sequence[Example], short_side: int, reference: Floats) -> float:
    ratio = width_ratio(np.sum([*map(photo_profile, spread_over(photos, MEASURED_PHOTOS))], axis=0), reference)
    like = job.scale.cameras[0]
    # Photos that show no cells are taken to show as much of a film as the source's do.
    size = round(_UNIT * ratio if ratio else like.object_size * short_side / like.short_side, 1)
    where = f"{photos[0].dataset}'s {photos[0].width}×{photos[0].height} photos"
    note(f"Taking parasites to be {size:.0f} px wide in {where} (see target_object_size).")
    return size


def _source_profile(job: Job) -> Floats:
    def profile(photo: Example) -> Floats:
        size = job.scale.nearest(photo.dataset, min(photo.width, photo.height)).object_size
        return photo_profile(photo, _UNIT / size)

    return np.sum([*map(profile, spread_over(job.labelled, MEASURED_PHOTOS))], axis=0)
