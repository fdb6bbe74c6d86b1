"""A download as one flat list of files, whether it was unpacked, left in its zips, or both."""

import os
import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Self, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import msgspec

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import as_text
from malaria_bench.core.limits import MAX_PHOTO_BYTES, MAX_RECORD_BYTES, check_depth, check_expansion, check_size
from malaria_bench.data.builder import EXPORT_MARK_FILE
from malaria_bench.data.manifest import MANIFEST_FILE
from malaria_bench.formats.photos import PHOTO_SUFFIXES

T = TypeVar("T")

_JUNK = re.compile(r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini|.*-sheet\.png", re.IGNORECASE)
_ZIP_NAME_IS_UTF8 = 0x800


@dataclass(frozen=True)
class RawFile:
    path: PurePosixPath  # starts with the name of the --raw folder; a zip counts as a folder named by its stem
    size: int
    on_disk: Path  # the file, or the zip that holds it
    member: tuple[ZipFile, ZipInfo] | None = field(default=None, compare=False)
    top_levels: int = 1  # how many of the path's parts stand for the --raw folder

    def __str__(self) -> str:
        return f"{self.on_disk}/{self.member[1].filename}" if self.member else str(self.on_disk)

    @property
    def inner_path(self) -> str:
        """The path inside the download, which says nothing of the user's machine."""
        return "/".join(self.path.parts[self.top_levels :])

    @property
    def is_photo(self) -> bool:
        return self.path.suffix.lower() in PHOTO_SUFFIXES

    @property
    def stamp(self) -> int:
        """Changes when the content does."""
        return self.member[1].CRC if self.member else self.on_disk.stat().st_ctime_ns

    def read_bytes(self, limit: int = MAX_PHOTO_BYTES) -> bytes:
        check_size(self, self.size, limit)
        if self.member and self.member[1].compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            # Python unpacks the other kinds whole, whatever size they claim.
            raise InputError(self, "is packed by a method other than Deflate", "Unpack the zip, and pass the folder.")
        try:
            with self.member[0].open(self.member[1]) if self.member else self.on_disk.open("rb") as file:
                return file.read(self.size)
        except (OSError, BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise InputError(self, f"cannot be read ({error})", "Copy, unpack or download it again.") from error

    def read_text(self, limit: int = MAX_RECORD_BYTES) -> str:
        return as_text(self.read_bytes(limit), self)

    def read_json(self, shape: type[T], what: str, fix: str) -> T:
        try:
            return msgspec.json.decode(self.read_text(), type=shape, strict=False)  # numbers may be strings
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(self, f"is not {what} ({error})", fix) from error


class RawTree:
    """The files under some folders or zips, sorted by path, without what operating systems or `inspect` leave."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self.roots = roots
        self._open_zips = ExitStack()
        self.left_out: list[tuple[str, str]] = []  # each kind of exclusion, with a path inside the download
        loose = [file for root, top in _tops(roots).items() for file in self._loose_files(root, top)]
        files = [file for file in loose if file.path.suffix.lower() != ".zip"]
        unpacked, seen_zips = _Unpacked(files), set()
        for archive in sorted(set(loose) - set(files), key=lambda file: file.path):
            members = dict(self._members(archive))
            content = frozenset((name, file.stamp) for name, file in members.items())
            if content not in seen_zips:
                twins = unpacked.twins(archive, members)
                files += [file for name, file in members.items() if name not in twins]
                edited = [members[name].inner_path for name, twin in twins.items() if twin.size != members[name].size]
                self.left_out += [("Zipped files whose unpacked copy was edited, left out", path) for path in edited]
            seen_zips.add(content)
        self.files = sorted(files, key=lambda file: file.path.parts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_zips.close()

    def __str__(self) -> str:
        return ", ".join(map(str, self.roots))

    def match(self, pattern: str) -> list[tuple[RawFile, re.Match[str]]]:
        """The files whose path ends in `pattern`, a regular expression, under any wrapping folders and in any case."""
        ending = re.compile(f"(?:^|/)(?:{pattern})$", re.IGNORECASE)
        return [(file, found) for file in self.files if (found := ending.search(str(file.path)))]

    def named(self, pattern: str) -> list[RawFile]:
        return [file for file, _ in self.match(pattern)]

    def first(self, pattern: str) -> RawFile | None:
        """The match that is nearest the top."""
        return min(self.named(pattern), key=lambda file: len(file.path.parts), default=None)

    @property
    def photos(self) -> list[RawFile]:
        return [file for file in self.files if file.is_photo]

    def _loose_files(self, root: Path, top: PurePosixPath) -> list[RawFile]:
        """An export that lies among the user's photos is a copy of them, and is not read."""
        if not root.exists():
            raise InputError(root, "does not exist", "Pass the download's folder or zip file as --raw.")
        if root.is_file():
            if root.suffix.lower() != ".zip":
                raise InputError(root, "is neither a folder nor a zip file", "Pass the folder that holds it as --raw.")
            return [RawFile(top, root.stat().st_size, root, top_levels=len(top.parts))]
        files, exports = [], set()
        for path in walk(root):
            inside = plain_path(path.relative_to(root).as_posix())
            if path.name == EXPORT_MARK_FILE:
                exports.add(PurePosixPath(top, inside).parent)
            elif path.is_file():
                files.append(RawFile(top / inside, path.stat().st_size, path, top_levels=len(top.parts)))
            elif path.is_symlink():
                self.left_out.append(("Links that lead nowhere, left out", inside))
        own = [file for file in files if exports.isdisjoint(file.path.parents)] if exports else files
        if not any(file.is_photo for file in own):
            return files
        self.left_out += [
            ("Folders that `export` wrote, left out", str(each.relative_to(top))) for each in sorted(exports)
        ]
        return own

    def _members(self, archive: RawFile) -> Iterator[tuple[PurePosixPath, RawFile]]:
        try:
            zipped = self._open_zips.enter_context(ZipFile(archive.on_disk))
        except (BadZipFile, NotImplementedError, ValueError) as error:
            raise InputError(archive, "is not a whole zip file", "Download it again, or remove it.") from error
        check_expansion(archive, archive.size, sum(info.file_size for info in zipped.infolist()))
        folder = archive.path.with_suffix("")
        for info in zipped.infolist():
            name = PurePosixPath(_member_name(info))
            check_depth(archive, len(name.parts) - 1)
            if name.suffix.lower() == ".zip" and not _JUNK.fullmatch(name.name):
                self.left_out.append(("Zips inside a zip, not opened", f"{archive.path.name}/{name}"))
            if not info.is_dir() and name.parts and not any(map(_JUNK.fullmatch, name.parts)):
                yield name, replace(archive, path=folder / name, size=info.file_size, member=(zipped, info))


def _tops(roots: Sequence[Path]) -> dict[Path, PurePosixPath]:
    """Each root once, with the path that it gets: its name or, lest two be read as one, `a/films` and `b/films`."""
    distinct = {root.resolve(): root for root in roots}
    alike = defaultdict(list)
    for path in distinct:
        alike[path.name.casefold().removesuffix(".zip")].append(path)
    tops = {}
    for paths in alike.values():
        shared = os.path.commonpath([path.parent for path in paths])
        for path in paths:
            names = "-".join(path.parent.relative_to(shared).parts), path.name or "raw"
            tops[distinct[path]] = PurePosixPath(*map(plain_path, names))
    return tops


def _member_name(info: ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _ZIP_NAME_IS_UTF8:  # macOS writes UTF-8 without saying so
        name = name.encode("cp437", "replace").decode(errors="replace")
    return plain_path(name).strip("/")


def plain_path(text: str) -> str:
    """One spelling for a path, whichever system wrote it."""
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="replace")).replace("\\", "/")


class _Unpacked:
    """Recognises zip members that were also unpacked. Name and size alone will not do: all raw TIFFs are one size."""

    def __init__(self, files: Sequence[RawFile]) -> None:
        self._by_path = {file.path: file for file in files}
        self._by_name = defaultdict(list)
        for file in files:
            self._by_name[file.path.name].append(file)

    def twins(self, archive: RawFile, members: dict[PurePosixPath, RawFile]) -> dict[PurePosixPath, RawFile]:
        """The members' unpacked copies: in a folder that has all the photos, or else where unpacking puts them."""
        photos = {name: file for name, file in members.items() if file.is_photo}
        if members and (folder := self._folder_holding(photos or members)):
            return {name: self._by_path[folder / name] for name in members if folder / name in self._by_path}
        return {
            name: self._by_path[path]
            for name, file in members.items()
            for path in (file.path, archive.path.parent / name)
            if self._holds(path, file)
        }

    def _folder_holding(self, members: dict[PurePosixPath, RawFile]) -> PurePosixPath | None:
        """With the same sizes, and the same checksum for the largest."""
        name, largest = max(members.items(), key=lambda item: item[1].size)
        for twin in self._by_name[name.name]:
            if twin.path.parts[-len(name.parts) :] == name.parts:
                folder = twin.path.parents[len(name.parts) - 1]
                holds_all = all(self._holds(folder / each, file) for each, file in members.items())
                if holds_all and zlib.crc32(twin.read_bytes()) == largest.stamp:
                    return folder
        return None

    def _holds(self, path: PurePosixPath, member: RawFile) -> bool:
        return path in self._by_path and self._by_path[path].size == member.size


def walk(root: Path) -> Iterator[Path]:
    """Follows links, enters each folder once, and passes over built datasets."""
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_raise):
        here = Path(folder)
        check_depth(root, len(here.parts) - len(root.parts))
        is_built_dataset = MANIFEST_FILE in names and any(here.glob("*/*.parquet"))
        if here.resolve() in visited or is_built_dataset:
            subfolders.clear()
            continue
        visited.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not _JUNK.fullmatch(name))
        yield from (here / name for name in sorted(names) if name == EXPORT_MARK_FILE or not _JUNK.fullmatch(name))


def _raise(error: OSError) -> None:
    raise error
