"""The optimiser, and its rate along the way."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from malaria_bench.training.settings import Settings

FIRST_RATE = 0.05  # of the full rate, where a warm-up starts


def create_optimiser(parameters: Sequence[nn.Parameter], settings: Settings) -> torch.optim.Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimiser == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=settings.momentum, weight_decay=decay)
    kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
    return kind(parameters, rate, betas=(settings.momentum, 0.999), weight_decay=decay, fused=True)


def rate_factor(progress: float, settings: Settings) -> float:
    """The share of `learning_rate` at that share of a stage."""
    epoch = progress * (settings.epochs or 0)
    factor = {
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "drops": 0.1 ** sum(epoch >= drop for drop in settings.drop_after_epochs),
        "constant": 1.0,
        "linear-tail": min(1.0, 2 * (1 - progress)),
    }[settings.schedule]
    return factor * (min(1.0, FIRST_RATE + progress / settings.warm_up) if settings.warm_up else 1.0)
