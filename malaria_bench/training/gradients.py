"""From a step's losses to an update of the weights, in mixed precision and across processes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed.algorithms.model_averaging.utils import average_parameters
from torch.nn.parallel import DistributedDataParallel

from malaria_bench.core.ranks import here
from malaria_bench.training.device import Compute
from malaria_bench.training.processes import exchange, group

StepLosses = Callable[[int, np.random.Generator], dict[str, Tensor]]

FIRST_LOSS_SCALE = 1024.0  # torch starts 64 times higher, and skips a short stage's every step on its way down


class _Step(nn.Module):
    """DistributedDataParallel follows a module's `forward`, and methods call their networks in many ways."""

    def __init__(self, network: nn.Module, losses: StepLosses) -> None:
        super().__init__()
        self.network, self.losses = network, losses

    def forward(self, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        return self.losses(step, rng)


class Learner:
    """With several processes, all start from the leader's weights and take the mean of their gradients."""

    def __init__(
        self, compute: Compute, network: nn.Module, losses: StepLosses, optimiser: torch.optim.Optimizer, clip: float
    ) -> None:
        self.compute, self.losses, self.optimiser, self.clip = compute, losses, optimiser, clip or torch.inf
        self.scaler = torch.GradScaler(compute.device.type, FIRST_LOSS_SCALE, enabled=compute.precision == "float16")
        self.statistics: list[Tensor] = []
        if here().size > 1:
            exchange(None)  # DDP's own messages cannot carry an error, so one of ours goes before each
            self.group = group(compute.device.type)
            shared = DistributedDataParallel(
                _Step(network, losses), process_group=self.group, find_unused_parameters=True
            )
            shared.broadcast_buffers = False  # after the first time; the norms' statistics are averaged instead
            self.losses, self.statistics = shared, _learnt_statistics(network)

    def step(self, number: int, rng: np.random.Generator) -> dict[str, Tensor] | None:
        """This process's losses, or None in every process if training has diverged."""
        scaler, optimiser = self.scaler, self.optimiser
        with self.compute.autocast():
            terms = self.losses(number, rng)
        total = torch.stack(list(terms.values())).sum()
        if any(exchange(scaler.is_enabled() and not total.isfinite())):
            return None
        optimiser.zero_grad()
        scaler.scale(total).backward()
        scaler.unscale_(optimiser)
        if nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], self.clip).isfinite():
            optimiser.step()
        elif scaler.get_scale() <= 1:  # above that, float16 has overflowed, and the next step's scale is lower
            return None
        scaler.update()
        if self.statistics:
            average_parameters(iter(self.statistics), self.group)  # type: ignore[arg-type]
        return terms


def _learnt_statistics(network: nn.Module) -> list[Tensor]:
    norms = (module for module in network.modules() if getattr(module, "running_mean", None) is not None)
    return [norm.get_buffer(name) for norm in norms if norm.training for name in ("running_mean", "running_var")]
