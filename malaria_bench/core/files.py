"""Typed JSON and TOML, and writes that either finish or leave the old content alone."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from malaria_bench.core.errors import InputError
from malaria_bench.core.limits import MAX_RECORD_BYTES, MAX_SETTINGS_BYTES, check_depth, check_nesting, read_bounded
from malaria_bench.core.locks import exclusive

T = TypeVar("T")
PathLike = str | os.PathLike[str]
SCRATCH_PREFIX = ".partial."
_WRITE_LOCK = ".write-lock"
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_KEY = re.compile(rf"(?m)(?:^|[{{,])[ \t]*+\[{{0,2}}((?:[ \t]*+(?:{_KEY_PART})[ \t]*+\.)++)")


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


def as_text(content: bytes, where: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(where, "is not UTF-8 text", "Save it as UTF-8.") from error


def read_text(path: Path, limit: int = MAX_RECORD_BYTES) -> str:
    return as_text(read_bounded(path, limit), path)


@contextmanager
def _expecting(path: Path, language: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(path, f"is not the expected {language} ({error})", "Correct it there.") from error


def read_json(path: Path, shape: type[T]) -> T:
    return _shaped(path, _parse_json(path), shape)


def _parse_json(path: Path) -> object:
    with _expecting(path, "JSON"):
        document = msgspec.json.decode(read_text(path))
    check_nesting(path, document)
    return document


def _shaped(path: Path, document: object, shape: type[T]) -> T:
    with _expecting(path, "JSON"):
        return msgspec.convert(document, shape, str_keys=True)


def read_toml(path: Path, shape: type[T]) -> T:
    text = read_text(path, MAX_SETTINGS_BYTES)
    # Before parsing, which takes memory by the square of the number of a key's parts.
    check_depth(path, max((len(re.findall(_KEY_PART, key)) for key in _KEY.findall(text)), default=0))
    with _expecting(path, "TOML"):
        document = msgspec.toml.decode(text)
        check_nesting(path, document)
        return msgspec.convert(document, shape, str_keys=True)


class _Versioned(msgspec.Struct):
    format_version: int


def read_stored(path: Path, shape: type[T], newest_version: int) -> T:
    """Read a JSON file that we wrote, checking its format version before its shape."""
    document = _parse_json(path)
    version = _shaped(path, document, _Versioned).format_version
    if version > newest_version:
        cause = f"has format version {version}, and this release reads up to {newest_version}"
        raise InputError(path, cause, "Upgrade malaria-bench.")
    return _shaped(path, document, shape)
