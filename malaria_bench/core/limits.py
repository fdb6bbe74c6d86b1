"""The limits on users' files that docs/limits.md states, and reading within them."""

import gzip
import io
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from malaria_bench.core.errors import InputError

MAX_BYTES = 2**30
MAX_PHOTO_BYTES = 512 * 2**20
MAX_RECORD_BYTES = 64 * 2**20  # one photo's annotations, a list of names, or a record that we wrote
MAX_SETTINGS_BYTES = 2**20  # TOML and YAML, whose parsers are slow
MAX_ROWS = 20_000_000
MAX_BOXES_PER_FIELD = 100_000
MAX_CLASSES = 1000
MAX_COORDINATE = 1e9
MAX_DEPTH = 100
# Predictions shrink about fivefold and photos less, so a large file that swells a hundredfold holds something else.
MAX_EXPANSION = 100
_ALWAYS_UNPACKED = 2**26
_WRONG_FILE = "Check that this is the right file"


class LimitError(InputError):
    """Input that may well be sound, but is past a limit."""


def check_size(where: object, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        cause = f"holds {size:,} bytes, past the limit of {limit // 2**20:,} MiB"
        raise LimitError(where, cause, f"{_WRONG_FILE}, or make it smaller.")


def check_expansion(where: object, packed: int, unpacked: int) -> None:
    if unpacked > (limit := max(_ALWAYS_UNPACKED, MAX_EXPANSION * packed)):
        cause = f"unpacks to more than the limit of {limit:,} bytes for its size"
        raise LimitError(where, cause, f"{_WRONG_FILE}, and unpack it yourself.")


def check_rows(where: object, rows: int) -> None:
    if rows > MAX_ROWS:
        fix = f"{_WRONG_FILE}, or drop the lowest-scoring detections."
        raise LimitError(where, f"holds more than the limit of {MAX_ROWS:,} rows", fix)


def check_box_count(where: object, boxes: int) -> None:
    if boxes > MAX_BOXES_PER_FIELD:
        raise LimitError(where, f"has more than {MAX_BOXES_PER_FIELD:,} boxes on one photo", "Cut it into fields.")


def check_class_count(where: object, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise LimitError(where, f"has more than {MAX_CLASSES:,} classes", "Check that each names a kind of cell.")


def are_coordinates(numbers: Iterable[float]) -> bool:
    """False for NaN and infinity too."""
    return all(abs(number) < MAX_COORDINATE for number in numbers)


def check_depth(where: object, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(where, f"is nested more than {MAX_DEPTH} levels deep", f"{_WRONG_FILE}.")


def check_nesting(where: object, document: object) -> None:
    """For lists and tables that are kept as they come: later steps walk them by recursion."""
    level, depth = [document], 0
    while holders := [each for each in level if isinstance(each, list | dict)]:
        check_depth(where, depth := depth + 1)
        level = [value for each in holders for value in (each.values() if isinstance(each, dict) else each)]


def read_bounded(path: Path, limit: int = MAX_BYTES) -> bytes:
    """A file's content, unpacked if its name ends in `.gz`."""
    try:
        size = path.stat().st_size
        check_size(path, size, limit)
        with path.open("rb") as file:
            return _unpack(path, file, size, limit) if path.suffix.lower() == ".gz" else file.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(path, f"is not a whole gzip file ({error})", "Compress it again.") from error
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from error


def _unpack(path: Path, file: IO[bytes], size: int, limit: int) -> bytes:
    content = io.BytesIO()
    with gzip.open(file) as packed:
        while content.write(packed.read(2**20)):
            check_size(path, content.tell(), limit)
            check_expansion(path, size, content.tell())
    return content.getvalue()
