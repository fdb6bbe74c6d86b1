"""Submissions as a folder of YOLO text files, one for each photo."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_text
from malaria_bench.core.folders import check_ours, staged_entries
from malaria_bench.core.labels import Classes, Field
from malaria_bench.core.limits import check_rows, check_size
from malaria_bench.formats.names import export_stems
from malaria_bench.formats.submissions.rows import BoxRows, Key, Keys
from malaria_bench.formats.yolo import format_yolo, parse_yolo

_CLASS_LIST = "classes.txt"


def _files(folder: Path) -> list[Path]:
    """Without the hidden files that systems and archivers leave."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in files if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def read_yolo_folder(folder: Path) -> BoxRows:
    texts = [path for path in _files(folder) if path.suffix.lower() == ".txt"]
    check_size(folder, sum(path.stat().st_size for path in texts))
    files = [path for path in texts if path.name.lower() != _CLASS_LIST]
    if not files and len(_files(folder)) > len(texts):
        raise InputError(folder, "holds no YOLO .txt files", "Name the submission's file, or the folder of its labels.")
    parts, lines = [], 0
    for path in files:
        text = read_text(path)
        check_rows(folder, lines := lines + text.count("\n"))
        parts.append(parse_yolo(text, path, scored=True))
    categories, boxes, scores = map(np.concatenate, zip(parse_yolo("", folder, scored=True), *parts, strict=True))
    check_rows(folder, len(scores))
    file_of = np.repeat(np.arange(len(files)), np.array([len(part[0]) for part in parts], np.int64))

    numbers, codes = np.unique(categories - 1, return_inverse=True)
    listed = next((read_text(path).strip().splitlines() for path in texts if path.name.lower() == _CLASS_LIST), [])
    classes: list[Key] = [listed[number] if number < len(listed) else number for number in numbers.tolist()]
    return BoxRows(
        images=[Keys([path.relative_to(folder).as_posix()[:-4] for path in files], file_of, are_names=True)],
        classes=Keys(classes, codes),
        class_numbers="names" if listed else "ids",
        boxes=boxes,
        scores=scores,
        place=lambda row: f"{files[file_of[row]]}, box {row - np.searchsorted(file_of, file_of[row]) + 1}",
        yolo=True,
    )


def write_yolo_folder(folder: Path, detections: Detections, fields: Sequence[Field], classes: Classes) -> None:
    order = np.argsort(detections.image_ids, kind="stable")
    image_ids = detections.image_ids[order]
    with staged_entries(folder, whole=True) as new:
        check_ours(folder, _is_submission, "a folder of YOLO predictions")
        (new / _CLASS_LIST).write_text("".join(f"{name}\n" for name in classes.names), encoding="utf-8")
        for field, stem in zip(fields, export_stems([field.file_name for field in fields]), strict=True):
            own = detections[order[slice(*np.searchsorted(image_ids, [field.image_id, field.image_id + 1]))]]
            text = format_yolo(own.categories, own.boxes, field.width, field.height, own.scores)
            (new / f"{stem}.txt").write_text(text, encoding="utf-8")


def _is_submission(folder: Path) -> bool:
    """Whether replacing the folder loses nothing but predictions."""
    if any(path.suffix != ".txt" for path in folder.iterdir()):
        return False
    try:
        read_yolo_folder(folder)
    except InputError:
        return False
    return True
