"""Paints boxes on a photo."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, to_corners
from malaria_bench.formats.photos import Pixels

Colour = tuple[int, int, int]

# Okabe and Ito's colour-blind safe set, with those that stand out best on Giemsa's purple first.
PALETTE: tuple[Colour, ...] = (
    (0, 158, 115),
    (230, 159, 0),
    (0, 114, 178),
    (213, 94, 0),
    (240, 228, 66),
    (86, 180, 233),
    (0, 0, 0),
)


def category_colours(categories: Iterable[int]) -> list[Colour]:
    return [PALETTE[(category - 1) % len(PALETTE)] for category in categories]


def draw_boxes(
    pixels: Pixels,
    boxes: Floats,
    colours: Colour | Sequence[Colour] = PALETTE[0],
    labels: Sequence[str] | None = None,
    *,
    thickness: int | None = None,
) -> Pixels:
    """A copy of the RGB photo with its (N, 4) boxes outlined, in one colour or one each, and labelled."""
    canvas = np.array(pixels, order="C")
    thickness = thickness or max(1, round(max(canvas.shape[:2]) / 700))
    margin = (thickness + 1) // 2  # the line lies outside the box, so that it hides none of a small parasite
    corners = (to_corners(boxes).round().astype(int) + np.array([-margin, -margin, margin - 1, margin - 1])).tolist()
    each_colour = np.broadcast_to(np.reshape(colours, (-1, 3)), (len(boxes), 3)).tolist()
    for (left, top, right, bottom), colour in zip(corners, each_colour, strict=True):
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, thickness)
    for (left, top, _, _), colour, label in zip(corners, each_colour, labels or (), strict=False):
        write_label(canvas, label, (left, top), colour, height=6 + 5 * thickness)
    return canvas


def write_label(canvas: Pixels, text: str, bottom_left: tuple[int, int], colour: Colour, *, height: int) -> None:
    """Write on a patch of `colour`, in place, moved inside the canvas if need be."""
    if not text:
        return
    font, weight = cv2.FONT_HERSHEY_SIMPLEX, max(1, height // 12)
    scale = cv2.getFontScaleFromHeight(font, height, weight)
    width = cv2.getTextSize(text, font, scale, weight)[0][0]
    (_, ascent), descent = cv2.getTextSize("Hg", font, scale, weight)
    left = max(0, min(bottom_left[0], canvas.shape[1] - width - 4))
    bottom = max(bottom_left[1], ascent + descent + 2)
    cv2.rectangle(canvas, (left, bottom - ascent - descent - 2), (left + width + 4, bottom), colour, cv2.FILLED)
    ink = (0, 0, 0) if np.dot(colour, (0.3, 0.6, 0.1)) > 140 else (255, 255, 255)
    cv2.putText(canvas, text, (left + 2, bottom - descent), font, scale, ink, weight, cv2.LINE_AA)
