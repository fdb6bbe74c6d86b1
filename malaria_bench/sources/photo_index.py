"""Finds the photos that a list or a COCO file names."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from malaria_bench.formats.photos import PHOTO_SUFFIXES
from malaria_bench.sources.tree import RawFile, plain_path


def bare_stem(name: str) -> str:
    """Without a photo's suffix, since some tools write `a.jpg.xml`."""
    path = PurePosixPath(name.casefold())
    return path.stem if path.suffix in PHOTO_SUFFIXES else path.name


def nearest(files: Sequence[RawFile], other: RawFile) -> Sequence[RawFile]:
    """Those that share the most folders with `other`, as the files of one site or export do."""
    if len(files) < 2:
        return files
    within = ([file for file in files if file.path.is_relative_to(folder)] for folder in other.path.parents)
    return next(filter(None, within))


class PhotoIndex:
    """Finds photos by a path from another machine or folder, in any letter case."""

    def __init__(self, photos: Sequence[RawFile], *, by_stem: bool = False) -> None:
        self._by_stem = by_stem
        self._by_ending = defaultdict(list)
        for photo in photos:
            for ending in self._endings(str(photo.path)):
                self._by_ending[ending].append(photo)

    def find(self, path: str) -> list[RawFile]:
        """Those whose paths share the longest ending with `path`."""
        return next((self._by_ending[ending] for ending in self._endings(path) if ending in self._by_ending), [])

    def _endings(self, path: str) -> list[tuple[str, ...]]:
        *folders, name = plain_path(path).casefold().split("/")
        return [(*folders[start:], bare_stem(name) if self._by_stem else name) for start in range(len(folders) + 1)]
