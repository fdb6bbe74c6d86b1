"""Fetches a source's zip files. They stay zipped: a build reads them in place, so nothing is ever unpacked."""

import shutil
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated

import httpx
import msgspec
from filelock import FileLock, Timeout

from malaria_bench import __version__
from malaria_bench.core.errors import InputError
from malaria_bench.core.progress import note, progress_bar

_PAUSES = (0.0, 2.0, 8.0, 30.0)  # seconds before each try; a try that brings new bytes starts the list again
_BY_HAND = "Fetch it by hand into the --raw folder, and build without --download."


class Archive(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: Annotated[str, msgspec.Meta(pattern=r"^https?://")]
    file_name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w .-]*\.zip$")]
    size: int | None = None  # in bytes; None where the server makes the zip on demand


def download(archives: Sequence[Archive], folder: Path) -> list[Path]:
    """Fetch into `folder` whichever archives it lacks, continuing any earlier try."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".download.lock", blocking=False):
            return [_fetch(archive, folder / archive.file_name) for archive in archives]
    except Timeout as error:
        raise InputError(folder, "is in use by another download", "Wait for that one to end.") from error


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch(archive: Archive, path: Path) -> Path:
    if path.exists():
        if archive.size not in (None, _size(path)):
            cause = f"has {_size(path):,} bytes, not the {archive.size:,} of {archive.url}"
            raise InputError(path, cause, "Delete it to fetch it again, or build from it without --download.")
        return path
    part = path.with_name(f"{path.name}.part")
    if archive.size is not None:
        if _size(part) > archive.size:
            part.unlink()
        needed, free = archive.size - _size(part), shutil.disk_usage(path.parent).free
        if needed > free:
            cause = f"needs {needed / 1e9:.1f} GB more, and the disk has {free / 1e9:.1f} GB free"
            raise InputError(path, cause, "Free some space, or give a --raw folder on another disk.")
    if _size(part) != archive.size:
        _persist(archive, part)
    try:
        _check(archive, part)
    except InputError:
        part.unlink()
        raise
    return part.replace(path)


def _persist(archive: Archive, part: Path) -> None:
    pauses, furthest = list(_PAUSES), _size(part)
    while True:
        time.sleep(pauses.pop(0))
        try:
            _continue(archive, part)
            return
        except httpx.HTTPError as error:
            if _size(part) > furthest:
                pauses, furthest = list(_PAUSES), _size(part)
            if not pauses:
                fix = f"Run the command again to continue from byte {_size(part):,}."
                raise InputError(archive.url, f"could not be fetched ({_reason(error)})", fix) from error
            note(f"{archive.file_name}: {_reason(error)}; trying again")


def _reason(error: httpx.HTTPError) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"{error.response.status_code} {error.response.reason_phrase}"
    return str(error) or type(error).__name__


def _continue(archive: Archive, part: Path) -> None:
    # A zip made on demand may differ from one request to the next, so it is never joined from pieces.
    start = _size(part) if archive.size is not None else 0
    headers = {"User-Agent": f"malaria-bench/{__version__}", "Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    with httpx.stream("GET", archive.url, headers=headers, follow_redirects=True, timeout=60) as response:
        if response.is_client_error and response.status_code not in (408, 429):
            raise InputError(archive.url, f"was refused ({response.status_code} {response.reason_phrase})", _BY_HAND)
        response.raise_for_status()
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            start = 0
        length = response.headers.get("Content-Length")
        total = start + int(length) if length else archive.size
        if archive.size not in (None, total):
            raise InputError(archive.url, f"offers {total:,} bytes, not the expected {archive.size:,}", _BY_HAND)
        with part.open("ab" if start else "wb") as file, progress_bar() as bar:
            task = bar.add_task(f"Fetching {archive.file_name}", total=total, completed=start)
            for chunk in response.iter_bytes():
                bar.advance(task, file.write(chunk))
                if total is not None and file.tell() > total:
                    return
    if total is not None and _size(part) < total:
        raise httpx.ReadError("the server stopped early")


def _check(archive: Archive, part: Path) -> None:
    if archive.size not in (None, _size(part)):
        raise InputError(archive.url, f"sent more than the expected {archive.size:,} bytes", _BY_HAND)
    try:
        with zipfile.ZipFile(part) as file:
            names = file.namelist()
    except zipfile.BadZipFile as error:
        raise InputError(archive.url, "did not send a zip file", _BY_HAND) from error
    for name in names:
        # Windows paths know both separators, and drive letters.
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            cause = f"holds {name!r}, a path that leaves its folder"
            raise InputError(archive.url, cause, "It was deleted. Tell the source's keepers.")
