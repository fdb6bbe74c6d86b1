"""What users' VOC and YOLO folders have in common: an annotation file for each photo, and a list of classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Objects
from malaria_bench.core.limits import check_class_count
from malaria_bench.sources.own_splits import (
    CVAT_FOLDER,
    Places,
    folders_that_differ,
    heeded_lists,
    note_rest_is_training,
    photo_splits,
    split_named,
    without_lone_split,
)
from malaria_bench.sources.pairing import NO_ANNOTATION, NO_PHOTO
from malaria_bench.sources.photo_index import bare_stem
from malaria_bench.sources.records import RawField, Source
from malaria_bench.sources.tree import RawFile, RawTree

CLASS_LISTS = r"(_?classes|labels)\.txt|[^/]+\.(names|labels)"
# The word in a folder's name that says what it holds, as opposed to whose it is: `images`, or half of `train_labels`.
_ROLES = f"{CVAT_FOLDER}|(jpeg)?images?|imgs?|photos|data|labels?|annotations?|anns?|xmls?|txts?"
ROLE = re.compile(rf"(?i)[ _-]?(?<![a-z])({_ROLES})(?![a-z])")


@dataclass(frozen=True)
class Annotation:
    objects: Objects
    normalised: bool = False
    size: tuple[int, int] | None = None


def class_lists(tree: RawTree) -> dict[RawFile, list[str]]:
    """From the top folder down."""
    files = sorted(tree.named(CLASS_LISTS), key=lambda file: len(file.path.parts))
    lists = {file: [line.strip() for line in file.read_text().splitlines() if line.strip()] for file in files}
    for file, names in lists.items():
        check_class_count(file, len(names))
    return {file: names for file, names in lists.items() if names}


def read_pairs(
    tree: RawTree, annotations: Sequence[RawFile], parse: Callable[[RawFile], Annotation], places: Places
) -> Source:
    """One field a photo, with the annotation file that has its stem. A photo without one is unannotated."""
    source, photos = Source(), tree.photos
    paired = _pair(photos, annotations)
    if not paired:
        cause = f"holds {len(photos):,} photos and {len(annotations):,} annotation files, and none share a name"
        raise InputError(tree, cause, "Check --format, and name each annotation file after its photo.")
    for file in sorted(set(annotations) - set(paired.values()), key=lambda file: file.path):
        source.findings.add(NO_PHOTO, file)
    folders, splits = folders_that_differ(photos), photo_splits(tree, places, source.findings)
    named = {splits[photo] for photo in paired}
    if None in named and len(named) > 1 and "train" not in named:
        by_folder = [] if places or heeded_lists(tree, places) else paired
        note_rest_is_training(source, {name for photo in by_folder for name in folders(photo)})
        splits = {photo: split or "train" for photo, split in splits.items()}
    by_path = max(Counter((splits[photo], photo.path.name.casefold()) for photo in photos).values()) > 1
    for photo in photos:
        name = "/".join([*folders(photo), photo.path.name]) if by_path else photo.path.name
        field = RawField(photo=photo, file_name=name, sample_id="", split=splits[photo], annotated=False, boxes_on=None)
        if any(named) and field.split is None:
            source.findings.add("Photos in none of the source's splits, left out", photo)
        elif photo in paired:
            found = parse(paired[photo])
            source.fields.append(
                replace(
                    field, annotated=True, objects=found.objects, normalised=found.normalised, declared_size=found.size
                )
            )
        else:
            source.findings.add(NO_ANNOTATION, photo)
            source.fields.append(field)
    return without_lone_split(source)


def _place(file: RawFile) -> tuple[str, ...]:
    folders = (ROLE.sub("", name.casefold()) for name in file.path.parts[:-1])
    return *filter(None, folders), bare_stem(file.path.stem)


def _pair(photos: Sequence[RawFile], annotations: Sequence[RawFile]) -> dict[RawFile, RawFile]:
    """By path, apart from folders like `images` and `labels`; failing that, by an ending that is used once."""
    places = {file: _place(file) for file in (*photos, *annotations)}
    paired: dict[RawFile, RawFile] = {}
    for start in (0, -3, -2, -1):
        # A stray in one patient's folder is no other's partner, but people do move a photo between splits.
        folders = {file.path.parent for pair in paired.items() for file in pair}
        settled = {folder for folder in folders if not split_named(folder.parts[-2:])}
        alike: dict[tuple[str, ...], tuple[list[RawFile], list[RawFile]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((photos, annotations)):
            for file in files:
                alike[places[file][start:]][side].append(file)
        for same_photos, same_files in alike.values():
            if len(same_photos) == len(same_files) == 1:
                if not {same_photos[0].path.parent, same_files[0].path.parent} <= settled:
                    paired[same_photos[0]] = same_files[0]
            elif same_photos and same_files and (start == 0 or (start == -1 and paired.keys().isdisjoint(same_photos))):
                others = ", ".join(map(str, [*same_photos, *same_files][1:4]))
                fix = "Keep one photo and one annotation file of each name in a folder."
                raise InputError(same_photos[0], f"cannot be paired, since {others} share its name", fix)
    return paired
