"""How large parasites are in the target's photos, found without its boxes."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import msgspec
import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.core.progress import note
from malaria_bench.formats.photos import decode
from malaria_bench.training.cell_size import width_profile, width_ratio
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.scale import Camera, Scale, group_by_camera, scale_for
from malaria_bench.training.working_photo import working_shape

MEASURED_PHOTOS = 12  # of the source, and of each of the target's cameras
MEASURED_SIDE = 768  # a photo's short side is shrunk to this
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
    ratio = width_ratio(np.sum([*map(_profile, _few(photos))], axis=0), reference)
    like = job.scale.cameras[0]
    # Photos that show no cells are taken to show as much of a film as the source's do.
    size = round(_UNIT * ratio if ratio else like.object_size * short_side / like.short_side, 1)
    where = f"{photos[0].dataset}'s {photos[0].width}×{photos[0].height} photos"
    note(f"Taking parasites to be {size:.0f} px wide in {where} (see target_object_size).")
    return size


def _source_profile(job: Job) -> Floats:
    def profile(photo: Example) -> Floats:
        return _profile(photo, _UNIT / job.scale.nearest(photo.dataset, min(photo.width, photo.height)).object_size)

    return np.sum([*map(profile, _few(job.labelled))], axis=0)


def _few(photos: Sequence[Example]) -> list[Example]:
    return [photos[index] for index in np.unique(np.linspace(0, len(photos) - 1, MEASURED_PHOTOS).astype(int))]


def _profile(photo: Example, enlarged: float = 1.0) -> Floats:
    zoom = min(1.0, MEASURED_SIDE / min(photo.width, photo.height))
    return width_profile(decode(photo.read(), working_shape(photo.width, photo.height, zoom)), zoom / enlarged)
