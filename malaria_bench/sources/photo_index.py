"""Finds the photos that a list or a COCO file names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from malaria_bench.formats.photos import PHOTO_SUFFIXES
from malaria_bench.sources.tree import RawFile, plain_path


def bare_stem(name: str) -> str:
    """Without a photo's suffix, since some tools write `a.jpg.xml`."""
    path = PurePosixPath(name.casefold())
    return path.stem if path.suffix in PHOTO_SUFFIXES else path.name


class ByFolder:
    """Finds the files that share the most folders with another, as those of one site or export do."""

    def __init__(self, files: Iterable[RawFile]) -> None:
        self._below = defaultdict(list)
        for file in files:
            for depth in range(len(file.path.parts)):
                self._below[file.path.parts[:depth]].append(file)

    def nearest(self, other: RawFile) -> list[RawFile]:
        folders = (other.path.parts[:depth] for depth in reversed(range(len(other.path.parts))))
        return next((self._below[folder] for folder in folders if folder in self._below), [])


class PhotoIndex:
    """Finds photos by a path from another machine or folder, in any letter case."""

    def __init__(self, photos: Sequence[RawFile], *, by_stem: bool = False) -> None:
        self._by_stem = by_stem
        self._by_ending = defaultdict(list)
        self._namesakes: dict[tuple[RawFile, int], ByFolder] = {}
        for photo in photos:
            for ending in self._endings(str(photo.path)):
                self._by_ending[ending].append(photo)

    def find(self, path: str) -> list[RawFile]:
        """Those whose paths share the longest ending with `path`."""
        return next((self._by_ending[ending] for ending in self._endings(path) if ending in self._by_ending), [])

    def find_near(self, path: str, other: RawFile) -> list[RawFile]:
        if len(found := self.find(path)) < 2:
            return found
        if (key := (found[0], len(found))) not in self._namesakes:
            self._namesakes[key] = ByFolder(found)
        return self._namesakes[key].nearest(other)

    def _endings(self, path: str) -> list[tuple[str, ...]]:
        *folders, name = plain_path(path).casefold().split("/")
        return [(*folders[start:], bare_stem(name) if self._by_stem else name) for start in range(len(folders) + 1)]
