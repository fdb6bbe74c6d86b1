"""How large the parasites are in photos whose boxes we may not look at."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from malaria_bench.core.boxes import Floats, sides
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Classes
from malaria_bench.core.progress import note, track
from malaria_bench.formats.photos import MAX_PIXELS, Pixels, resize
from malaria_bench.training.finder import Boxes, Finder
from malaria_bench.training.processes import on_leader, shared_out
from malaria_bench.training.read_ahead import decoders, in_order
from malaria_bench.training.scale import Camera, Scale, fitting_zoom, group_by_camera, spread_over
from malaria_bench.training.working_photo import middle, working_shape

PROBED_PHOTOS = 6
BEST_PER_PHOTO = 3
FAINT = 0.1
# Trial sizes rise by √2, from a third of the working size to a sixth of the photo.
MOST_ENLARGED, FEWEST_ACROSS = 3, 6
PROBED_SIDE = 1024  # of the part of a photo that a trial looks at, in working pixels
# Another size must be this much more confident to displace that of a training camera with photos of the same size.
DISPLACE = 1.25


@dataclass(frozen=True)
class Photo:
    width: int
    height: int
    load: Callable[[tuple[int, int]], Pixels]  # decodes it at a (width, height)

    @property
    def short_side(self) -> int:
        return min(self.width, self.height)


@dataclass(frozen=True)
class ScaledFinder:
    finder: Finder
    classes: Classes
    scale: Scale

    def find(self, photo: Photo, object_size: float) -> Boxes:
        return self._find_in(photo, photo.load(self.shape(photo, object_size)))

    def find_all(self, photos: Sequence[Photo], stated: float | None) -> list[Boxes]:
        return self.find_each(photos, self.object_sizes(photos, (), stated))

    def find_each(self, photos: Sequence[Photo], sizes: Sequence[float]) -> list[Boxes]:
        def find_own(own: Sequence[tuple[Photo, float]]) -> list[Boxes]:
            decoded = in_order(lambda each: each[0].load(self.shape(*each)), own, decoders(photos))
            return [self._find_in(photo, next(decoded)) for photo, _ in track(own, "Predicting")]

        return shared_out(list(zip(photos, sizes, strict=True)), find_own)

    def object_sizes(self, photos: Sequence[Photo], cameras: Sequence[Camera], stated: float | None) -> list[float]:
        """For each photo: the size measured for its camera, else the stated one, else the most confident one."""
        if view := self.scale.whole_view:
            return [self.scale.working_size / fitting_zoom(photo.width, photo.height, view) for photo in photos]
        sizes = [_size_for(photo, cameras) or stated or 0.0 for photo in photos]
        unknown = [index for index, size in enumerate(sizes) if not size]
        for group in group_by_camera([photos[index].short_side for index in unknown]):
            size = self._probe([photos[unknown[position]] for position in group])
            for position in group:
                sizes[unknown[position]] = size
        return sizes

    def shape(self, photo: Photo, object_size: float) -> tuple[int, int]:
        width, height = working_shape(photo.width, photo.height, self.scale.working_size / object_size)
        if width * height > MAX_PIXELS:
            cause = f"would enlarge a {photo.width}×{photo.height} photo past {MAX_PIXELS // 10**6} megapixels"
            raise InputError(f"an object size of {object_size:g} px", cause, "Give the right --object-size.")
        return width, height

    def _find_in(self, photo: Photo, working: Pixels) -> Boxes:
        found = self.finder.find(working, (photo.width, photo.height))
        return found[found.categories <= len(self.classes.names)]  # the rest are decoys

    @on_leader
    def _probe(self, photos: list[Photo]) -> float:
        few = spread_over(photos, PROBED_PHOTOS)
        typical = photos[len(photos) // 2]
        familiar = _size_for(typical, self.scale.cameras)
        anchor, smallest = familiar or self.scale.working_size, max(8, self.scale.working_size / MOST_ENLARGED)
        trials = anchor * math.sqrt(2) ** np.arange(-12, 13)
        trials = trials[(trials == anchor) | ((trials >= smallest) & (trials <= typical.short_side / FEWEST_ACROSS))]
        hasty = replace(self, finder=self.finder.with_one_look())
        found = [hasty._try_sizes(photo, trials) for photo in track(few, "Finding the scale")]
        confidence = np.array(
            [self._confidence(*trial) for trial in zip(zip(*found, strict=True), trials, strict=True)]
        )
        if familiar:
            confidence[trials == anchor] *= DISPLACE
        size = float(trials[confidence.argmax()]) if confidence.any() else anchor
        where = f"{typical.width}×{typical.height} photos"
        note(f"Taking parasites to be {size:.0f} px wide in {where} (see --object-size).")
        return size

    def _try_sizes(self, photo: Photo, sizes: Floats) -> list[Boxes]:
        """What each size finds in the photo's middle."""
        pixels, found = photo.load((photo.width, photo.height)), []
        for size in sizes:
            side = round(PROBED_SIDE * size / self.scale.working_size)
            part = middle(pixels, side)
            found.append(self.find(Photo(part.shape[1], part.shape[0], partial(resize, part)), size))
        return found

    def _confidence(self, per_photo: Sequence[Boxes], size: float) -> float:
        """High where the best detections are sure and of that size, and few others are left in doubt.

        White cells count too: in a photo that is shrunk too far, they pass for very sure parasites.
        """
        best, scores = 0.0, []
        for found in per_photo:
            is_parasite = np.isin(found.categories, self.classes.parasites)
            parasites = found[is_parasite & (found.scores > FAINT)]
            fitting = parasites.scores * np.exp(-(np.log(sides(parasites.boxes) / size) ** 2))
            best += np.sort(fitting)[-BEST_PER_PHOTO:].sum() / BEST_PER_PHOTO + found.scores[~is_parasite].max(
                initial=0
            )
            scores.append(parasites.scores)
        every = np.concatenate(scores)
        return best * math.sqrt((every**3).sum() / (every.sum() + 1))


def _size_for(photo: Photo, cameras: Sequence[Camera]) -> float | None:
    alike = [camera for camera in cameras if camera.took(photo.short_side)]
    return min(alike, key=lambda camera: camera.distance(photo.short_side)).object_size if alike else None
