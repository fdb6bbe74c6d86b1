"""How large parasites are in the target's photos, found without its boxes."""

from collections.abc import Mapping, Sequence

import msgspec

from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.scale import Camera, Scale


def with_target(job: Job, photos: Sequence[Example], nominal_sizes: Mapping[str, float | None]) -> Scale:
    """The job's scale, with cameras for the target. `nominal_sizes` has the source's and the target's."""
    first = photos[0]
    size = nominal_sizes[first.dataset] or job.scale.cameras[0].object_size
    camera = Camera(first.dataset, min(first.width, first.height), size)
    return msgspec.structs.replace(job.scale, cameras=(*job.scale.cameras, camera))
