"""A burn-in on the source, then a running average of the student labels the target for it (after Kay et al. 2025)."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, cast

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torchvision.ops import nms

from malaria_bench.core.boxes import to_corners
from malaria_bench.core.labels import Objects, joined_objects
from malaria_bench.methods._mixed import Batch, Domain, MixedSettings, joined, source_domain
from malaria_bench.models.detector import Detector
from malaria_bench.training.examples import Example, of_one_class
from malaria_bench.training.finder import Boxes
from malaria_bench.training.job import Job
from malaria_bench.training.loop import blend, fit
from malaria_bench.training.processes import shared_out
from malaria_bench.training.pseudo_labels import find_in_one, labelling_finder
from malaria_bench.training.settings import Count, Positive, Share
from malaria_bench.training.supervised import new_detector

SAME_OBJECT = 0.5  # IoU


class TeacherSettings(MixedSettings, frozen=True, kw_only=True):
    burn_in: Annotated[float, Meta(gt=0, lt=1)]  # its share of the run
    student_rate: Positive  # the learning rate after it
    student_jitter: Annotated[float, Meta(ge=0, le=5)]  # `colour_jitter` on the target's tiles
    teacher_decay: Share
    sure_score: Share
    doubtful_score: Share
    round_steps: Count
    round_photos: Count


SETTINGS = TeacherSettings
SUPERVISION = ("boxes", "target photos")
ADAPTS = True


def pseudo_objects(found: Boxes, classes: int, sure_score: float, doubtful_score: float) -> Objects:
    """Sure detections become boxes, one class to an object. Doubtful ones become crowds of every class."""
    found = found[found.scores >= min(sure_score, doubtful_score)]
    found = found[nms(torch.from_numpy(to_corners(found.boxes)), torch.from_numpy(found.scores), SAME_OBJECT).numpy()]
    sure, doubtful = found[found.scores >= sure_score], found.boxes[found.scores < sure_score]
    crowds = (of_one_class(doubtful, category, crowd=True) for category in range(1, classes + 1))
    return joined_objects(sure.as_objects(), *crowds)


class Teacher:
    """Each round, it labels the next few target photos whole, so that tiles can lie around the parasites that it finds.

    `labeller` is the average as the round began. It is checkpointed, so a resumed run finds the same labels again.
    """

    def __init__(self, job: Job, settings: TeacherSettings, student: Detector) -> None:
        self.job, self.settings = job, settings
        self.average, self.labeller = (copy.deepcopy(student).requires_grad_(False) for _ in range(2))
        self.order = np.random.default_rng(job.seed).permutation(len(job.target))
        self.rounds: dict[int, Domain] = {}

    def batch(self, student: Detector, step: int, rng: np.random.Generator) -> Batch:
        blend(self.average, student, 1 - self.settings.teacher_decay)
        number, into = divmod(step, self.settings.round_steps)
        if into == 0:
            blend(self.labeller, self.average, 1.0)
        if number not in self.rounds:
            self.rounds = {number: self._label(number)}
        return self.rounds[number].batch(self.settings.target_batch, into, rng)

    def _label(self, number: int) -> Domain:
        job, settings = self.job, self.settings
        count = min(settings.round_photos, len(self.order))
        finder = labelling_finder(job, self.labeller)

        def label_each(photos: Sequence[Example]) -> Iterator[Objects]:
            for photo in photos:
                found = find_in_one(job, finder, photo)
                yield pseudo_objects(found, len(job.classes.names), settings.sure_score, settings.doubtful_score)
                if job.time_limit and job.clock.seconds > job.time_limit:
                    return

        photos = [job.target[index] for index in self.order.take(number * count + np.arange(count), mode="wrap")]
        labels = shared_out(photos, label_each)
        labelled = [replace(photo, objects=objects) for photo, objects in zip(photos, labels, strict=False)]
        return Domain(job.changed(colour_jitter=settings.student_jitter), labelled)


def train(job: Job) -> Detector:
    settings = job.settings
    assert isinstance(settings, TeacherSettings)
    detector, source = new_detector(job), source_domain(job, settings)
    epoch, share = source.tiles.steps_per_epoch, settings.burn_in

    def burn_in(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        return detector.losses(*source.batch(settings.batch, step, rng))

    student, steps = fit(job, "burn-in", detector, burn_in, span=(0, share), steps_per_epoch=epoch * share)
    teacher = Teacher(job, settings, student)

    def losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        of_source = source.batch(settings.batch - settings.target_batch, steps + step, rng)
        return student.losses(*joined(of_source, teacher.batch(student, step, rng)))

    both = nn.ModuleDict({"student": student, "teacher": teacher.average, "labeller": teacher.labeller})
    slower = job.changed(learning_rate=settings.student_rate)
    fitted, _ = fit(slower, "self-training", both, losses, span=(share, 1), steps_per_epoch=epoch * (1 - share))
    return cast(Detector, fitted["student"])
