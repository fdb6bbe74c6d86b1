"""A detector's own boxes on training photos, as labels for the next."""

import copy
from collections.abc import Sequence

from malaria_bench.core.progress import track
from malaria_bench.formats.photos import decode
from malaria_bench.models.detector import Detector
from malaria_bench.training.examples import Example
from malaria_bench.training.finder import Boxes, Finder
from malaria_bench.training.job import Job
from malaria_bench.training.working_photo import working_shape


def find_in(job: Job, detector: Detector, examples: Sequence[Example]) -> list[Boxes]:
    """Each example's detections, in its own pixels."""
    finder = Finder(job.compute.place(copy.deepcopy(detector)).eval(), job.compute, job.settings)
    return [find_in_one(job, finder, example) for example in track(examples, "Labelling photos")]


def find_in_one(job: Job, finder: Finder, example: Example) -> Boxes:
    size = example.width, example.height
    return finder.find(decode(example.read(), working_shape(*size, job.scale.zoom(example))), size)
