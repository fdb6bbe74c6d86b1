"""The map between two views of one region, or the reason why there is none."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.formats.photos import Pixels
from malaria_bench.transfer.geometry import middle, scale_and_turn
from malaria_bench.transfer.keypoints import Keypoints, Method, find_keypoints
from malaria_bench.transfer.matching import candidate_maps
from malaria_bench.transfer.refinement import Alignment, refine
from malaria_bench.transfer.view import View

# The longer sides that the two views are resized to, cheapest first. Unequal ones find a patch in a wider view.
_SIDES = (
    *((side, side) for side in (80, 128, 256, 512)),
    *((192, 512), (192, 1024), (1024, 1024), (192, 2048), (192, 3072)),
)
_ALWAYS_TRIED = 512
_FAINT_DETAIL = 0.5  # of the contrast of a view's boldest details
_SMALLEST_SIDE = 40
_CONVINCING = 0.8


@dataclass(frozen=True, kw_only=True)
class Registration(Alignment):
    """A verified map, and how it was found."""

    method: Method
    inliers: int  # keypoint matches behind the first estimate

    def describe(self, source_size: tuple[int, int]) -> dict[str, object]:
        scale, turn = scale_and_turn(self.matrix, middle(source_size))
        return {
            "matrix": self.matrix.tolist(),
            "scale": scale,
            "rotation": turn,
            "confidence": self.confidence,
            **{
                name: getattr(self, name)
                for name in ("method", "inliers", "model", "agreement", "correlation", "error")
            },
        }


@dataclass(frozen=True)
class NoMap:
    reason: str

    def __bool__(self) -> bool:
        return False


class Searchable(View):
    """A view that keeps its keypoints, for use in several pairs."""

    def __init__(self, photo: Pixels) -> None:
        super().__init__(photo)
        self._keypoints: dict[tuple[int, Method], Keypoints] = {}

    def keypoints(self, side: int, method: Method) -> Keypoints:
        if (side, method) not in self._keypoints:
            self._keypoints[side, method] = find_keypoints(self, side, method)
        return self._keypoints[side, method]

    def repays(self, side: int) -> bool:
        """Whether a copy that large shows details that smaller ones miss."""
        if side <= _ALWAYS_TRIED:
            return True
        finer = [contrast for length, contrast in self.contrast.items() if length >= side / 6]
        boldest = max(self.contrast.values(), default=0)
        return side <= 2 * max(self.size) and max(finer, default=0) >= _FAINT_DETAIL * boldest

    def defect(self) -> str | None:
        """What keeps the view from matching any other."""
        if min(self.size) < _SMALLEST_SIDE:
            return f"is too small ({self.size[0]}×{self.size[1]} pixels; each side needs {_SMALLEST_SIDE})"
        return "is blank" if self.is_blank() else None


def _sides(source: Searchable, target: Searchable) -> Iterator[tuple[int, int]]:
    for pair in _SIDES:
        for first, second in dict.fromkeys((pair, pair[::-1])):
            if source.repays(first) and target.repays(second):
                yield first, second


def register_views(source: Searchable, target: Searchable, method: Method = "sift") -> Registration | NoMap:
    if method not in get_args(Method):
        raise InputError(method, "is not a registration method", suggest(method, get_args(Method)))
    for role, view in (("source", source), ("target", target)):
        if defect := view.defect():
            return NoMap(f"the {role} {defect}")
    refused = 0
    for source_side, target_side in _sides(source, target):
        verified = []
        for candidate, inliers in candidate_maps(
            source.keypoints(source_side, method), target.keypoints(target_side, method)
        ):
            if alignment := refine(source, target, candidate):
                verified.append(Registration(**vars(alignment), method=method, inliers=inliers))
                if alignment.confidence >= _CONVINCING:
                    break
            else:
                refused += 1
        if verified:
            return max(verified, key=lambda found: found.confidence)
    evidence = "the pixels contradict every map that keypoints suggest" if refused else "no keypoints agree on a map"
    return NoMap(f"{evidence}: the views show different regions, or share too few cells")


def try_register(source: Pixels, target: Pixels, method: Method = "sift") -> Registration | NoMap:
    """Like `register`, but says why there is no map."""
    return register_views(Searchable(source), Searchable(target), method)


def register(source: Pixels, target: Pixels, method: Method = "sift") -> Registration | None:
    """The map between two RGB uint8 views of one region, at any scale and rotation, or None when unsure.

    `.matrix` takes a source pixel (x, y, 1) to the target, as `cv2.warpPerspective` expects: the centre of the
    top-left pixel is (0, 0). `method` is "sift" or "surf".
    """
    found = try_register(source, target, method)
    return found if isinstance(found, Registration) else None
