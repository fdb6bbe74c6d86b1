"""The stage that learns to translate source photos into the target's look, once for every method that needs it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Annotated, Literal, cast

import cv2
import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from malaria_bench.core.files import write_bytes
from malaria_bench.core.ranks import own_share
from malaria_bench.formats.photos import Pixels, encode
from malaria_bench.models.cyclegan import CycleGan, Domain
from malaria_bench.models.translators import NETWORKS, SIDE_MULTIPLE, SMALLEST_SIDE
from malaria_bench.training.device import choose_compute
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.loop import fit
from malaria_bench.training.photo_cache import PhotoCache
from malaria_bench.training.processes import on_leader
from malaria_bench.training.settings import Count, Positive, Settings, Share, Weight
from malaria_bench.training.shared import shared_stage
from malaria_bench.training.weights import load_weights, save_weights
from malaria_bench.training.working_photo import middle, pad, working_pixels, working_shape

GENERATOR_FILE = "generator.safetensors"
PICTURE_FILE = "translations.png"
PICTURED_PHOTOS = 5
PICTURED_SIDE = 256
CROP_TRIES = 8
DARK = 64  # a crop whose mean is below this lies outside the eyepiece


class CycleGanSettings(Settings, frozen=True, kw_only=True):
    cyclegan_size: Literal["small", "full"]
    cyclegan_photos: Count | None = None  # of each domain
    cyclegan_crop: Annotated[int, Meta(ge=SMALLEST_SIDE, le=1024, multiple_of=SIDE_MULTIPLE)]
    cyclegan_batch: Annotated[int, Meta(ge=1, le=4096)]
    cyclegan_epochs: Count
    cyclegan_share: Share  # the most that it may take of `steps` or `max_time`
    cyclegan_learning_rate: Positive
    cyclegan_cycle_weight: Weight
    cyclegan_identity_weight: Weight


class Translator:
    """Decoding threads call it, beside the training step."""

    def __init__(self, job: Job, generator: nn.Module) -> None:
        if job.compute.device.type == "mps":  # which takes work from one thread only
            job = replace(job, compute=choose_compute("cpu"))
        self.job, self.generator = job, job.compute.place(generator).eval()
        self.turn = Lock()  # a whole photo's activations are large

    def fake(self, example: Example) -> Example:
        """The example in the target's look, with its boxes. It is translated when it is read."""
        return replace(example, read=partial(self._read, example))

    def _read(self, example: Example) -> bytes:
        return encode(self.translate(working_pixels(example, self.job.scale, self.job.settings)), ".bmp")

    @torch.no_grad()
    def translate(self, pixels: Pixels) -> Pixels:
        height, width = pixels.shape[:2]
        grown = _mirrored_out(pixels, *(max(SMALLEST_SIDE, side + -side % SIDE_MULTIPLE) for side in (height, width)))
        with self.turn, self.job.compute.autocast():
            fake = self.generator(_signed(self.job, [grown]))[0, :, :height, :width].float()
        return np.ascontiguousarray(((fake + 1) * 127.5).round().clamp(0, 255).byte().permute(1, 2, 0).cpu())


def shapes_translation(setting: str) -> bool:
    return setting.startswith("cyclegan_") or setting == "balance_colour"


def learn_translation(job: Job) -> Translator:
    settings = cast(CycleGanSettings, job.settings)
    folder = shared_stage(job, "cyclegan", _make, shapes_translation)
    generator, _ = NETWORKS[settings.cyclegan_size]
    return Translator(job, load_weights(folder / GENERATOR_FILE, generator()))


def _make(job: Job) -> None:
    settings = cast(CycleGanSettings, job.settings)
    order = np.random.default_rng(job.seed)
    sources, targets = (
        [examples[index] for index in order.permutation(len(examples))[: settings.cyclegan_photos]]
        for examples in (job.labelled, job.target)
    )
    side = _crop_side(job, [*sources, *targets], settings.cyclegan_crop)
    torch.manual_seed(job.seed)
    generator, critic = NETWORKS[settings.cyclegan_size]
    network = CycleGan(
        Domain(generator(), critic(), side),
        Domain(generator(), critic(), side),
        cycle_weight=settings.cyclegan_cycle_weight,
        identity_weight=settings.cyclegan_identity_weight,
    )
    domains = PhotoCache(job, sources, 0.5), PhotoCache(job, targets, 0.5)

    def losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        originals, reals = (
            _signed(job, [_crop(photos, side, rng) for _ in range(own_share(settings.cyclegan_batch))])
            for photos in domains
        )
        return network.losses(originals, reals, rng)

    fitted, _ = fit(own_schedule(job, max(len(sources), len(targets))), "cyclegan", network, losses)
    save_weights(job.run.folder / GENERATOR_FILE, fitted.target.generator)
    _write_picture(job.run.folder / PICTURE_FILE, Translator(job, fitted.target.generator), *domains)


def own_schedule(job: Job, photos: int) -> Job:
    """The authors' optimiser, whatever the detector's is. The stage ends with its epochs or its share of the run."""
    settings = cast(CycleGanSettings, job.settings)
    steps = math.ceil(settings.cyclegan_epochs * (settings.cyclegan_photos or photos) / settings.cyclegan_batch)
    if settings.steps:
        steps = min(steps, max(1, round(settings.cyclegan_share * settings.steps)))
    limit = job.time_limit and job.clock.agreed() + settings.cyclegan_share * job.time_limit
    return replace(job, time_limit=limit).changed(
        steps=steps,
        optimiser="adam",
        learning_rate=settings.cyclegan_learning_rate,
        momentum=0.5,
        weight_decay=0.0,
        schedule="linear-tail",
        warm_up=0.0,
        gradient_clip=0.0,
        average_weights=settings.cyclegan_size == "small",
    )


def _crop_side(job: Job, examples: Sequence[Example], wanted: int) -> int:
    shortest = min(min(working_shape(each.width, each.height, job.scale.zoom(each))) for each in examples)
    return max(SMALLEST_SIDE, min(wanted, shortest - shortest % SIDE_MULTIPLE))


def _crop(photos: PhotoCache, side: int, rng: np.random.Generator) -> Pixels:
    """Of the film if it can be: a generator that learnt to draw the eyepiece's black rim would hide parasites."""
    pixels = photos[int(rng.integers(len(photos)))]
    for top, left in rng.integers(np.maximum(np.subtract(pixels.shape[:2], side), 0) + 1, size=(CROP_TRIES, 2)):
        crop = pixels[top : top + side, left : left + side]
        if crop.mean() >= DARK:
            break
    return _mirrored_out(crop, side, side)[:, :: rng.choice([-1, 1])]


def _mirrored_out(pixels: Pixels, height: int, width: int) -> Pixels:
    grown = cv2.copyMakeBorder(pixels, 0, height - pixels.shape[0], 0, width - pixels.shape[1], cv2.BORDER_REFLECT)
    return np.asarray(grown, np.uint8)


def _signed(job: Job, images: Sequence[Pixels]) -> Tensor:
    return 2 * job.compute.images(np.stack(images)) - 1


@on_leader
def _write_picture(path: Path, translator: Translator, sources: PhotoCache, targets: PhotoCache) -> None:
    """Three rows: source photos, their translations, and unrelated real photos of the target."""
    originals = [sources[index] for index in range(min(PICTURED_PHOTOS, len(sources)))]
    rows = {
        "source": originals,
        "translated": [translator.translate(pixels) for pixels in originals],
        "real target": [targets[index % len(targets)] for index in range(len(originals))],
    }
    strips = []
    for title, photos in rows.items():
        strip = np.hstack([pad(middle(pixels, PICTURED_SIDE), (PICTURED_SIDE, PICTURED_SIDE)) for pixels in photos])
        heading = np.full((28, *strip.shape[1:]), 255, np.uint8)
        cv2.putText(heading, title, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
        strips += [heading, strip]
    write_bytes(path, encode(np.vstack(strips), ".png"))
