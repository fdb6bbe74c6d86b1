"""How large parasites are in the photos of a camera whose boxes a run may not see."""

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
    """The job's scale, with the target's cameras. The settings' size comes before the dataset's nominal one."""
    stated = job.settings.target_object_size or nominal_sizes[photos[0].dataset]
    return _with(job, photos, _cameras(job, photos, stated, " (see target_object_size)"))


def with_unlabelled(job: Job, nominal_sizes: Mapping[str, float | None]) -> Scale:
    """The job's scale, with the cameras of its photos that the budget's boxes do not show."""
    photos, cameras = _without_boxes(job), []
    for dataset in dict.fromkeys(photo.dataset for photo in photos):
        missed = [photo for photo in photos if photo.dataset == dataset and not job.scale.knows(photo)]
        is_measured = any(camera.dataset == dataset for camera in job.scale.cameras)
        cameras += _cameras(job, missed, None if is_measured else nominal_sizes[dataset])
    return _with(job, photos, cameras) if cameras else job.scale


def _without_boxes(job: Job) -> list[Example]:
    return [*job.unlabelled, *(photo for sample in job.samples for photo in sample.photos)]


def _with(job: Job, photos: Sequence[Example], more: Sequence[Camera]) -> Scale:
    cameras = (*job.scale.cameras, *more)
    if job.scale.whole_view:
        return msgspec.structs.replace(job.scale, cameras=cameras)
    return scale_for(cameras, [*job.labelled, *photos], job.settings)


def _cameras(job: Job, photos: Sequence[Example], stated: float | None, hint: str = "") -> list[Camera]:
    """Without a `stated` size, it is the measured cameras' size times the ratio in which the two show their cells."""
    short_sides = [min(photo.width, photo.height) for photo in photos]
    reference, cameras = cache(partial(_source_profile, job)), []
    for group in group_by_camera(short_sides):
        short_side = short_sides[group[len(group) // 2]]
        size = stated or _measure(job, [photos[position] for position in group], short_side, reference(), hint)
        cameras.append(Camera(photos[0].dataset, short_side, size))
    return cameras


def _measure(job: Job, photos: Sequence[Example], short_side: int, reference: Floats, hint: str) -> float:
    ratio = width_ratio(np.sum([*map(photo_profile, spread_over(photos, MEASURED_PHOTOS))], axis=0), reference)
    like = job.scale.cameras[0]
    # Photos that show no cells are taken to show as much of a film as the source's do.
    size = round(_UNIT * ratio if ratio else like.object_size * short_side / like.short_side, 1)
    where = f"{photos[0].dataset}'s {photos[0].width}×{photos[0].height} photos"
    note(f"Taking parasites to be {size:.0f} px wide in {where}{hint}.")
    return size


def _source_profile(job: Job) -> Floats:
    def profile(photo: Example) -> Floats:
        size = job.scale.nearest(photo.dataset, min(photo.width, photo.height)).object_size
        return photo_profile(photo, _UNIT / size)

    photos = [*job.labelled, *filter(job.scale.knows, _without_boxes(job))]
    return np.sum([*map(profile, spread_over(photos, MEASURED_PHOTOS))], axis=0)
