"""The one training loop. A method supplies only the losses of a step."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from malaria_bench.core.errors import InputError
from malaria_bench.core.progress import note, progress_bar
from malaria_bench.training.device import Network
from malaria_bench.training.job import Job
from malaria_bench.training.stages import Stage

StepLosses = Callable[[int, np.random.Generator], dict[str, Tensor]]

WARM_UP = 0.04
MAX_GRADIENT_NORM = 5.0
AVERAGED_SHARE = 0.1
AVERAGE_EVERY = 4
LOG_EVERY = 50


def rate_factor(progress: float) -> float:
    """A linear warm-up, then half a cosine."""
    return min(1.0, 0.05 + progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


def fit(job: Job, name: str, network: Network, losses: StepLosses, *, until: float = 1.0) -> tuple[Network, int]:
    """Train `network` as the stage `name`, and return the running average of its weights and the steps taken.

    Under a time limit the stage ends when the share `until` of it is used. Each step's randomness comes from the
    seed and the step's number alone, so a resumed run goes on exactly as an unbroken one would.
    """
    settings = job.settings
    average = copy.deepcopy(job.compute.place(network)).eval()
    trainable = [parameter for parameter in network.train().parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trainable, weight_decay=settings.weight_decay, fused=True)
    stage = Stage(job, name, {"network": network, "average": average, "optimiser": optimiser}, until)
    if stage.step:
        note(f"Resuming {name} at step {stage.step}.")
    recent: dict[str, list[Tensor]] = defaultdict(list)
    with progress_bar() as bar:
        task = bar.add_task(f"Training {name}", total=1)
        while (progress := stage.progress()) < 1:
            rate = optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_factor(progress)
            rng = stage.seed_step()
            with job.compute.autocast():
                terms = losses(stage.step, rng)
            optimiser.zero_grad()
            torch.stack(list(terms.values())).sum().backward()
            if not nn.utils.clip_grad_norm_(trainable, MAX_GRADIENT_NORM).isfinite():
                cause = f"the loss stopped being finite at step {stage.step}"
                raise InputError(job.run.folder, cause, "Train again with a lower learning_rate, into a new --out.")
            optimiser.step()
            if stage.step % AVERAGE_EVERY == 0:
                _blend(average, network, min(1.0, AVERAGE_EVERY / (1 + AVERAGED_SHARE * stage.step)))
            stage.finish_step()
            for term, value in terms.items():
                recent[term].append(value.detach())
            if stage.step % LOG_EVERY == 0 or stage.progress() >= 1:
                means = {term: round(torch.stack(recent.pop(term)).mean().item(), 4) for term in list(recent)}
                job.log(stage=name, step=stage.step, learning_rate=rate, losses=means)
            bar.update(task, completed=progress)
        bar.update(task, completed=1)
    stage.save()
    return average, stage.step


@torch.no_grad()
def _blend(average: nn.Module, network: nn.Module, weight: float) -> None:
    for old, new in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if old.is_floating_point():
            old.lerp_(new, weight)
