"""CycleGAN's generators and critics, as published and cut down for a CPU. Pixels run from −1 to 1."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE_MULTIPLE = 4  # of the images that a generator takes
SMALLEST_SIDE = 32
OCTAVES = 3
VEIL = 0.02
FILM_GREY = 0.4  # a film is mostly pale, and low in contrast


class _Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def _start_as_published(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=0.02)
            layer.bias = nn.Parameter(torch.zeros(layer.out_channels))


class FullGenerator(nn.Sequential):
    def __init__(self) -> None:
        def normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
            return [layer, nn.InstanceNorm2d(layer.out_channels), nn.ReLU(inplace=True)]

        mirrored = partial(nn.Conv2d, padding="same", padding_mode="reflect")
        up = partial(nn.ConvTranspose2d, kernel_size=3, stride=2, padding=1, output_padding=1)
        super().__init__(
            *normed(mirrored(3, 64, 7)),
            *normed(nn.Conv2d(64, 128, 3, 2, 1)),
            *normed(nn.Conv2d(128, 256, 3, 2, 1)),
            *(_Residual(*normed(mirrored(256, 256, 3)), *normed(mirrored(256, 256, 3))[:-1]) for _ in range(9)),
            *normed(up(256, 128)),
            *normed(up(128, 64)),
            mirrored(64, 3, 7),
            nn.Tanh(),
        )
        _start_as_published(self)


class FullCritic(nn.Sequential):
    """Judges each 70×70 patch."""

    def __init__(self) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, 64, 4, 2, 1), nn.LeakyReLU(0.2)]
        for inputs, stride in ((64, 2), (128, 2), (256, 1)):
            layers += [nn.Conv2d(inputs, 2 * inputs, 4, stride, 1), nn.InstanceNorm2d(2 * inputs), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(512, 1, 4, 1, 1))
        _start_as_published(self)


def _blur(images: Tensor, reach: int) -> Tensor:
    """Weights of 1, 2, 1 on the pixels `reach` apart, down and then across."""
    padded = functional.pad(images, (reach,) * 4, mode="replicate")
    down = padded[:, :, : -2 * reach] + padded[:, :, 2 * reach :] + 2 * padded[:, :, reach:-reach]
    return (down[..., : -2 * reach] + down[..., 2 * reach :] + 2 * down[..., reach:-reach]) / 16


def _octaves(images: Tensor) -> list[Tensor]:
    """Detail at each scale, finest first, and then what is left. They add up to the images."""
    blurred = [images]
    for octave in range(OCTAVES):
        blurred.append(_blur(blurred[-1], 2**octave))
    return [sharp - soft for sharp, soft in pairwise(blurred)] + blurred[-1:]


def _noise(images: Tensor) -> Tensor:
    """Seeded by the images, so that a photo has one translation, whenever it is read."""
    seeded = torch.Generator().manual_seed(hash(images.detach().sum().item()))
    return torch.randn(images.movedim(1, -1).shape, generator=seeded).movedim(-1, 1).to(images.device)


class SmallGenerator(nn.Module):
    """Changes what a microscope changes: colour and contrast at each scale of detail, local tone, and grain.

    It starts as the identity, and can neither draw a cell nor move one. It has no norm layer, so a whole photo is
    translated as its crops were.
    """

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.mix = nn.Conv2d(3 * (OCTAVES + 1), 3, 1, bias=False)
        tone = nn.Conv2d(width, 3, 1, bias=False)
        self.tone = nn.Sequential(
            nn.AvgPool2d(SIDE_MULTIPLE),
            nn.Conv2d(3, width, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, width, 1),
            nn.LeakyReLU(0.2),
            tone,
            nn.Upsample(scale_factor=SIDE_MULTIPLE, mode="bilinear"),
        )
        self.grain = nn.Parameter(torch.zeros(()))
        nn.init.zeros_(self.mix.weight)
        nn.init.zeros_(tone.weight)

    def forward(self, images: Tensor) -> Tensor:
        octaves = _octaves(images - FILM_GREY)
        # The factors set how fast each part learns: the mix leads.
        change = self.mix(torch.cat(octaves, dim=1)) + 0.1 * self.tone(4 * octaves[-1])
        return images + change + 0.05 * self.grain * _noise(images)


class SmallCritic(nn.Sequential):
    """Judges each 22×22 patch, with its fine detail magnified: blur is too faint a cue to be learnt soon otherwise."""

    def __init__(self, width: int = 16) -> None:
        super().__init__(
            nn.Conv2d(6, width, 4, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 4, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 2 * width, 4, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 1, 1),
        )

    def forward(self, images: Tensor) -> Tensor:
        # A critic that wins by the sensor's grain alone teaches the generator nothing else.
        veiled = images + VEIL * torch.randn_like(images)
        return super().forward(torch.cat([4 * (veiled - FILM_GREY), 20 * (veiled - _blur(veiled, 2))], dim=1))


NETWORKS: dict[str, tuple[type[nn.Module], type[nn.Module]]] = {
    "small": (SmallGenerator, SmallCritic),
    "full": (FullGenerator, FullCritic),
}
