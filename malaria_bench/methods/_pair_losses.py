"""M5's two losses between a translated source view and the real target view of its region (Sultani et al. 2022)."""

from collections.abc import Sequence
from typing import Literal, cast

import torch
from torch import Tensor

from malaria_bench.methods._translation import PairedTranslationSettings, train_on_fakes
from malaria_bench.models.detector import Detector
from malaria_bench.models.faster_rcnn import FasterRCNN
from malaria_bench.training.job import Job
from malaria_bench.training.settings import Weight


class PairLossSettings(PairedTranslationSettings, frozen=True, kw_only=True):
    pair_weight: Weight
    ranking_margin: Weight = 0.0
    triplet_margin: Weight = 1.0


def ranking_loss(fakes: Tensor, reals: Tensor, margin: float) -> Tensor:
    """Of (N, anchors) objectness: a real view must seem to hold as much as its fake, whose boxes are known."""
    return (fakes.mean(dim=1) - reals.mean(dim=1) - margin).relu().mean()


def triplet_loss(fakes: Tensor, reals: Tensor, margin: float) -> Tensor:
    """Of (N, D) features: a fake must be nearer to its own real view than to the one in the row before."""
    own, other = ((fakes - views).square().sum(dim=1) for views in (reals, reals.roll(1, dims=0)))
    return (own - other + margin).relu().mean()


def train_on_pairs(job: Job, names: Sequence[Literal["ranking", "triplet"]]) -> Detector:
    settings = cast(PairLossSettings, job.settings)

    def losses(detector: Detector, fakes: Tensor, reals: Tensor) -> dict[str, Tensor]:
        # As in prediction: a few unaugmented views must not shift the batch norms' statistics.
        look = cast(FasterRCNN, detector).eval().look(torch.cat([fakes, reals]))
        detector.train()
        pooled = torch.stack([each.float().mean(dim=(2, 3)) for each in look.maps.values()]).mean(dim=0)
        scores, pairs = look.scan.objectness, len(fakes)
        both = {
            "ranking": ranking_loss(scores[:pairs], scores[pairs:], settings.ranking_margin),
            "triplet": triplet_loss(pooled[:pairs], pooled[pairs:], settings.triplet_margin),
        }
        return {name: settings.pair_weight * both[name] for name in names}

    return train_on_fakes(job, losses)
