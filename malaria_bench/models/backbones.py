"""Feature extractors from timm, with weights from the Hugging Face Hub."""

from collections.abc import Sequence
from itertools import islice, product
from typing import Any, Self

import timm
import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from malaria_bench.core.errors import InputError


class Backbone(nn.Module):
    """A timm network that takes RGB from 0 to 1 and gives one feature map per stride."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, strides: Sequence[int], *, pretrained: bool) -> None:
        super().__init__()
        self.body = _create(name, _levels(name, strides), pretrained)
        self.frozen_norms: list[nn.Module] = []
        self.channels: list[int] = self.body.feature_info.channels()
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(self.body.pretrained_cfg[statistic]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body(torch.addcmul(-self.mean / self.std, images, 1 / self.std))  # in one pass, not two slow ones

    def freeze_stem(self) -> None:
        """Keep the first convolution and its norm: their edge filters suit any photo, and cost the most to train."""
        weighted = (module for module in self.body.modules() if any(True for _ in module.parameters(recurse=False)))
        for module in islice(weighted, 2):
            module.requires_grad_(False)

    def freeze_norms(self) -> None:
        """Keep the pretrained batch norms, as the published detectors do: a few photos give poor statistics."""
        norms = (module for module in self.body.modules() if isinstance(module, nn.BatchNorm2d))
        self.frozen_norms = [norm.requires_grad_(False).eval() for norm in norms]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self.frozen_norms:
            norm.eval()
        return self


def fold_norms(network: nn.Module) -> None:
    """Merge the batch norms of its ResNets into their convolutions. It then predicts faster, and cannot be trained.

    Other families are left alone, since a `bn1` of theirs may come before its `conv1`.
    """
    for backbone in (module for module in network.eval().modules() if isinstance(module, Backbone)):
        blocks = [module for module in backbone.modules() if type(module) in (BasicBlock, Bottleneck)]
        for parent, number in product([backbone.body, *blocks] if blocks else [], "123"):
            convolution, norm = (getattr(parent, name + number, None) for name in ("conv", "bn"))
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, f"conv{number}", fuse_conv_bn_eval(convolution, norm))
                setattr(parent, f"bn{number}", nn.Identity())


def _levels(name: str, strides: Sequence[int]) -> list[int]:
    try:
        with torch.device("meta"):
            outline: Any = timm.create_model(name, features_only=True)
            outline.eval()(torch.empty(1, 3, 64, 96))  # some transformers take one size only
        return [outline.feature_info.reduction().index(stride) for stride in strides]
    except (AssertionError, RuntimeError, ValueError) as error:
        cause = f"is not a timm network for photos of any size with maps at strides {list(strides)} ({error})"
        raise InputError(f"backbone {name!r}", cause, "Name one such as resnet18.tv_in1k.") from error


def _create(name: str, levels: list[int], pretrained: bool) -> Any:
    try:
        return timm.create_model(name, features_only=True, out_indices=levels, pretrained=pretrained)
    except (OSError, RuntimeError) as error:
        fix = "Connect to huggingface.co once, or ask for a random start with --set pretrained=false."
        raise InputError(f"backbone {name!r}", f"its pretrained weights cannot be loaded ({error})", fix) from error
