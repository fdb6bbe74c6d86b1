"""Submissions in every format, chosen by the path's suffix."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import write_bytes
from malaria_bench.core.labels import Classes, Field
from malaria_bench.formats.submissions.csv_rows import format_csv_rows, read_csv_rows
from malaria_bench.formats.submissions.json_rows import format_json_rows, read_json_rows
from malaria_bench.formats.submissions.rows import BoxRows, KeyColumns, SampleRows, id_columns
from malaria_bench.formats.submissions.yolo_folder import read_yolo_folder, write_yolo_folder

SUFFIXES = (".json", ".jsonl", ".parquet", ".csv", ".tsv")


def submission_format(path: Path) -> str:
    """One of SUFFIXES, or "" for a folder of YOLO files."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir() or not path.suffix:
        return ""
    if suffix not in SUFFIXES:
        fix = f"Use {', '.join(SUFFIXES)} (each may end in .gz), or a folder of YOLO text files."
        raise InputError(path, "is not in a known submission format", fix)
    return suffix


def read_submission(path: Path) -> BoxRows | SampleRows:
    if not path.exists():
        raise InputError(path, "does not exist", "Check the path.")
    match submission_format(path):
        case ".json" | ".jsonl":
            return read_json_rows(path)
        case ".csv" | ".tsv":
            return read_csv_rows(path)
        case ".parquet":
            from malaria_bench.formats.submissions.parquet_rows import read_parquet_rows  # a slow import

            return read_parquet_rows(path)
    if not path.is_dir():
        raise InputError(path, "has no suffix to tell its format", f"Rename it to end in {', '.join(SUFFIXES)}.")
    return read_yolo_folder(path)


def write_submission(
    path: Path, detections: Detections, fields: Sequence[Field], classes: Classes, *, by_name: bool = False
) -> None:
    """Write every row, at full precision. `by_name` gives file and class names in place of the ids."""
    keys = _name_columns(detections, fields, classes) if by_name else id_columns(detections)
    match suffix := submission_format(path):
        case ".json" | ".jsonl":
            content = format_json_rows(detections, keys, lines=suffix == ".jsonl")
        case ".csv" | ".tsv":
            content = format_csv_rows(detections, keys, "," if suffix == ".csv" else "\t")
        case ".parquet":
            from malaria_bench.formats.submissions.parquet_rows import format_parquet_rows

            content = format_parquet_rows(detections, keys)
        case _:
            return write_yolo_folder(path, detections, fields, classes)
    return write_bytes(path, gzip.compress(content, 6, mtime=0) if path.suffix.lower() == ".gz" else content)


def _name_columns(detections: Detections, fields: Sequence[Field], classes: Classes) -> KeyColumns:
    file_names = {field.image_id: field.file_name for field in fields}
    column = "category_name" if any(map(str.isdecimal, classes.names)) else "category"  # lest 1 be read as an id
    return {
        "file_name": [file_names[image_id] for image_id in detections.image_ids.tolist()],
        column: [classes.names[category - 1] for category in detections.categories.tolist()],
    }
