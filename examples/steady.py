"""A method plug-in: besides learning boxes, a detector keeps its features steady when the stain deepens.

malaria-bench train examples/steady.toml --plugin examples/steady.py --data iml --budget 25 --out runs/steady
"""

import numpy as np
from torch import Tensor
from torch.nn import functional

from malaria_bench.training.kit import Detector, Job, Settings, Tiles, fit_boxes, new_detector


class SteadySettings(Settings, frozen=True, kw_only=True):
    steadiness: float  # the weight of the extra loss


SETTINGS = SteadySettings
SUPERVISION = ("boxes", "unlabelled photos")


def train(job: Job) -> Detector:
    settings = job.settings
    assert isinstance(settings, SteadySettings)
    detector = new_detector(job)
    tiles = Tiles(job.labelled + job.unlabelled, job.scale, settings, job.seed)

    def unsteadiness(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        images = job.compute.images(tiles.batch(step, rng)[0])
        plain, deeper = detector.features(images), detector.features(images ** rng.uniform(1, 2))
        return {"unsteadiness": settings.steadiness * (1 - functional.cosine_similarity(plain, deeper).mean())}

    return fit_boxes(job, "detector", detector, job.labelled, extra=unsteadiness)
