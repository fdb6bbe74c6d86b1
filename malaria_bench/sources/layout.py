"""What users' COCO, VOC and YOLO folders have in common: split names, and annotation files beside photos."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import PurePosixPath

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import PHOTO_SUFFIXES
from malaria_bench.sources.records import RawField, Source
from malaria_bench.sources.tree import RawFile, RawTree, plain_path

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_LISTS = rf"({'|'.join(_SPLIT_WORDS)})\.txt"
CLASS_LISTS = r"(_?classes|labels)\.txt|[^/]+\.(names|labels)"
_ROLE_FOLDER = re.compile(r"(jpeg)?images?|imgs?|photos|labels?|annotations?|anns?|xmls?|txts?")


@dataclass(frozen=True)
class Annotation:
    objects: Objects
    normalised: bool = False
    size: tuple[int, int] | None = None


def split_named(names: Iterable[str]) -> str | None:
    """The split that the first telling name speaks of: `instances_val2017`, `Train` or `test_images`."""
    for name in names:
        splits = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
        if len(splits) == 1:
            return splits.pop()
    return None


def folders_that_differ(files: Sequence[RawFile]) -> Callable[[RawFile], tuple[str, ...]]:
    """A file's folders below those that all the files share, so that a wrapping folder's name says nothing."""
    levels = zip(*{file.path.parts[:-1] for file in files}, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return lambda file: file.path.parts[shared:-1]


def read_class_list(tree: RawTree) -> list[str]:
    file = tree.first(CLASS_LISTS)
    return [line.strip() for line in file.read_text().splitlines() if line.strip()] if file else []


def read_pairs(tree: RawTree, annotations: Sequence[RawFile], parse: Callable[[RawFile], Annotation]) -> Source:
    """One field a photo, with the annotation file that has its stem. A photo without one is unannotated."""
    source, photos = Source(), tree.photos
    paired = _pair(photos, annotations)
    if not paired:
        cause = f"holds {len(photos):,} photos and {len(annotations):,} annotation files, and none share a name"
        raise InputError(tree, cause, "Check --format, and name each annotation file after its photo.")
    for file in sorted(set(annotations) - set(paired.values()), key=lambda file: file.path):
        source.findings.add("Annotation files without a photo, left out", file)
    folders = folders_that_differ(photos)
    splits = _listed_splits(tree, photos) or {photo: _split_by_folder(photo, folders(photo)) for photo in photos}
    has_splits = any(splits.get(photo) for photo in paired)
    names = Counter((splits.get(photo), photo.path.name.casefold()) for photo in photos)
    by_path = max(names.values()) > 1
    for photo in photos:
        name = "/".join([*folders(photo), photo.path.name]) if by_path else photo.path.name
        split = splits.get(photo)
        field = RawField(photo=photo, file_name=name, sample_id="", split=split, annotated=False, boxes_on=None)
        if has_splits and split is None:
            source.findings.add("Photos in none of the source's splits, left out", photo)
        elif photo in paired:
            found = parse(paired[photo])
            source.fields.append(
                replace(
                    field, annotated=True, objects=found.objects, normalised=found.normalised, declared_size=found.size
                )
            )
        else:
            source.findings.add("Photos without an annotation file, kept as unannotated", photo)
            source.fields.append(field)
    return without_lone_split(source)


def without_lone_split(source: Source) -> Source:
    """Labelling tools call everything `train`, which is no split at all."""
    if {field.split for field in source.fields} == {"train"}:
        source.fields = [replace(field, split=None) for field in source.fields]
        source.notes.append("The source has only a training split, so it is split here, by patient.")
    return source


def _split_by_folder(photo: RawFile, differing: tuple[str, ...]) -> str | None:
    """A folder that all photos share counts only if a split is its whole name, as in an export of one split."""
    whole_names = (_SPLIT_WORDS.get(name.lower()) for name in reversed(photo.path.parts[1:-1][-2:]))
    return split_named(reversed(differing)) or next(filter(None, whole_names), None)


def _pair(photos: Sequence[RawFile], annotations: Sequence[RawFile]) -> dict[RawFile, RawFile]:
    """By path, apart from folders like `images` and `labels`; failing that, by a stem that is used once."""

    def place(file: RawFile) -> tuple[str, ...]:
        folders = (part.casefold() for part in file.path.parts[1:-1])
        return *(part for part in folders if not _ROLE_FOLDER.fullmatch(part)), bare_stem(file.path.stem)

    paired: dict[RawFile, RawFile] = {}
    for length in (None, 3, 2, 1):
        candidates: dict[tuple[str, ...], tuple[list[RawFile], list[RawFile]]] = defaultdict(lambda: ([], []))
        taken = {*paired, *paired.values()}
        for side, files in enumerate((photos, annotations)):
            for file in files:
                if file not in taken:
                    candidates[place(file)[-length if length else 0 :]][side].append(file)
        for same_photos, same_files in candidates.values():
            if len(same_photos) == len(same_files) == 1:
                paired[same_photos[0]] = same_files[0]
            elif length == 1 and same_photos and same_files:
                cause = (
                    f"cannot be paired, since {', '.join(map(str, [*same_photos, *same_files][1:4]))} share its name"
                )
                raise InputError(
                    same_photos[0], cause, "Keep one photo and one annotation file of each name in a folder."
                )
    return paired


def bare_stem(name: str) -> str:
    """Without a photo's suffix, since some tools write `a.jpg.xml`."""
    path = PurePosixPath(name.casefold())
    return path.stem if path.suffix in PHOTO_SUFFIXES else path.name


def _listed_splits(tree: RawTree, photos: Sequence[RawFile]) -> dict[RawFile, str | None]:
    """From `train.txt` and its like, which give a photo's stem or path on each line."""
    index = PhotoIndex(photos, by_stem=True)
    splits: dict[RawFile, str | None] = {}
    for file in tree.named(rf"(?<!layout/)(?<!segmentation/){SPLIT_LISTS}"):
        split = _SPLIT_WORDS[file.path.stem.lower()]
        for line in filter(None, map(str.strip, file.read_text().splitlines())):
            for photo in index.find(line):
                if splits.setdefault(photo, split) != split:
                    raise InputError(
                        file, f"lists {line}, which is also in the {splits[photo]} list", "Keep it in one."
                    )
    return splits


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
