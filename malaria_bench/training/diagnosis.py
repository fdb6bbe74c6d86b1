"""A bag classifier in use: its files, and its scores for photos and samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from malaria_bench.core.files import read_json, write_json
from malaria_bench.formats.photos import Pixels
from malaria_bench.models.bag_classifiers import BagClassifier, ClassifierPlan, Reading, create_classifier
from malaria_bench.training.device import Compute
from malaria_bench.training.processes import on_leader
from malaria_bench.training.run import CLASSIFIER_PLAN, CLASSIFIER_WEIGHTS
from malaria_bench.training.weights import load_weights, save_weights

Activation = NDArray[np.float32]


@dataclass(frozen=True)
class Diagnoser:
    """Takes photos at the working scale."""

    classifier: BagClassifier
    compute: Compute

    def look(self, pixels: Pixels) -> tuple[float, Activation]:
        """The photo's own score, and its class activation map."""
        reading = self._read(pixels)
        return self._score([reading.evidence]), reading.activation.cpu().numpy()

    def score(self, photos: Iterable[Pixels]) -> float:
        return self._score([self._read(pixels).evidence for pixels in photos])

    @on_leader
    def save(self, folder: Path) -> None:
        save_weights(folder / CLASSIFIER_WEIGHTS, self.classifier)
        write_json(folder / CLASSIFIER_PLAN, self.classifier.plan)

    @torch.inference_mode()
    def _read(self, pixels: Pixels) -> Reading:
        with self.compute.autocast():
            return self.classifier.read(self.compute.images(pixels[None]))

    @torch.inference_mode()
    def _score(self, evidence: list[torch.Tensor]) -> float:
        return self.classifier.logit(evidence).double().sigmoid().item()


def has_diagnoser(folder: Path) -> bool:
    return (folder / CLASSIFIER_PLAN).exists()


def load_diagnoser(folder: Path, compute: Compute) -> Diagnoser:
    classifier = create_classifier(read_json(folder / CLASSIFIER_PLAN, ClassifierPlan), pretrained=False)
    return Diagnoser(compute.place(load_weights(folder / CLASSIFIER_WEIGHTS, classifier)).eval(), compute)
