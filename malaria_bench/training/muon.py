"""Muon (Jordan et al. 2024) for a network's inner convolutions, and AdamW for the rest.

torch's and timm's always work in bfloat16, which is very slow on a CPU that has to emulate it.
"""

from collections.abc import Sequence

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor, nn

NARROWEST = 64  # output layers, stems and depthwise filters are narrower, and suit AdamW
ROUNDS, POLYNOMIAL = 4, (3.4445, -4.775, 2.0315)
ADAMW_STEP = 0.2  # its typical size per weight, so that one learning rate serves both (Liu et al. 2025)


class Muon(torch.optim.AdamW):
    """Every direction in a convolution's gradient gets about the same step, so rare features are learnt sooner."""

    def __init__(
        self, parameters: Sequence[nn.Parameter], rate: float, momentum: float, decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(parameters, rate, betas=(momentum, 0.999), weight_decay=decay, fused=True)
        self.dtype = dtype
        self._step_supports_amp_scaling = False  # so that a loss scaler itself skips a step that overflowed
        self.inner = [each for each in parameters if each.ndim == 4 and min(len(each), each[0].numel()) >= NARROWEST]
        self.register_step_pre_hook(lambda *_: self._step_inner())

    @torch.no_grad()
    def _step_inner(self) -> None:
        (group,) = self.param_groups
        rate, momentum = group["lr"], group["betas"][0]
        for weight in self.inner:
            if weight.grad is None:
                continue
            if not self.state[weight]:
                self.state[weight] = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(weight)}  # AdamW's names
            average = self.state[weight]["exp_avg"].lerp_(weight.grad, 1 - momentum)
            direction = self._orthogonal(weight.grad.lerp_(average, momentum))
            size = ADAMW_STEP * max(len(weight), weight[0].numel()) ** 0.5
            weight.mul_(1 - rate * group["weight_decay"]).add_(direction, alpha=-rate * size)
            weight.grad = None  # AdamW now passes over it

    def _orthogonal(self, filters: Tensor) -> Tensor:
        channels_last = filters.permute(0, 2, 3, 1)  # as they lie in memory
        matrix = zeropower_via_newtonschulz(channels_last.flatten(1), ROUNDS, [POLYNOMIAL], dtype=self.dtype)
        return matrix.reshape(channels_last.shape).permute(0, 3, 1, 2)
