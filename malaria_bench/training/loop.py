"""The one training loop. A method supplies only the losses of a step."""

import copy
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from malaria_bench.core.errors import InputError
from malaria_bench.core.progress import note, progress_bar
from malaria_bench.training.device import Network
from malaria_bench.training.gradients import Learner, StepLosses
from malaria_bench.training.job import Job
from malaria_bench.training.processes import exchange
from malaria_bench.training.schedule import create_optimiser, rate_factor
from malaria_bench.training.stages import WHOLE_RUN, Part, Span, Stage, planned_steps
from malaria_bench.training.waiting import WaitingShare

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
    optimiser = create_optimiser(_set_learning(network, part), settings)
    learner = Learner(job.compute, network, losses, optimiser, settings.gradient_clip)
    average.load_state_dict(network.state_dict())  # which is now the leader's
    parts: dict[str, Part] = {"network": network, "average": average, "optimiser": optimiser}
    if learner.scaler.is_enabled():
        parts["scaler"] = learner.scaler
    stage = Stage(job, name, parts, steps or planned_steps(job, span, steps_per_epoch), span[1])
    if stage.step:
        note(f"Resuming {name} at step {stage.step}.")
    recent: dict[str, list[Tensor]] = defaultdict(list)
    waiting = WaitingShare()
    with progress_bar() as bar:
        task = bar.add_task(f"Training {name}", total=1)
        while (progress := stage.progress()) < 1:
            rate = optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_factor(progress, settings)
            before_step(progress)
            if (terms := learner.step(stage.step, stage.seed_step())) is None:
                cause = f"the loss stopped being finite at step {stage.step}"
                raise InputError(job.run.folder, cause, "Train again with a lower learning_rate, into a new --out.")
            if settings.average_weights and stage.step % AVERAGE_EVERY == 0:
                blend(average, network, _pull(AVERAGE_EVERY, stage.step))
            stage.finish_step()
            for term, value in terms.items():
                recent[term].append(value.detach())
            if stage.step % LOG_EVERY == 0 or stage.progress() >= 1:
                job.log(
                    stage=name, step=stage.step, learning_rate=rate, losses=_take_means(recent), waiting=waiting.lap()
                )
            bar.update(task, completed=progress)
        bar.update(task, completed=1)
    del parts["optimiser"]  # half of the checkpoint, and of no use to a finished stage
    stage.save()
    unaveraged = (stage.step - 1) % AVERAGE_EVERY
    blend(average, network, _pull(unaveraged, stage.step) if settings.average_weights else 1.0)
    return average, stage.step


def _pull(steps: int, taken: int) -> float:
    """How far the average moves for the last few of the steps taken."""
    return min(1.0, steps / (1 + AVERAGED_SHARE * taken))


def _take_means(recent: dict[str, list[Tensor]]) -> dict[str, float]:
    """Over the steps since the last time, and over the processes."""
    every = exchange({term: torch.stack(recent.pop(term)).mean().item() for term in list(recent)})
    return {term: round(statistics.fmean(own[term] for own in every if term in own), 4) for term in every[0]}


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
