"""Registers each training pair, moves the source's boxes onto the real target photo, and trains on both."""

import numpy as np
from torch import Tensor

from malaria_bench.methods._mixed import Domain, MixedSettings, joined, source_domain
from malaria_bench.methods._moved_boxes import with_moved_boxes
from malaria_bench.models.detector import Detector
from malaria_bench.training.job import Job
from malaria_bench.training.loop import fit
from malaria_bench.training.supervised import new_detector

SETTINGS = MixedSettings
SUPERVISION = ("boxes", "target photos", "pairing")
ADAPTS = True


def train(job: Job) -> Detector:
    settings = job.settings
    assert isinstance(settings, MixedSettings)
    detector = new_detector(job)
    target, source = Domain(job, with_moved_boxes(job)), source_domain(job, settings)

    def losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        of_source = source.batch(settings.batch - settings.target_batch, step, rng)
        return detector.losses(*joined(of_source, target.batch(settings.target_batch, step, rng)))

    return fit(job, "detector", detector, losses, steps_per_epoch=source.tiles.steps_per_epoch)[0]
