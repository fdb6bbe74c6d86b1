"""Typed JSON and TOML, and writes that either finish or leave the old content alone."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from malaria_bench.core.errors import InputError
from malaria_bench.core.locks import exclusive

T = TypeVar("T")
PathLike = str | os.PathLike[str]
SCRATCH_PREFIX = ".partial."
_WRITE_LOCK = ".write-lock"


def one_or_many(given: PathLike | Sequence[PathLike] | None) -> Sequence[PathLike]:
    """An argument that takes one path or name, or several."""
    return [given] if isinstance(given, str | os.PathLike) else given or []


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block finishes.

    Writers of one path take turns at one scratch file, so what a killed one left goes with the next.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch, lock = _scratch_and_lock(path)
    try:
        with exclusive(lock):
            scratch.unlink(missing_ok=True)
            try:
                yield scratch
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)
    except OSError as error:
        if error.filename is None or Path(error.filename).name in (scratch.name, lock.name):
            error.filename = str(path)
        raise


def _scratch_and_lock(path: Path) -> tuple[Path, Path]:
    return path.with_name(SCRATCH_PREFIX + path.name), path.with_name(f".{path.name}{_WRITE_LOCK}")


def clear_killed_writes(folder: Path) -> None:
    """Remove what was left of files in the folder that may never be written again."""
    for left in folder.glob(f".*{_WRITE_LOCK}"):
        scratch, lock = _scratch_and_lock(folder / left.name[1:].removesuffix(_WRITE_LOCK))
        with exclusive(lock):
            scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(path, "is not UTF-8 text", "Save it as UTF-8.") from error


def read_json(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(read_text(path), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(path, f"is not the expected JSON ({error})", "Correct it there.") from error


def read_toml(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.toml.decode(read_text(path), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(path, f"is not the expected TOML ({error})", "Correct it there.") from error


class _Versioned(msgspec.Struct):
    format_version: int


def read_stored(path: Path, shape: type[T], newest_version: int) -> T:
    """Read a JSON file that we wrote, checking its format version before its shape."""
    version = read_json(path, _Versioned).format_version
    if version > newest_version:
        cause = f"has format version {version}, and this release reads up to {newest_version}"
        raise InputError(path, cause, "Upgrade malaria-bench.")
    return read_json(path, shape)
