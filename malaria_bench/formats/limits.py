"""Bounded reading of users' files, gzipped or not."""

import gzip
import io
import zlib
from pathlib import Path
from typing import IO, TYPE_CHECKING

from malaria_bench.core.errors import InputError

if TYPE_CHECKING:
    from zipfile import Path as ZipPath

MAX_BYTES = 2**30
MAX_ROWS = 20_000_000
# Predictions shrink about fivefold, so a large file that swells a hundredfold holds something else.
MAX_EXPANSION = 100
_ALWAYS_UNPACKED = 2**26
_FIX = "Drop the lowest-scoring detections, or check that this is the right file."


def check_size(path: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(path, f"holds {size:,} bytes, past the limit of {MAX_BYTES:,}", _FIX)


def check_rows(path: object, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(path, f"holds more than the limit of {MAX_ROWS:,} rows", _FIX)


def read_bounded(path: "Path | ZipPath") -> bytes:
    """A file's content, unpacked if its name ends in `.gz`."""
    try:
        size = path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size
        check_size(path, size)
        with path.open("rb") as file:
            return _unpack(path, file, size) if path.suffix.lower() == ".gz" else file.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(path, f"is not a whole gzip file ({error})", "Compress it again.") from error
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from error


def _unpack(path: object, file: IO[bytes], size: int) -> bytes:
    limit = min(MAX_BYTES, max(_ALWAYS_UNPACKED, MAX_EXPANSION * size))
    content = io.BytesIO()
    with gzip.open(file) as packed:
        while content.write(packed.read(2**20)):
            if content.tell() > limit:
                raise InputError(path, f"unpacks to more than the limit of {limit:,} bytes for its size", _FIX)
    return content.getvalue()
