"""Self-training: a first detector labels the photos that have no boxes, and a second learns from all of them."""

from typing import cast

import numpy as np

from malaria_bench.models.detector import Detector
from malaria_bench.training.job import Job
from malaria_bench.training.processes import on_leader
from malaria_bench.training.pseudo_labels import label_with, read_pseudo_labels, write_pseudo_labels
from malaria_bench.training.run import LABELS_FILE
from malaria_bench.training.settings import Settings, Share
from malaria_bench.training.supervised import fit_boxes, new_detector

TEACHER_END, LABELLING_END = 0.35, 0.55  # as shares of the run


class SemiSettings(Settings, frozen=True, kw_only=True):
    pseudo_score: Share


SETTINGS = SemiSettings
SUPERVISION = ("boxes", "unlabelled photos")


def train(job: Job) -> Detector:
    if not job.unlabelled:
        return fit_boxes(job, "student", new_detector(job), job.labelled)
    teacher = fit_boxes(job, "teacher", new_detector(job), job.labelled, span=(0, TEACHER_END))
    if not on_leader((job.run.folder / LABELS_FILE).exists)():
        score = cast(SemiSettings, job.settings).pseudo_score
        photos = [job.unlabelled[index] for index in np.random.default_rng(job.seed).permutation(len(job.unlabelled))]
        found = label_with(job, teacher, photos, score, until=LABELLING_END)
        write_pseudo_labels(job, found, job.unlabelled, job.classes)
    examples = job.labelled + read_pseudo_labels(job.run.folder, job.unlabelled)
    return fit_boxes(job, "student", new_detector(job), examples, span=(TEACHER_END, 1))
