"""Batches of training tiles. Threads decode the photos of the next steps and, where cores are spare, cut their tiles.

A batch depends on its step and its seed alone. Reading ahead only guesses which batches will be asked for.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from malaria_bench.core.boxes import Flags, stretched
from malaria_bench.core.labels import Objects
from malaria_bench.core.ranks import cores, own_share
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.augment import cut_tile, mirror, random_pose, restain
from malaria_bench.training.examples import Example
from malaria_bench.training.photo_pool import PhotoPool
from malaria_bench.training.read_ahead import Started, decoders
from malaria_bench.training.scale import Scale
from malaria_bench.training.settings import Settings
from malaria_bench.training.tile_places import TiledPhoto, by_weight, class_weights, object_weights
from malaria_bench.training.waiting import waiting
from malaria_bench.training.working_photo import pad, working_pixels, working_shape

Batch = tuple[Pixels, list[Objects]]

OFF_CENTRE = 0.35
STEPS_DECODED_AHEAD, STEPS_CUT_AHEAD = 16, 2
SPARE_PHOTOS = 1 / 8  # decoded ahead, at most, beyond the pool's capacity
BUSY_CORES = 2  # with no more than these, the step uses them all, and a thread that cut tiles would only stall it
STEP_WORD = 2  # where `Stage.seed_step` puts the step, in a generator's seed


class _Order(NamedTuple):
    """All that a batch depends on."""

    step: int
    size: int
    seed: tuple[int, ...]
    branch: tuple[int, ...]

    def rng(self, use: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(*self.branch, use)))

    def later(self, steps: int) -> "_Order":
        seed = (*self.seed[:STEP_WORD], self.seed[STEP_WORD] + steps, *self.seed[STEP_WORD + 1 :])
        return _Order(self.step + steps, self.size, seed, self.branch)


class _Plan(NamedTuple):
    """What is known of each of a batch's tiles before any photo is decoded."""

    photos: list[int]
    on_object: Flags
    on_stain: Flags


class Tiles:
    """Under `whole_view`, a batch holds whole photos instead."""

    def __init__(self, examples: Sequence[Example], scale: Scale, settings: Settings, seed: int) -> None:
        self.scale, self.settings = scale, settings
        self.examples = [examples[index] for index in np.random.default_rng(seed).permutation(len(examples))]
        self.pool = PhotoPool([working_shape(e.width, e.height, scale.zoom(e)) for e in self.examples], settings)
        self.steps_per_epoch, self.reached = self.pool.steps_per_epoch, self.pool.reached
        self.class_weights = class_weights([example.objects for example in examples])
        self.photo_weights = np.array([object_weights(e.objects, self.class_weights).sum() for e in self.examples])
        self.cut_ahead = STEPS_CUT_AHEAD if cores() > BUSY_CORES else 0
        self.plans: dict[_Order, _Plan] = {}
        self.photos: Started[int, TiledPhoto] = Started(decoders(examples))
        self.batches: Started[_Order, Batch] = Started(STEPS_CUT_AHEAD)

    def batch(self, step: int, rng: np.random.Generator, size: int | None = None) -> Batch:
        """Takes the next child of `rng`'s seed, since that of a later step can be known and its state cannot."""
        with waiting():
            seed = cast(np.random.SeedSequence, rng.bit_generator.seed_seq).spawn(1)[0]
            words = tuple(np.ravel(cast(int, seed.entropy)).tolist())
            order = _Order(step, own_share(size or self.settings.batch), words, seed.spawn_key)
            self._read_ahead(order)
            if cut := self.batches.work.pop(order, None):
                return cut.result()
            return self._cut(order, *self._parts(order))

    def _read_ahead(self, now: _Order) -> None:
        kept = self.photos.work.keys() & self.pool.at(now.step).tolist()
        steps = STEPS_DECODED_AHEAD if len(now.seed) > STEP_WORD else 0
        plans: dict[_Order, _Plan] = {}
        wanted: dict[int, None] = {}  # in the order of their use
        for order in [now, *map(now.later, range(1, steps + 1))]:
            plan = self.plans.get(order) or self._plan(order)
            new = dict.fromkeys(index for index in plan.photos if index not in kept)
            if plans and len(kept) + len(new) > self.pool.capacity * (1 + SPARE_PHOTOS):
                break
            plans[order] = plan
            kept.update(new)
            wanted |= new
        self.plans = plans
        self.batches.keep_only(plans.keys())
        self.photos.keep_only(kept)
        for index in wanted:
            self.photos.start(index, self._decode, self.examples[index])
        for order in list(plans)[1 : 1 + self.cut_ahead]:
            self.batches.start(order, self._cut, order, *self._parts(order))

    def _plan(self, order: _Order) -> _Plan:
        settings, pool, rng = self.settings, self.pool.at(order.step), order.rng(0)
        kinds, running = rng.random(order.size), self.photo_weights[pool].cumsum()
        on_object = (kinds < settings.object_share) & (running[-1] > 0)
        if settings.whole_view:
            places = rng.choice(len(pool), order.size, replace=len(pool) < order.size)
        else:
            chances = rng.random(order.size)
            places = np.where(on_object, by_weight(running, chances), (chances * len(pool)).astype(int))
        return _Plan(pool[places].tolist(), on_object, kinds < settings.object_share + settings.stain_share)

    def _parts(self, order: _Order) -> tuple[_Plan, list[Future[TiledPhoto]]]:
        plan = self.plans[order]
        return plan, [self.photos.work[index] for index in plan.photos]

    def _decode(self, example: Example) -> TiledPhoto:
        pixels = working_pixels(example, self.scale, self.settings)
        boxes = stretched(example.objects.boxes, (example.width, example.height), pixels.shape[1::-1])
        return TiledPhoto.of(pixels, replace(example.objects, boxes=boxes), self.class_weights)

    def _cut(self, order: _Order, plan: _Plan, decoding: Sequence[Future[TiledPhoto]]) -> Batch:
        settings, rng, photos = self.settings, order.rng(1), [each.result() for each in decoding]
        if settings.whole_view:
            return self._whole_photos(photos, rng)
        chances = rng.random((order.size, 2))
        offsets = rng.uniform(-OFF_CENTRE, OFF_CENTRE, (order.size, 2)) * settings.tile
        tiles, objects = [], []
        for at, photo in enumerate(photos):
            centre = photo.place(chances[at], on_object=plan.on_object[at], on_stain=plan.on_stain[at]) + offsets[at]
            pose = random_pose(rng, settings.zoom_jitter)
            tile, inside = cut_tile(photo.pixels, photo.objects, centre, pose, settings.tile)
            tiles.append(restain(tile, rng, settings.colour_jitter))
            objects.append(inside)
        return np.stack(tiles), objects

    def _whole_photos(self, photos: Sequence[TiledPhoto], rng: np.random.Generator) -> Batch:
        height, width, _ = np.max([photo.pixels.shape for photo in photos], axis=0).tolist()
        views, objects = [], []
        for photo in photos:
            view, inside = mirror(photo.pixels, photo.objects) if rng.random() < 0.5 else (photo.pixels, photo.objects)
            views.append(pad(restain(view, rng, self.settings.colour_jitter), (width, height)))
            objects.append(inside)
        return np.stack(views), objects
