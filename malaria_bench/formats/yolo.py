"""YOLO text: a line a box, `class cx cy w h`, as shares of the photo's size. Classes count from 0 in the file."""

import numpy as np

from malaria_bench.core.boxes import Floats, Ints, centres, from_centres
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Field, Objects
from malaria_bench.core.limits import MAX_COORDINATE, check_box_count

_LARGEST_SHARE = 2  # a box may pass the edge, but not by a whole photo


def parse_yolo(text: str, where: object, *, scored: bool = False) -> tuple[Ints, Floats, Floats]:
    """Categories from 1, (N, 4) boxes as x, y, width, height in shares of the photo, and scores.

    With `scored`, every line ends in a score. Without it the scores are 1, and a polygon counts as its bounding box.
    """
    lines, columns = text.splitlines(), 6 if scored else 5
    if not scored:
        check_box_count(where, sum(map(bool, lines)))
    try:
        rows = np.loadtxt(lines, ndmin=2, comments=None) if text.strip() else np.empty((0, columns))
    except ValueError:
        rows = np.empty((0, 0))
    if rows.shape[1] != columns or not _valid(rows):
        numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        rows = np.array([_parse_line(line, f"{where}, line {number}", scored) for number, line in numbered])
    scores = rows[:, 5] if scored else np.ones(len(rows))
    return rows[:, 0].astype(np.int64) + 1, from_centres(rows[:, 1:3], rows[:, 3:5]), scores


def parse_yolo_labels(text: str, where: object) -> Objects:
    """One photo's true boxes, in shares of it."""
    categories, shares, _ = parse_yolo(text, where)
    if np.abs(shares).max(initial=0) > _LARGEST_SHARE:
        raise InputError(where, "holds pixels, not shares", "Divide x and w by the width, and y and h by the height.")
    return Objects(shares, categories, np.zeros(len(shares), bool))


def _valid(rows: Floats) -> bool:
    classes = rows[:, 0]
    return bool(
        (abs(rows) < MAX_COORDINATE).all()
        and (rows[:, 3:5] >= 0).all()
        and (classes == classes.clip(0, 1e6).round()).all()
    )


def _parse_line(line: str, where: str, scored: bool) -> Floats:
    fix = f"Write each box as `class cx cy w h{' score' if scored else ''}`, with the class a number from 0."
    try:
        row = np.array(line.replace(",", ".").split(), np.float64)
    except ValueError as error:
        raise InputError(where, f"holds something that is not a number: {line[:80]!r}", fix) from error
    if not scored and len(row) >= 7 and len(row) % 2:
        points = row[1:].reshape(-1, 2)
        low, high = points.min(axis=0), points.max(axis=0)
        row = np.concatenate([row[:1], (low + high) / 2, high - low])
    if len(row) != 5 + scored:
        missing_score = ", so it has no score" if scored and len(row) == 5 else ""
        raise InputError(where, f"has {len(row)} numbers, not {5 + scored}{missing_score}", fix)
    if not _valid(row[None]):
        cause = f"has a NaN, a huge number, a negative size or a class that is not a whole number: {line[:80]!r}"
        raise InputError(where, cause, fix)
    return row


def format_yolo(categories: Ints, boxes: Floats, width: int, height: int, scores: Floats | None = None) -> str:
    """`boxes` are in pixels and `categories` count from 1."""
    shares = np.concatenate([centres(boxes), boxes[:, 2:]], axis=1) / [width, height, width, height]
    rows = shares if scores is None else np.column_stack([shares, scores])
    lines = (" ".join(f"{value:.10g}" for value in row) for row in rows.tolist())
    return "".join(f"{category - 1} {line}\n" for category, line in zip(categories.tolist(), lines, strict=True))


def format_yolo_labels(field: Field) -> bytes:
    """YOLO has no way to mark a crowd, so crowds are left out."""
    solid = field.objects[~field.objects.crowd]
    return format_yolo(solid.categories, solid.boxes, field.width, field.height).encode()
