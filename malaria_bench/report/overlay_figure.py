"""Hits, misses and false alarms drawn on the fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from malaria_bench.core.detections import DataUsed
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.data.store import StoredSplit, open_dataset
from malaria_bench.formats.escaping import plain
from malaria_bench.formats.photos import decode
from malaria_bench.formats.submissions.rows import Keys
from malaria_bench.report.canvas import Series, add_legend, panels
from malaria_bench.report.rescoring import rescore
from malaria_bench.report.standings import fold, origin_tag
from malaria_bench.report.subjects import Subject
from malaria_bench.report.truths import built_splits
from malaria_bench.scoring.naming import FieldIndex
from malaria_bench.scoring.result import Scored
from malaria_bench.scoring.truth import Truth

_LONGEST_SIDE = 1200
_MOST_METHODS = 6
_HALO = [withStroke(linewidth=1.2, foreground="black", alpha=0.7)]  # visible on any stain
# Each outcome has its own dashes too, for print in grey.
_OUTCOMES: dict[str, tuple[str, dict[str, Any]]] = {
    "hits": ("hit", {"edgecolor": "#56b4e9", "linestyle": "-"}),
    "misses": ("miss", {"edgecolor": "#f0e442", "linestyle": (0, (3, 1.5))}),
    "false_alarms": ("false alarm", {"edgecolor": "#ff6d00", "linestyle": (0, (1, 1))}),
}


def overlays(
    subjects: Sequence[Subject], data: PathLike | None, images: Sequence[int | str], root: PathLike | None
) -> Figure:
    """The first run of each method, on the fields named or on a spread of them."""
    by_entry = {id(subject.entry): subject for subject in subjects}
    rows = fold([subject.entry for subject in subjects])
    tests = sorted({row.tested_on for row in rows})
    if len(tests) > 1 or len(rows) > _MOST_METHODS:
        cause = f"shows up to {_MOST_METHODS} methods on one test set, not {len(rows)} on {', '.join(tests)}"
        raise InputError("plot overlay", plain(cause), "Choose with --data, --method and --budget.")
    split = _built_split(rows[0].first.tested_on, data, root)
    truth, series = Truth.of_split(split), Series([rows], {})
    named = []
    for row in rows:
        subject = by_entry[id(row.first)]
        named.append((series.name(row), subject.scored or rescore(subject.path, subject.entry, truth)))
    fields = _named_fields(truth, images) if images else _spread_of_fields(truth, 4 if len(rows) == 1 else 2)
    return _draw(named, split, fields, origin_tag(rows[0]))


def _built_split(used: DataUsed, data: PathLike | None, root: PathLike | None) -> StoredSplit:
    if not used.version:  # a plain COCO file
        raise InputError(used.name, "holds no photos", "Build it as a dataset, and pass that as --data.")
    split = open_dataset(data, root).split(used.split) if data else built_splits(root).get(used.fingerprint)
    if split is None or split.used.fingerprint != used.fingerprint:
        raise InputError(plain(used.name), "is not built here as it was when scored", "Build it, or pass its --root.")
    return split


def _named_fields(truth: Truth, images: Sequence[int | str]) -> list[int]:
    index, rows = FieldIndex(truth), []
    for image in images:
        row = int(index.rows(Keys.of([image]))[0])
        if row < 0:
            fix = f"Give an id or a file name, such as {truth.fields[0].file_name!r}."
            raise InputError("--image", f"{image!r} does not name one field of {truth}", fix)
        if not truth.annotated[row]:
            raise InputError("--image", f"{image!r} is not annotated, so it has no hits or misses", "Choose another.")
        rows.append(row)
    return rows


def _spread_of_fields(truth: Truth, count: int) -> list[int]:
    """From sparse to crowded, by the true boxes alone, so that the choice flatters no method."""
    parasites = truth.count_per_field(truth.is_parasite)
    order = [int(row) for row in np.argsort(parasites, kind="stable") if parasites[row]]
    if not order:
        raise InputError(truth, "has no field with a boxed parasite", "Name the fields with --image.")
    return list(dict.fromkeys(order[len(order) * (2 * step + 1) // (2 * count)] for step in range(count)))


def _draw(named: Sequence[tuple[str, Scored]], split: StoredSplit, rows: Sequence[int], origin: str) -> Figure:
    """Those rows of the split, each shown once for every submission."""
    fields = [split.fields[row] for row in rows]
    shown = [(field, name, scored.overlay(field.image_id)) for field in fields for name, scored in named]
    titles = [
        f"{name}: {field.file_name}{origin}\n"
        f"hits {len(seen.hits)}, misses {len(seen.misses)}, false {len(seen.false_alarms)}"
        for field, name, seen in shown
    ]
    across = 3 if len(named) % 3 == 0 else 2
    shape = max(field.height / field.width for field in fields)
    figure, axes = panels(titles, height=min(shape, 2) * (2.3 if across == 3 else 3) + 0.1, most_across=across)
    photos = {}
    for field, content in zip(fields, split.photos(rows), strict=True):
        scale = min(1, _LONGEST_SIDE / max(field.width, field.height))
        size = max(1, round(field.width * scale)), max(1, round(field.height * scale))
        photos[field.image_id] = decode(content, size)
    for panel, (field, _, seen) in zip(axes, shown, strict=True):
        panel.imshow(photos[field.image_id], extent=(0, field.width, field.height, 0))
        for outcome, (label, style) in _OUTCOMES.items():
            boxes = [Rectangle((x, y), width, height) for x, y, width, height in getattr(seen, outcome)]
            drawn = PatchCollection(boxes, facecolor="none", linewidth=0.65, path_effects=_HALO, label=label, **style)
            panel.add_collection(drawn, autolim=False)
        panel.set_axis_off()
    keys = {
        label: Rectangle((0, 0), 1, 1, fill=False, path_effects=_HALO, **style) for label, style in _OUTCOMES.values()
    }
    add_legend(figure, keys)
    return figure
