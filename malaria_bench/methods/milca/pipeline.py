"""MILCA's stages in order. All but the last see no box, so budgets and draws at one scale share them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
from torch import Tensor

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Classes
from malaria_bench.core.progress import note
from malaria_bench.methods.milca.cam_labels import label_by_cam
from malaria_bench.methods.milca.classifier import train_classifier
from malaria_bench.methods.milca.detector_labels import label_by_detector
from malaria_bench.methods.milca.settings import MilcaSettings
from malaria_bench.models.detector import Detector
from malaria_bench.training.diagnosis import load_diagnoser
from malaria_bench.training.examples import Example, ignoring, with_decoys
from malaria_bench.training.gradients import StepLosses
from malaria_bench.training.job import Job
from malaria_bench.training.method import SharedStages
from malaria_bench.training.pseudo_labels import (
    read_pseudo_labels,
    write_pseudo_labels,
)
from malaria_bench.training.run import Run
from malaria_bench.training.shared import shared_stage
from malaria_bench.training.stages import Span
from malaria_bench.training.supervised import fit_boxes, new_detector
from malaria_bench.training.tiles import Tiles
from malaria_bench.training.weights import load_weights, save_weights

ARTEFACT = "artefact"
# The share of the run by which each stage has ended at the latest. What one leaves of its time, the next gets.
CLASSIFIER_END, CAM_END, WEAK_END = 0.25, 0.5, 0.86
FINE_TUNING = (WEAK_END, 1.0)
LABELLING_SHARE = 0.5  # of a bootstrapping round, at most
# A stage is keyed by every setting but those that only later stages read, named here by how they begin.
_FROM_FINE_TUNING = ("fine_tune", "rehearse", "diagnose_by", "second_look")
_FROM_BOOTSTRAP = (*_FROM_FINE_TUNING, "bootstrap", "pseudo_score", "warm_start")
_FROM_DETECTOR = (*_FROM_BOOTSTRAP, "detector", "rate_boxes", "backbone", "tile", "batch", "learning_rate", "epochs")
_FROM_CAM = (*_FROM_DETECTOR, "icam", "erosion", "peak", "min_activation", "snap", "hard_negatives", "doubt")


def shared_stages(settings: MilcaSettings) -> SharedStages:
    raw = _before(_FROM_BOOTSTRAP, also="bootstrap_rounds" if settings.steps or settings.max_time else None)
    a_round = [(f"milca-{name}", _before(_FROM_FINE_TUNING)) for name in ("detector-labels", "bootstrapped-detector")]
    first = [("milca-classifier", _before(_FROM_CAM)), ("milca-cam-labels", _before(_FROM_DETECTOR))]
    return [*first, ("milca-raw-detector", raw), *a_round * settings.bootstrap_rounds]


def _before(later: Sequence[str], also: str | None = None) -> Callable[[str], bool]:
    return lambda setting: setting == also or not setting.startswith(tuple(later))


def train(job: Job) -> Detector:
    if len(job.classes.parasites) != 1:
        cause = f"a diagnosis cannot tell its {len(job.classes.parasites)} parasite classes apart"
        raise InputError(job.samples[0].photos[0].dataset, cause, "Build it with --classes, to merge them into one.")
    settings = cast(MilcaSettings, job.settings)
    weak = _WeakStages(job, settings)
    classifier = weak.classifier()
    if settings.diagnose_by == "classifier":
        load_diagnoser(classifier, job.compute).save(job.run.folder)
    labels = weak.cam_labels(classifier)
    first, *rounds = _detector_spans(job, 1 + settings.bootstrap_rounds)
    weights = weak.trained_detector("raw-detector", _FROM_BOOTSTRAP, labels, first, start=None)
    for span in rounds:
        labels = weak.detector_labels(weights, span[0] + LABELLING_SHARE * (span[1] - span[0]))
        start = weights if settings.warm_start else None
        weights = weak.trained_detector("bootstrapped-detector", _FROM_FINE_TUNING, labels, span, start)
    note(f"The stages' maps, pictures and pseudo-labels are in {job.stages}; {job.run.log_file} names their folders.")
    detector = weak.detector(weights)
    return _fine_tune(job, settings, detector, weak.read(labels)) if job.labelled else detector


def _detector_spans(job: Job, count: int) -> list[Span]:
    """Equal parts of what is left before fine-tuning."""
    limit = job.settings.max_time
    start = min(job.clock.agreed() / limit, CAM_END) if limit and not job.settings.steps else 0.0
    return list(pairwise(np.linspace(start, WEAK_END, count + 1).tolist()))


@dataclass(frozen=True)
class _WeakStages:
    """Each method gives the folder of a stage's output."""

    job: Job
    settings: MilcaSettings

    def classifier(self) -> Path:
        return self._stage("classifier", _FROM_CAM, lambda job: train_classifier(job, self.settings, CLASSIFIER_END))

    def cam_labels(self, classifier: Path) -> Path:
        def make(job: Job) -> None:
            diagnoser = load_diagnoser(classifier, job.compute)
            write_pseudo_labels(job, label_by_cam(job, self.settings, diagnoser, CAM_END), self._photos, self._classes)

        return self._stage("cam-labels", _FROM_DETECTOR, make, after=classifier.name)

    def detector_labels(self, weights: Path, until: float) -> Path:
        def make(job: Job) -> None:
            labelled = label_by_detector(job, self.settings, self.detector(weights), until)
            write_pseudo_labels(job, labelled, self._photos, self._classes)

        return self._stage("detector-labels", _FROM_FINE_TUNING, make, after=weights.name)

    def trained_detector(self, name: str, later: Sequence[str], labels: Path, span: Span, start: Path | None) -> Path:
        def make(job: Job) -> None:
            fitted = fit_boxes(job, name, self.detector(start), self.read(labels), span=span)
            save_weights(job.run.weights_file, fitted)

        settings = self.settings
        split_among = (settings.steps or settings.max_time) and settings.bootstrap_rounds
        return self._stage(name, later, make, after=labels.name, split_among=split_among)

    def detector(self, weights: Path | None) -> Detector:
        detector = new_detector(self.job, self._decoys)
        return load_weights(Run(weights).weights_file, detector) if weights else detector

    def read(self, labels: Path) -> list[Example]:
        return read_pseudo_labels(labels, self._photos)

    def _stage(self, name: str, later: Sequence[str], make: Callable[[Job], None], **more: Any) -> Path:
        without_boxes = replace(self.job, labelled=[])
        return shared_stage(without_boxes, f"milca-{name}", make, _before(later), **more)

    @property
    def _decoys(self) -> list[str]:
        return [ARTEFACT] * self.settings.hard_negatives

    @property
    def _classes(self) -> Classes:
        return with_decoys(self.job.classes, self._decoys)

    @property
    def _photos(self) -> list[Example]:
        return [photo for sample in self.job.samples for photo in sample.photos]


def _fine_tune(job: Job, settings: MilcaSettings, detector: Detector, pseudo: list[Example]) -> Detector:
    job = job.changed(epochs=settings.fine_tune_epochs, learning_rate=settings.fine_tune_rate)
    decoys = range(len(job.classes.names) + 1, len(detector.blueprint.classes.names) + 1)
    expert = [ignoring(example, decoys) for example in job.labelled]
    boxed = {(example.dataset, example.image_id) for example in expert}
    # Pseudo-labels hold no white cells, and must not contradict the boxes that now teach them.
    white_cells = [category for category in job.classes.scored if category not in job.classes.parasites]
    rest = [ignoring(example, white_cells) for example in pseudo if (example.dataset, example.image_id) not in boxed]
    rehearsal = None
    if settings.rehearse and rest:
        job = job.changed(batch=max(1, settings.batch // 2), photo_memory_mb=max(1, settings.photo_memory_mb // 2))
        rehearsal = _rehearsal(job, detector, rest)
    heads_only = settings.fine_tune == "heads"
    return fit_boxes(job, "fine-tuning", detector, expert, span=FINE_TUNING, heads_only=heads_only, extra=rehearsal)


def _rehearsal(job: Job, detector: Detector, examples: list[Example]) -> StepLosses:
    """A few boxes alone would make the detector forget the many parasites that it has seen."""
    tiles = Tiles(examples, job.scale, job.settings, job.seed)

    def losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        pixels, objects = tiles.batch(step, rng)
        return {f"pseudo {name}": loss for name, loss in detector.losses(job.compute.images(pixels), objects).items()}

    return losses
