"""How large parasites are in each camera's photos, and so how much to resize them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, TypeVar

import msgspec
import numpy as np

from malaria_bench.core.boxes import sides
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Classes
from malaria_bench.formats.photos import MAX_PIXELS
from malaria_bench.training.examples import Example
from malaria_bench.training.settings import Settings

# Photos whose short sides are within this ratio count as one camera's.
SAME_CAMERA = 1.3
# A camera with fewer boxes than this, in a dataset that has more, borrows its neighbour's measure.
ENOUGH_BOXES = 5

T = TypeVar("T")
_Size = Annotated[float, msgspec.Meta(gt=1e-6, lt=1e9)]
Guess = Callable[[Sequence[Example]], float]  # a parasite's side in one camera's photos


class Camera(msgspec.Struct, frozen=True):
    """Photos of about one size in one dataset. Datasets mix phones, with parasites three times as wide in some."""

    dataset: str
    short_side: Annotated[int, msgspec.Meta(gt=0, lt=10**9)]
    object_size: _Size

    def distance(self, short_side: int) -> float:
        return abs(math.log(short_side / self.short_side))

    def took(self, short_side: int) -> bool:
        return self.distance(short_side) <= math.log(SAME_CAMERA)


class Scale(msgspec.Struct, frozen=True):
    working_size: _Size  # a typical parasite's side as the network sees it
    cameras: Annotated[tuple[Camera, ...], msgspec.Meta(min_length=1)]
    whole_view: tuple[int, int] | None = None  # the long and short side that every photo is fitted into instead

    def nearest(self, dataset: str, short_side: int) -> Camera:
        own = [camera for camera in self.cameras if camera.dataset == dataset]
        return min(own, key=lambda camera: camera.distance(short_side))

    def knows(self, photo: Example) -> bool:
        short_side = min(photo.width, photo.height)
        return any(camera.dataset == photo.dataset and camera.took(short_side) for camera in self.cameras)

    def zoom(self, example: Example) -> float:
        if self.whole_view:
            return fitting_zoom(example.width, example.height, self.whole_view)
        return self.working_size / self.nearest(example.dataset, min(example.width, example.height)).object_size


def fitting_zoom(width: int, height: int, view: tuple[int, int]) -> float:
    return min(max(view) / max(width, height), min(view) / min(width, height))


def spread_over(items: Sequence[T], count: int) -> list[T]:
    """Up to that many, evenly spaced."""
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def group_by_camera(short_sides: Sequence[int]) -> list[list[int]]:
    """Positions in `short_sides`, grouped by similar size."""
    groups: list[list[int]] = []
    for position in sorted(range(len(short_sides)), key=short_sides.__getitem__):
        if not groups or short_sides[position] > SAME_CAMERA * short_sides[groups[-1][0]]:
            groups.append([])
        groups[-1].append(position)
    return groups


def measure_scale(
    examples: Sequence[Example],
    classes: Classes,
    nominal_sizes: Mapping[str, float | None],
    settings: Settings,
    guess: Guess,
) -> Scale:
    """Take the scale from the examples' parasites. Where they hold none, from a dataset's nominal size or a guess."""
    cameras: list[Camera] = []
    for dataset in dict.fromkeys(example.dataset for example in examples):
        own = [example for example in examples if example.dataset == dataset]
        cameras += _cameras(dataset, own, classes, nominal_sizes[dataset], guess)
    if view := settings.whole_view:
        fitted = [_fitted_size(camera, examples, view) for camera in cameras]
        return Scale(float(np.median(fitted)), tuple(cameras), view)
    return scale_for(cameras, examples, settings)


def scale_for(cameras: Sequence[Camera], examples: Iterable[Example], settings: Settings) -> Scale:
    """The working size follows the camera with the smallest parasites."""
    smallest = min(camera.object_size for camera in cameras)
    # Half way, since a parasite that fills more pixels also shows more detail that is worth keeping.
    shrunk = min(smallest, math.sqrt(smallest * settings.shrink_towards))
    scale = Scale(float(np.clip(shrunk, settings.min_working_size, settings.max_working_size)), tuple(cameras))
    for example in examples:
        if example.width * example.height * scale.zoom(example) ** 2 > MAX_PIXELS:
            cause = f"its parasites' boxes are only {smallest:.1f} px wide, too small to learn from in photos so large"
            raise InputError(example.dataset, cause, "If they are points, give each a box of a parasite's size.")
    return scale


def _fitted_size(camera: Camera, examples: Sequence[Example], view: tuple[int, int]) -> float:
    own = (each for each in examples if each.dataset == camera.dataset)
    typical = min(own, key=lambda each: camera.distance(min(each.width, each.height)))
    return camera.object_size * fitting_zoom(typical.width, typical.height, view)


def _cameras(
    dataset: str, examples: list[Example], classes: Classes, nominal: float | None, guess: Guess
) -> list[Camera]:
    short_sides = [min(example.width, example.height) for example in examples]
    groups = group_by_camera(short_sides)
    seen = [_parasite_sides((examples[position] for position in group), classes) for group in groups]
    enough = min(ENOUGH_BOXES, max(map(len, seen), default=0))
    return [
        Camera(
            dataset,
            short_sides[group[len(group) // 2]],
            float(np.median(sizes)) if len(sizes) else nominal or guess([examples[position] for position in group]),
        )
        for group, sizes in zip(groups, seen, strict=True)
        if len(sizes) >= enough
    ]


def _parasite_sides(examples: Iterable[Example], classes: Classes) -> np.ndarray:
    every = (example.objects for example in examples)
    return np.concatenate(
        [sides(objects.boxes[~objects.crowd & np.isin(objects.categories, classes.parasites)]) for objects in every]
    )
