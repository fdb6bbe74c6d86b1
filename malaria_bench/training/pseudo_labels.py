"""A model's own boxes on training photos, as labels for the next."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from malaria_bench.core.files import write_bytes
from malaria_bench.core.labels import Classes, Field
from malaria_bench.core.limits import read_bounded
from malaria_bench.formats.coco import format_coco, parse_coco
from malaria_bench.formats.photos import Pixels
from malaria_bench.models.detector import Detector
from malaria_bench.training.examples import Example
from malaria_bench.training.finder import Boxes, Finder
from malaria_bench.training.job import Job
from malaria_bench.training.processes import on_leader, shared_out
from malaria_bench.training.read_ahead import decoders, in_order
from malaria_bench.training.run import LABELS_FILE
from malaria_bench.training.stages import in_time
from malaria_bench.training.working_photo import zoomed


def labelling_finder(job: Job, own_copy: Detector) -> Finder:
    own_copy.labelling = True
    return Finder(job.compute.place(own_copy).eval(), job.compute, job.settings).with_one_look()


def find_in(job: Job, detector: Detector, examples: Sequence[Example], *, until: float = 1.0) -> list[Boxes]:
    """Each example's detections, in its own pixels. Stops early at that share of the run's time limit."""
    finder = labelling_finder(job, copy.deepcopy(detector))

    def find_each(own: Sequence[Example]) -> list[Boxes]:
        decoded = in_order(partial(_at_working_size, job), own, decoders(own))
        reached = in_time(job, until, own, "Labelling photos")
        return [finder.find(next(decoded), (example.width, example.height)) for example in reached]

    return shared_out(examples, find_each)


def find_in_one(job: Job, finder: Finder, example: Example) -> Boxes:
    return finder.find(_at_working_size(job, example), (example.width, example.height))


def _at_working_size(job: Job, example: Example) -> Pixels:
    return zoomed(example, job.scale.zoom(example))


def label_with(job: Job, detector: Detector, photos: Sequence[Example], score: float, *, until: float) -> list[Example]:
    """The photos that there was time for, with their detections above `score` as boxes."""
    kept = (found[found.scores > score] for found in find_in(job, detector, photos, until=until))
    return [replace(photo, objects=sure.as_objects()) for photo, sure in zip(photos, kept, strict=False)]


@on_leader
def write_pseudo_labels(job: Job, labelled: Sequence[Example], photos: Sequence[Example], classes: Classes) -> None:
    """As COCO, in the job's folder. An image's id is its place among `photos`, since datasets may share ids."""
    place = {(photo.dataset, photo.image_id): index for index, photo in enumerate(photos)}
    fields = [
        Field(
            image_id=place[each.dataset, each.image_id],
            file_name=job.file_names[each.dataset, each.image_id],
            width=each.width,
            height=each.height,
            sample_id=each.dataset,
            objects=each.objects,
        )
        for each in labelled
    ]
    info = {"description": "Model-labelled. Each image's sample_id names its dataset."}
    write_bytes(job.run.folder / LABELS_FILE, format_coco(fields, classes.names, info))


def read_pseudo_labels(folder: Path, photos: Sequence[Example]) -> list[Example]:
    coco = parse_coco(read_bounded(folder / LABELS_FILE), folder / LABELS_FILE)
    labelled = zip(coco.images, coco.objects_by_image(), strict=True)
    return [replace(photos[int(image.id)], objects=objects) for image, objects in labelled]
