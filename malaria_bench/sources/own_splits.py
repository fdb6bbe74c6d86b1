"""The split of a user's own data, from its lists of photos and the names of its files and folders."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath

from malaria_bench.core.errors import InputError
from malaria_bench.sources.photo_index import PhotoIndex
from malaria_bench.sources.records import Findings, Source
from malaria_bench.sources.tree import RawFile, RawTree, plain_path

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_LISTS = rf"(?<!layout/)(?<!segmentation/)(?:autosplit_)?({'|'.join(_SPLIT_WORDS)})\.txt"
_FILLERS = {
    "set",
    "data",
    "dataset",
    "split",
    "obj",
    "image",
    "images",
    "img",
    "imgs",
    "photos",
    "labels",
    "annotations",
}
CVAT_FOLDER = "obj_train_data"  # of every export, whatever it is for
MISSING_PHOTOS = "Listed photos that are missing, left out"

Places = Mapping[str, str]  # the folders and lists of photos that a settings file names, each with its split
Folders = Callable[[RawFile], tuple[str, ...]]


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower().replace(CVAT_FOLDER, "")))


def split_named(names: Iterable[str]) -> str | None:
    """The split that the first telling name speaks of: `instances_val2017`, `Train` or `test_images`."""
    for name in names:
        splits = {_SPLIT_WORDS[word] for word in _words(name) & _SPLIT_WORDS.keys()}
        if len(splits) == 1:
            return splits.pop()
    return None


def are_named_by_a_tool(splits: Mapping[RawFile, str | None], folders: Folders) -> bool:
    """Labelling tools call every export `train`, as in `train/train.txt` beside `test/train.txt`."""
    by_folder = {split_named(reversed(folders(file))) for file in splits}
    return set(splits.values()) == {"train"} and len(by_folder) > 1 and not by_folder <= {None, "train"}


def note_rest_is_training(source: Source, folders: Iterable[str]) -> None:
    """With no `train` beside it, a folder such as `RDT test positive` may be no split at all."""
    source.notes.append(
        "The source names no training split, so the photos outside its other splits are used for training."
    )
    telling = {name: split for name in folders if (split := split_named([name]))}
    if len(set(telling.values())) == 1:
        source.doubtful_split = min(
            (name for name in telling if _words(name) - {*_SPLIT_WORDS, *_FILLERS}), default=None
        )


def folders_that_differ(files: Sequence[RawFile]) -> Folders:
    """A file's folders below those that all the files share, so that a wrapping folder's name says nothing."""
    levels = zip(*{file.path.parts[:-1] for file in files}, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return lambda file: file.path.parts[shared:-1]


def split_lists(tree: RawTree, places: Places) -> dict[RawFile, str]:
    """`train.txt` and its like, which give a photo's stem or path on each line."""
    lists = {file: _SPLIT_WORDS[found[1].lower()] for file, found in tree.match(_SPLIT_LISTS)}
    for place, split in places.items():
        if place.lower().endswith(".txt"):
            lists = dict.fromkeys(tree.named(re.escape(_last_names(place, 1))), split) | lists
    return lists


def heeded_lists(tree: RawTree, places: Places) -> dict[RawFile, str]:
    lists = split_lists(tree, places)
    return {} if are_named_by_a_tool(lists, folders_that_differ(tree.photos)) else lists


def photo_splits(tree: RawTree, places: Places, findings: Findings) -> dict[RawFile, str | None]:
    """A split that has a list holds only what it lists of that export. Other photos go by their folders."""
    splits, exports = _listed_splits(tree, heeded_lists(tree, places), findings)
    folders = folders_that_differ(tree.photos)
    by_folder = {photo: _split_by_folder(photo, folders(photo), places) for photo in tree.photos}
    if {*splits.values(), *by_folder.values()} - {None} == {"train"}:  # no split at all, so no photo is outside it
        by_folder = dict.fromkeys(by_folder, "train")
    for photo, split in by_folder.items():
        if photo not in splits and split in exports and not exports[split].isdisjoint(photo.path.parents):
            by_folder[photo] = None
    return by_folder | splits


def without_lone_split(source: Source) -> Source:
    """Labelling tools call everything `train`, which is no split at all."""
    if {field.split for field in source.fields} == {"train"}:
        source.fields = [replace(field, split=None) for field in source.fields]
        source.notes.append("The source has only a training split, so it is split here, by patient.")
    return source


def _split_by_folder(photo: RawFile, differing: tuple[str, ...], places: Places) -> str | None:
    """A folder that all photos share counts only if a split is its whole name, as in an export of one split."""
    whole_names = (_SPLIT_WORDS.get(name.lower()) for name in reversed(photo.path.parts[1:-1][-2:]))
    named = split_named(reversed(differing)) or next(filter(None, whole_names), None)
    placed = [split for place, split in places.items() if f"/{_last_names(place, 2)}/" in f"/{photo.path}".casefold()]
    is_elsewhere = named in places.values() and named not in placed  # as with `val: test` beside `test: holdout`
    return placed[0] if placed and (is_elsewhere or not named) else named


def _last_names(path: str, count: int) -> str:
    """The end of a path, which is all that holds when it was written on another machine."""
    return "/".join([name for name in plain_path(path).casefold().split("/") if name.strip(".")][-count:])


def _listed_splits(
    tree: RawTree, lists: Mapping[RawFile, str], findings: Findings
) -> tuple[dict[RawFile, str], dict[str, set[PurePosixPath]]]:
    """Each listed photo's split; and for each split, the folders that hold a list of it and that list's photos."""
    index = PhotoIndex(tree.photos, by_stem=True)
    splits: dict[RawFile, str] = {}
    exports: dict[str, set[PurePosixPath]] = {}
    for file, split in lists.items():
        folders = {file.path.parent}
        for line in filter(None, map(str.strip, file.read_text().splitlines())):
            if not (photos := index.find_near(line, file)):
                findings.add(MISSING_PHOTOS, line)
            for photo in photos:
                folders.add(photo.path.parent)
                if splits.setdefault(photo, split) != split:
                    cause = f"lists {line}, which is also in the {splits[photo]} list"
                    raise InputError(file, cause, "Keep it in one.")
        exports.setdefault(split, set()).add(PurePosixPath(posixpath.commonpath(folders)))
    return splits, exports
