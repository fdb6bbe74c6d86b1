"""Samples as bags to train on: of tiles for the paper's classifier, and of stored features for ours."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from malaria_bench.core.labels import Objects
from malaria_bench.core.ranks import own_share
from malaria_bench.formats.photos import Pixels
from malaria_bench.methods.milca.settings import MilcaSettings
from malaria_bench.models.bag_classifiers import BagClassifier, SpotClassifier, TileClassifier, top_mean
from malaria_bench.training.augment import cut_tile
from malaria_bench.training.device import Network
from malaria_bench.training.diagnosis import Diagnoser
from malaria_bench.training.examples import Example, Sample
from malaria_bench.training.job import Job
from malaria_bench.training.loop import fit
from malaria_bench.training.photo_cache import PhotoCache
from malaria_bench.training.processes import shared_out
from malaria_bench.training.read_ahead import decoders, in_order
from malaria_bench.training.stages import Span, in_time
from malaria_bench.training.waiting import waiting
from malaria_bench.training.working_photo import working_pixels

BagLogit = Callable[[int, np.random.Generator], Tensor]  # of a sample


def in_turn(samples: Sequence[Sample]) -> list[tuple[int, Example]]:
    """Every sample's first photo, then every second one, so that a pass cut short has seen all samples alike."""
    order = np.random.default_rng(0).permutation(len(samples)).tolist()
    columns = ([(index, photo) for photo in samples[index].photos] for index in order)
    return [each for each in chain.from_iterable(zip_longest(*columns)) if each]


class Bags(ABC):
    samples: list[Sample]

    def __init__(self, job: Job, settings: MilcaSettings) -> None:
        self.settings, self.progress = settings, 0.0
        self.job = job.changed(
            optimiser=settings.bag_optimiser,
            learning_rate=settings.bag_learning_rate,
            weight_decay=settings.bag_weight_decay,
        )

    @abstractmethod
    def train(self, name: str, chosen: Sequence[int], span: Span) -> BagClassifier:
        """A new classifier, trained on those of `samples`."""

    @abstractmethod
    def score(self, classifier: BagClassifier, index: int) -> float: ...

    def _fit(
        self, name: str, network: Network, logit: BagLogit, chosen: Sequence[int], span: Span, fewest: int = 1
    ) -> Network:
        settings = self.settings
        steps = max(fewest, math.ceil(settings.bag_epochs * len(chosen) / settings.bag_batch))
        steps = min(steps, settings.steps or steps)

        def losses(_: int, rng: np.random.Generator) -> dict[str, Tensor]:
            batch = rng.choice(chosen, own_share(min(settings.bag_batch, len(chosen))), replace=False).tolist()
            logits = torch.stack([logit(index, rng) for index in batch])
            labels = logits.new_tensor([self.samples[index].label for index in batch])
            return {"diagnosis": functional.binary_cross_entropy_with_logits(logits, labels)}

        return fit(self.job, name, network, losses, span=span, steps=steps, before_step=self._keep_progress)[0]

    def _keep_progress(self, progress: float) -> None:
        self.progress = progress


class TileBags(Bags):
    """A bag is one random tile from each of up to `bag_size` of the sample's photos."""

    def __init__(self, job: Job, settings: MilcaSettings, samples: list[Sample], untrained: TileClassifier) -> None:
        super().__init__(job, settings)
        self.samples, self.untrained = samples, untrained
        self.photos = PhotoCache(job, [photo for sample in samples for photo in sample.photos], 1.0)
        self.starts = np.cumsum([0, *(len(sample.photos) for sample in samples)]).tolist()

    def train(self, name: str, chosen: Sequence[int], span: Span) -> BagClassifier:
        classifier = copy.deepcopy(self.untrained)

        def logit(index: int, rng: np.random.Generator) -> Tensor:
            photos = rng.permutation(self._photos_of(index))[: self.settings.bag_size].tolist()
            with waiting():
                tiles = np.stack([self._tile(pixels, rng) for pixels in self.photos.each(photos)])
            return classifier(self.job.compute.images(tiles))

        return self._fit(name, classifier, logit, chosen, span)

    def score(self, classifier: BagClassifier, index: int) -> float:
        return Diagnoser(classifier, self.job.compute).score(self.photos.each(self._photos_of(index)))

    def _photos_of(self, index: int) -> range:
        return range(self.starts[index], self.starts[index + 1])

    def _tile(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        side = self.settings.bag_tile
        corner = rng.integers(np.maximum(np.array(pixels.shape[1::-1]) - side, 0) + 1)
        return cut_tile(pixels, Objects(), corner + side / 2, np.eye(2), side)[0]


class SpotBags(Bags):
    """The backbone reads each photo once. A bag is the positions kept: mostly the least usual ones, and a few others.

    A hard maximum passes its gradient to one position, seldom a parasite's at first, and often never starts to learn.
    So the mean is taken over many positions at first, and narrows to `bag_top_k`.
    """

    MOST_POSITIONS = 160  # of a photo
    AT_RANDOM = 0.2
    FIRST_TOP_K = 100
    NARROWED_AT = 0.7
    DROPOUT = 0.2
    FEWEST_STEPS = 400

    def __init__(
        self, job: Job, settings: MilcaSettings, samples: list[Sample], untrained: SpotClassifier, until: float
    ) -> None:
        super().__init__(job, settings)
        self.untrained = job.compute.place(untrained).eval()
        photos = in_turn(samples)
        affordable = settings.photo_memory_mb * 2**20 // (len(photos) * 2 * len(untrained.spread))
        count, rng = int(np.clip(affordable, 8, self.MOST_POSITIONS)), np.random.default_rng(job.seed)

        def read_each(own: Sequence[Example]) -> list[Tensor]:
            decoded = in_order(lambda photo: working_pixels(photo, job.scale, settings), own, decoders(own))
            return [self._positions(next(decoded), count, rng) for _ in in_time(job, until, own, "Reading photos")]

        kept: dict[int, list[Tensor]] = {}
        for (index, _), positions in zip(photos, shared_out([photo for _, photo in photos], read_each), strict=False):
            kept.setdefault(index, []).append(positions)
        self.samples = [samples[index] for index in kept]
        self.bags = [torch.cat(kept.pop(index)).to(job.compute.device) for index in list(kept)]
        untrained.spread = torch.cat([bag[:: 1 + len(bag) // 64] for bag in self.bags]).float().std(dim=0) + 0.05
        for bag in self.bags:
            bag /= untrained.spread

    @torch.no_grad()
    def _positions(self, pixels: Pixels, count: int, rng: np.random.Generator) -> Tensor:
        compute = self.job.compute
        with compute.autocast():
            image = compute.images(pixels[None])
            every = self.untrained.positions(image).flatten(0, 1)
        others = round(count * self.AT_RANDOM)
        unusual = every.float().norm(dim=1).topk(min(count - others, len(every))).indices
        return torch.cat([every[unusual], every[rng.integers(len(every), size=others).tolist()]]).bfloat16().cpu()

    def train(self, name: str, chosen: Sequence[int], span: Span) -> BagClassifier:
        torch.manual_seed(self.job.seed)
        head = self.untrained.new_head()

        def logit(index: int, _: np.random.Generator) -> Tensor:
            narrowed = (self.settings.bag_top_k / self.FIRST_TOP_K) ** min(1.0, self.progress / self.NARROWED_AT)
            return self._logit(head, index, round(self.FIRST_TOP_K * narrowed))

        trained = self._fit(name, head, logit, chosen, span, self.FEWEST_STEPS)
        classifier = copy.deepcopy(self.untrained)
        classifier.head = trained
        return classifier

    @torch.no_grad()
    def score(self, classifier: BagClassifier, index: int) -> float:
        return self._logit(cast(SpotClassifier, classifier).head, index, self.settings.bag_top_k).sigmoid().item()

    def _logit(self, head: nn.Module, index: int, k: int) -> Tensor:
        bag = self.bags[index]
        kept = functional.dropout(torch.ones_like(bag[0]), self.DROPOUT, head.training)
        positions = bag * kept
        return top_mean(head(positions if torch.is_autocast_enabled(bag.device.type) else positions.float())[:, 0], k)
