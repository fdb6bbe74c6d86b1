"""Strong-weak alignment (Saito et al. 2019): early features everywhere, late ones only where the domain is unclear."""

from typing import cast

from torch import Tensor, nn

from malaria_bench.methods._alignment import AlignmentSettings, fit_aligned, new_faster_rcnn
from malaria_bench.models.detector import Detector
from malaria_bench.models.faster_rcnn import Look
from malaria_bench.training.job import Job
from malaria_bench.training.settings import Weight


class StrongWeakSettings(AlignmentSettings, frozen=True, kw_only=True):
    focal_gamma: Weight


SETTINGS = StrongWeakSettings
SUPERVISION = ("boxes", "target photos")
ADAPTS = True
DETECTOR = "faster-rcnn"


def local_loss(source: Tensor, target: Tensor) -> Tensor:
    """Least squares on a logit per position: the source is 0 and the target 1."""
    return (source.sigmoid().square().mean() + (1 - target.sigmoid()).square().mean()) / 2


def global_loss(source: Tensor, target: Tensor, gamma: float) -> Tensor:
    """The focal loss of (N, 2) logits, the first for the source."""

    def focal(logits: Tensor, domain: int) -> Tensor:
        logs = logits.log_softmax(dim=1)
        return -((gamma * logs[:, 1 - domain]).exp() * logs[:, domain]).mean()

    return (focal(source, 0) + focal(target, 1)) / 2


def train(job: Job) -> Detector:
    settings, detector = cast(StrongWeakSettings, job.settings), new_faster_rcnn(job)
    heads = detector.context or detector.new_strong_weak_heads()

    def alignment(source: Look, target: Look) -> dict[str, Tensor]:
        (early_source, late_source), (early_target, late_target) = heads(source.body), heads(target.body)
        return {
            "local": local_loss(early_source, early_target),
            "global": global_loss(late_source, late_target, settings.focal_gamma),
        }

    return fit_aligned(job, detector, nn.Identity() if detector.context else heads, alignment)
