"""One picture that shows whether a dataset's boxes sit on its parasites."""

from collections.abc import Sequence

import numpy as np

from malaria_bench.core.boxes import centres
from malaria_bench.core.labels import Objects
from malaria_bench.data.store import StoredSplit
from malaria_bench.formats.overlay import category_colours, draw_boxes, write_label
from malaria_bench.formats.photos import Pixels, decode, resize

_COLUMNS, _MOST_FIELDS = 4, 12
_WIDTH, _HEIGHT, _CLOSE_UPS, _GAP, _TEXT = 448, 336, 4, 8, 13
_GREY, _WHITE = (128, 128, 128), (255, 255, 255)


def contact_sheet(splits: Sequence[StoredSplit]) -> Pixels:
    """Fields from across the splits, each above close-ups of its boxes, under a key to the colours."""
    cells = [_cell(split, row) for split in splits for row in _spread(split, _MOST_FIELDS // len(splits))]
    columns = min(_COLUMNS, len(cells))
    cells += [np.full_like(cells[0], 255)] * (-len(cells) % columns)
    grid = np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
    names = splits[0].classes.names
    entries = [*zip(names, category_colours(range(1, len(names) + 1)), strict=True), ("ignored", _GREY)]
    per_line, line_height = 2 * columns, 2 * _TEXT + _GAP
    key = np.full((line_height * -(-len(entries) // per_line), grid.shape[1], 3), 255, np.uint8)
    for index, (name, colour) in enumerate(entries):
        line, place = divmod(index, per_line)
        write_label(
            key, name, (_GAP + place * (_WIDTH + _GAP) // 2, (line + 1) * line_height - 2), colour, height=_TEXT + 3
        )
    return np.vstack([key, grid])


def _spread(split: StoredSplit, count: int) -> list[int]:
    """Evenly spaced rows, among those with boxes if there are any."""
    rows = [row for row, field in enumerate(split.fields) if len(field.objects)] or list(range(len(split.fields)))
    return sorted({rows[(2 * turn + 1) * len(rows) // (2 * count)] for turn in range(count)})


def _cell(split: StoredSplit, row: int) -> Pixels:
    field = split.fields[row]
    pixels = decode(split.photo(row), where=field.file_name)
    objects, side = field.objects, _WIDTH // _CLOSE_UPS
    colours = [
        _GREY if crowd else colour
        for colour, crowd in zip(category_colours(objects.categories), objects.crowd, strict=True)
    ]
    cell = np.full((_GAP + _HEIGHT + side + _GAP, _WIDTH + _GAP, 3), 255, np.uint8)
    scale = min(_WIDTH / field.width, _HEIGHT / field.height)
    whole = resize(pixels, (max(1, round(field.width * scale)), max(1, round(field.height * scale))))
    cell[_GAP : _GAP + whole.shape[0], _GAP : _GAP + whole.shape[1]] = draw_boxes(whole, objects.boxes * scale, colours)
    write_label(
        cell, f"{split.used.split}: {field.file_name[-40:]}", (_GAP, _GAP + 2 * _TEXT - 6), _WHITE, height=_TEXT
    )

    for place, index in enumerate(_worth_a_look(objects)[:_CLOSE_UPS]):
        box = objects.boxes[index : index + 1]
        window = int(min(max(2.5 * box[0, 2:].max(), 16), field.width, field.height))
        left, top = np.clip(centres(box)[0] - window / 2, 0, [field.width - window, field.height - window]).astype(int)
        crop = resize(pixels[top : top + window, left : left + window], (side - 2, side - 2))
        shown = draw_boxes(crop, (box - [left, top, 0, 0]) * (side - 2) / window, colours[index], thickness=2)
        cell[_GAP + _HEIGHT + 2 : _GAP + _HEIGHT + side, _GAP + place * side : _GAP + (place + 1) * side - 2] = shown
    return cell


def _worth_a_look(objects: Objects) -> list[int]:
    """One box of each class before a second of any, and then one region to ignore."""
    by_class = [np.flatnonzero(~objects.crowd & (objects.categories == each)) for each in np.unique(objects.categories)]
    in_turn = [int(rows[turn]) for turn in range(_CLOSE_UPS) for rows in by_class if turn < len(rows)]
    return in_turn + np.flatnonzero(objects.crowd)[:1].tolist()
