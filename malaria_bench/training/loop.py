"""The one training loop. A method supplies only the losses of a step."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from malaria_bench.core.errors import InputError
from malaria_bench.core.progress import note, progress_bar
from malaria_bench.training.device import Network
from malaria_bench.training.job import Job
from malaria_bench.training.schedule import create_optimiser, rate_factor
from malaria_bench.training.stages import WHOLE_RUN, Span, Stage, planned_steps
from malaria_bench.training.waiting import WaitingShare

StepLosses = Callable[[int, np.random.Generator], dict[str, Tensor]]

AVERAGED_SHARE = 0.1
AVERAGE_EVERY = 4
LOG_EVERY = 50


def fit(
    job: Job,
    name: str,
    network: Network,
    losses: StepLosses,
    *,
    span: Span = WHOLE_RUN,
    steps_per_epoch: float = 1,
    steps: int | None = None,
    part: Sequence[nn.Module] | None = None,
    before_step: Callable[[float], None] = lambda _: None,
) -> tuple[Network, int]:
    """Train `network` as the stage `name`, and return the running average of its weights and the steps taken.

    The stage takes its own `steps` or `span` of the run's, and ends at the latest where `span` does in its time. With
    `part`, only those modules learn. `before_step` is told the stage's progress. Each step's randomness comes from the
    seed and the step's number alone, so a resumed run goes on exactly as an unbroken one would.
    """
    settings = job.settings
    average = copy.deepcopy(job.compute.place(network)).eval()
    trainable = _set_learning(network, part)
    optimiser = create_optimiser(trainable, settings)
    parts: dict[str, nn.Module | torch.optim.Optimizer] = {"network": network, "average": average}
    planned = steps or planned_steps(job, span, steps_per_epoch)
    stage = Stage(job, name, parts | {"optimiser": optimiser}, planned, span[1])
    if stage.step:
        note(f"Resuming {name} at step {stage.step}.")
    recent: dict[str, list[Tensor]] = defaultdict(list)
    waiting = WaitingShare()
    with progress_bar() as bar:
        task = bar.add_task(f"Training {name}", total=1)
        while (progress := stage.progress()) < 1:
            rate = optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_factor(progress, settings)
            before_step(progress)
            rng = stage.seed_step()
            with job.compute.autocast():
                terms = losses(stage.step, rng)
            optimiser.zero_grad()
            torch.stack(list(terms.values())).sum().backward()
            if not nn.utils.clip_grad_norm_(trainable, settings.gradient_clip or torch.inf).isfinite():
                cause = f"the loss stopped being finite at step {stage.step}"
                raise InputError(job.run.folder, cause, "Train again with a lower learning_rate, into a new --out.")
            optimiser.step()
            if settings.average_weights and stage.step % AVERAGE_EVERY == 0:
                blend(average, network, min(1.0, AVERAGE_EVERY / (1 + AVERAGED_SHARE * stage.step)))
            stage.finish_step()
            for term, value in terms.items():
                recent[term].append(value.detach())
            if stage.step % LOG_EVERY == 0 or stage.progress() >= 1:
                means = {term: round(torch.stack(recent.pop(term)).mean().item(), 4) for term in list(recent)}
                job.log(stage=name, step=stage.step, learning_rate=rate, losses=means, waiting=waiting.lap())
            bar.update(task, completed=progress)
        bar.update(task, completed=1)
    stage.save()
    if not settings.average_weights:
        blend(average, network, 1.0)
    return average, stage.step


def _set_learning(network: nn.Module, part: Sequence[nn.Module] | None) -> list[nn.Parameter]:
    """Outside `part`, the norm layers' statistics stay as they are too."""
    network.train()
    if part is not None:
        inside = {module for each in part for module in each.modules()}
        for module in network.modules():
            if module not in inside:
                module.training = not hasattr(module, "running_mean")
                for parameter in module.parameters(recurse=False):
                    parameter.requires_grad = False
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


@torch.no_grad()
def blend(average: nn.Module, network: nn.Module, weight: float) -> None:
    """Move `average` that share of the way to `network`."""
    for old, new in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if old.is_floating_point():
            old.lerp_(new, weight)
