"""A feature pyramid (Lin et al. 2017) on any timm backbone."""

from collections.abc import Sequence

from torch import Tensor, nn
from torchvision.ops.feature_pyramid_network import ExtraFPNBlock, FeaturePyramidNetwork

from malaria_bench.models.backbones import Backbone


class Pyramid(nn.Module):
    """Takes RGB from 0 to 1. Gives a map of `width` channels per stride, finest first, named "p3" for stride 8.

    `extra` adds coarser maps after those. `taps` are further strides at which `body_maps` gives the backbone's own.
    """

    def __init__(
        self,
        backbone: str,
        strides: Sequence[int],
        width: int,
        *,
        pretrained: bool,
        frozen_norms: bool = False,
        extra: ExtraFPNBlock | None = None,
        taps: Sequence[int] = (),
        norm: type[nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.strides, self.out_channels = list(strides), width
        body_strides = sorted({*strides, *taps})
        self.body = Backbone(backbone, body_strides, pretrained=pretrained)
        if pretrained:
            self.body.freeze_stem()
            if frozen_norms:
                self.body.freeze_norms()
        self.body_channels = dict(zip(body_strides, self.body.channels, strict=True))
        self.fpn = FeaturePyramidNetwork([self.body_channels[stride] for stride in strides], width, extra, norm)

    def body_maps(self, images: Tensor) -> dict[int, Tensor]:
        """The backbone's maps by stride. A ResNet's `layer1` is at 4, and its `layer3` at 16."""
        return dict(zip(self.body_channels, self.body(images), strict=True))

    def merge(self, body_maps: dict[int, Tensor]) -> dict[str, Tensor]:
        return self.fpn({f"p{stride.bit_length() - 1}": body_maps[stride] for stride in self.strides})

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.merge(self.body_maps(images))
