"""Classifiers that tell the source from the target, behind layers that turn their gradient against the features."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)

LOCAL_STRIDE, GLOBAL_STRIDE = 4, 16  # a ResNet's layer1 and layer3
NARROWER = 4  # a small detector's heads, than the published ones


def scale_gradient(features: Tensor, factor: float) -> Tensor:
    """The same values, whose gradient is multiplied by `factor`. A negative one reverses it."""
    held = features.detach()
    return held + factor * (features - held)


def drawn(layer: Layer, std: float) -> Layer:
    """With normal weights and no offset."""
    nn.init.normal_(layer.weight, std=std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class ImageAndInstanceHeads(nn.Module):
    """Domain Adaptive Faster R-CNN's (Chen et al. 2018). A high logit means the source."""

    def __init__(self, channels: int, vector_width: int, *, full_size: bool) -> None:
        super().__init__()
        narrow, wide = (width if full_size else width // NARROWER for width in (512, 1024))
        self.image = nn.Sequential(
            drawn(nn.Conv2d(channels, narrow, 1), 0.001), nn.ReLU(), drawn(nn.Conv2d(narrow, 1, 1), 0.001)
        )
        self.instance = nn.Sequential(
            *(drawn(nn.Linear(vector_width, wide), 0.01), nn.ReLU(), nn.Dropout(0.5)),
            *(drawn(nn.Linear(wide, wide), 0.01), nn.ReLU(), nn.Dropout(0.5)),
            drawn(nn.Linear(wide, 1), 0.05),
        )

    def forward(self, maps: Sequence[Tensor], vectors: Tensor, factor: float) -> tuple[list[Tensor], Tensor]:
        """(N, positions) logits per level, and one per region. Their gradient reaches the features times `factor`."""
        levels = [self.image(scale_gradient(each, factor)).flatten(1).float() for each in maps]
        return levels, self.instance(scale_gradient(vectors, factor))[:, 0].float()


class _Norm(nn.BatchNorm2d):
    def forward(self, features: Tensor) -> Tensor:
        if features[:, 0].numel() > 1:
            return super().forward(features)
        # One small image shrinks to a single value, which has no spread.
        return functional.batch_norm(features, self.running_mean, self.running_var, self.weight, self.bias)


class StrongWeakHeads(nn.Module):
    """Strong-weak alignment's (Saito et al. 2019). A high logit means the target."""

    def __init__(self, channels: Mapping[int, int], *, full_size: bool) -> None:
        super().__init__()
        last, middle, first = (width if full_size else width // NARROWER for width in (128, 256, 512))
        self.width = 2 * last
        self.local = nn.Sequential()
        for inputs, outputs in ((channels[LOCAL_STRIDE], middle), (middle, last)):
            self.local.extend([drawn(nn.Conv2d(inputs, outputs, 1, bias=False), 0.01), nn.ReLU()])
        self.local_verdict = drawn(nn.Conv2d(last, 1, 1, bias=False), 0.01)
        self.whole = nn.Sequential()
        for inputs, outputs in ((channels[GLOBAL_STRIDE], first), (first, last), (last, last)):
            self.whole.extend(
                [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), _Norm(outputs), nn.ReLU(), nn.Dropout()]
            )
        self.whole_verdict = nn.Linear(last, 2)

    def forward(self, body: Mapping[int, Tensor]) -> tuple[Tensor, Tensor]:
        """A logit per early position, and per image one each for source and target. Both reverse the gradient."""
        local = self.local(scale_gradient(body[LOCAL_STRIDE], -1))
        whole = self._pool_whole(scale_gradient(body[GLOBAL_STRIDE], -1))
        return self.local_verdict(local).float(), self.whole_verdict(whole).float()

    def summary(self, body: Mapping[int, Tensor]) -> Tensor:
        """(N, width) context vectors. They pass no gradient to the backbone."""
        local = self.local(body[LOCAL_STRIDE].detach()).float().mean(dim=(2, 3))
        return torch.cat([local, self._pool_whole(body[GLOBAL_STRIDE].detach())], dim=1)

    def _pool_whole(self, features: Tensor) -> Tensor:
        # On a CPU in bfloat16, a strided convolution of a 1×1 map leaves garbage in its weights' gradient.
        with torch.autocast(features.device.type, enabled=False):
            return self.whole(features.float()).mean(dim=(2, 3))
