"""CodaMal (Dave et al. 2024): two views of a region are embedded alike, and unlike those of any other."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from malaria_bench.models.detector import Detector
from malaria_bench.training.job import Job
from malaria_bench.training.pairs import PairBatch, Pairs, PairWindow
from malaria_bench.training.settings import Positive, Settings, Weight
from malaria_bench.training.supervised import fit_boxes, new_detector

HIDDEN_WIDTH = 256
EMBEDDING_WIDTH = 128


class ContrastiveSettings(Settings, frozen=True, kw_only=True):
    pair_batch: PairBatch
    pair_window: PairWindow
    temperature: Positive
    contrastive_weight: Weight


SETTINGS = ContrastiveSettings
SUPERVISION = ("boxes", "target photos", "pairing")
ADAPTS = True


def contrastive_loss(embeddings: Tensor, temperature: float) -> Tensor:
    """Of (2N, D), N source views and then their partners: each must pick its partner out of all the others."""
    directions = functional.normalize(embeddings, dim=1)
    likeness = (directions @ directions.T / temperature).fill_diagonal_(-torch.inf)
    partners = torch.arange(len(embeddings), device=embeddings.device).roll(len(embeddings) // 2)
    return functional.cross_entropy(likeness, partners)


def train(job: Job) -> Detector:
    settings = cast(ContrastiveSettings, job.settings)
    pairs = Pairs(job, job.pairs, settings.pair_batch, settings.pair_window)
    detector = new_detector(job)
    with torch.no_grad():
        channels = detector.eval().features(torch.zeros(1, 3, 64, 64)).shape[1]
    projection = nn.Sequential(
        nn.Linear(channels, HIDDEN_WIDTH),
        nn.ReLU(),
        nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH),
        nn.ReLU(),
        nn.Linear(HIDDEN_WIDTH, EMBEDDING_WIDTH),
    )

    def on_pairs(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        # A pass for each domain, as the authors have it: batch norm then takes out much of the shift.
        maps = [detector.features(job.compute.images(views)) for views in pairs.batch(rng)]
        pooled = torch.cat(maps).float().mean(dim=(2, 3))
        with torch.autocast(pooled.device.type, enabled=False):  # bfloat16 would tie the cosines
            loss = contrastive_loss(projection(pooled), settings.temperature)
        return {"contrastive": settings.contrastive_weight * loss}

    return fit_boxes(job, "detector", detector, job.labelled, extra=on_pairs, beside=projection)
