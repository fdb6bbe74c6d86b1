"""Fourier domain adaptation (Yang and Soatto 2020): source tiles take a target tile's lowest amplitudes."""

from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor
from torch.nn import functional

from malaria_bench.methods._mixed import Domain
from malaria_bench.models.detector import Detector
from malaria_bench.training.job import Job
from malaria_bench.training.loop import fit
from malaria_bench.training.settings import Settings
from malaria_bench.training.supervised import new_detector


class FourierSettings(Settings, frozen=True, kw_only=True):
    band: Annotated[float, Meta(ge=0, le=0.5)]  # the paper's β: the highest frequency swapped, in cycles per pixel


SETTINGS = FourierSettings
SUPERVISION = ("boxes", "target photos")
ADAPTS = True


def swap_amplitudes(images: Tensor, styles: Tensor, band: float) -> Tensor:
    """Each image keeps its phases, and takes its style's amplitudes in a square around zero frequency."""
    height, width = images.shape[2:]
    if styles.shape != images.shape:
        styles = functional.interpolate(styles, (height, width), mode="bilinear", antialias=True).float()
    reach = int(band * min(height, width))
    rows = torch.fft.fftfreq(height, 1 / height, device=images.device).round().abs() <= reach
    low = np.s_[:, :, rows, : reach + 1]
    spectrum = torch.fft.rfft2(images)
    spectrum[low] = torch.polar(torch.fft.rfft2(styles)[low].abs(), spectrum[low].angle())
    return torch.clamp(torch.fft.irfft2(spectrum, (height, width)), 0, 1, out=torch.empty_like(images))


def train(job: Job) -> Detector:
    settings = job.settings
    assert isinstance(settings, FourierSettings)
    detector = new_detector(job)
    source, target = Domain(job, job.labelled), Domain(job, job.target)

    def losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        images, objects = source.batch(settings.batch, step, rng)
        styles, _ = target.batch(settings.batch, step, rng)
        return detector.losses(swap_amplitudes(images, styles, settings.band), objects)

    return fit(job, "detector", detector, losses, steps_per_epoch=source.tiles.steps_per_epoch)[0]
