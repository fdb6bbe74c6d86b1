"""The user's own COCO data: a JSON file for each split, or one for all."""

import re
from pathlib import PurePosixPath

import numpy as np

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Objects
from malaria_bench.core.limits import MAX_BYTES
from malaria_bench.data.builder import Builder
from malaria_bench.data.manifest import SPLITS
from malaria_bench.formats.coco import Coco, CocoImage, in_number_order, parse_coco
from malaria_bench.sources.own_splits import (
    MISSING_PHOTOS,
    are_named_by_a_tool,
    folders_that_differ,
    note_rest_is_training,
    split_named,
    without_lone_split,
)
from malaria_bench.sources.photo_index import ByFolder, PhotoIndex
from malaria_bench.sources.records import RawField, Source
from malaria_bench.sources.tree import RawFile, RawTree, plain_path

_SURELY_COCO = re.compile(r"train|trainval|val|valid|validation|test|_annotations\.coco|instances_\w+", re.IGNORECASE)


def read(tree: RawTree, builder: Builder) -> Source:
    source = Source()
    splits = _annotation_files(tree, source)
    documents = {file: parse_coco(file.read_text(MAX_BYTES), file) for file in splits}
    categories = _name_classes(list(documents.values()), source)
    photos = _find_photos(documents, splits, PhotoIndex(tree.photos))
    held_out = {photo for file, split in splits.items() if split for photo in photos[file]}
    for file, coco in documents.items():
        renumbered = np.array([0, *(categories.get(name.strip().casefold(), 0) for name in coco.names)])
        split, lost = splits[file] or ("train" if held_out else None), []
        for image, photo, found in zip(coco.images, photos[file], coco.objects_by_image(), strict=True):
            if photo is None:
                lost.append(image.file_name)
                source.findings.add(MISSING_PHOTOS, image.file_name)
            elif splits[file] or photo not in held_out:
                objects = Objects(found.boxes, renumbered[found.categories], found.crowd)
                source.fields.append(_field(image, photo, split, objects, file))
        if lost:
            source.missing.append(f"{file.inner_path} lists {len(lost):,} photos that are not there, such as {lost[0]}")
        source.origin = source.origin if coco.origin == "real" else coco.origin
    used = {field.photo for field in source.fields}
    for photo in tree.photos:
        if photo not in used:
            source.findings.add("Photos that no COCO file lists, left out", photo)
    return without_lone_split(source)


def _annotation_files(tree: RawTree, source: Source) -> dict[RawFile, str | None]:
    """Each with its split, in the splits' order. Files that name no split count unless others name train and more."""
    every = tree.named(r"[^/]+\.json")
    files = [
        file for file in every if _SURELY_COCO.fullmatch(file.path.stem) or b'"images"' in file.read_bytes(MAX_BYTES)
    ]
    if not (files := files or every[:1]):
        raise InputError(tree, "holds no JSON file", "Add train.json, val.json and test.json, or one COCO file.")
    folders = folders_that_differ(files)
    own = {file: split_named([file.path.stem]) for file in files}
    if are_named_by_a_tool(own, folders):
        own = dict.fromkeys(files)
    splits = {file: own[file] or split_named(reversed(folders(file))) for file in files}
    if not any(splits.values()):
        return splits
    if "train" in splits.values() and set(splits.values()) - {"train", None}:
        for file in [file for file in files if splits[file] is None]:
            source.findings.add("COCO files that name no split, left out", file)
            del splits[file]
    elif None in splits.values() and "train" not in splits.values():
        note_rest_is_training(source, {name for file in files if not own[file] for name in folders(file)})
    return {file: split for split in (None, *SPLITS) for file in splits if splits[file] == split}


def _name_classes(documents: list[Coco], source: Source) -> dict[str, int]:
    """Classes are matched between files by name. An id 0 that no file uses is a placeholder."""
    first: dict[str, tuple[str, str]] = {}
    for coco in documents:
        used = set(coco.categories.tolist())
        for category, (own_id, name) in enumerate(zip(coco.category_ids, map(str.strip, coco.names), strict=True), 1):
            if category in used or str(own_id) != "0" or len(coco.names) == 1:
                first.setdefault(name.casefold(), (name, str(own_id)))
    source.class_ids = dict(sorted(first.values(), key=lambda pair: in_number_order(pair[1])))
    source.classes = tuple(source.class_ids)
    return {name.casefold(): category for category, name in enumerate(source.classes, 1)}


def _find_photos(
    documents: dict[RawFile, Coco], splits: dict[RawFile, str | None], index: PhotoIndex
) -> dict[RawFile, list[RawFile | None]]:
    """Each image's photo. One that only shares a name with it will do, unless it is surely another image's."""
    found = {
        file: [_find_photo(image, file, splits[file], index) for image in coco.images]
        for file, coco in documents.items()
    }
    taken = {photo for matches in found.values() for photo, is_sure in matches if is_sure}
    return {
        file: [photo if is_sure or photo not in taken else None for photo, is_sure in matches]
        for file, matches in found.items()
    }


def _find_photo(image: CocoImage, file: RawFile, split: str | None, index: PhotoIndex) -> tuple[RawFile | None, bool]:
    """The likeliest photo, and whether its folders agree with the image's path or, for a bare name, its split."""
    if not image.file_name:
        raise InputError(file, f"gives image {image.id} no file_name", "Name each image's photo.")
    path = PurePosixPath(plain_path(image.file_name))
    found = index.find(image.file_name)
    for narrowed in (
        lambda photo: photo.path == file.path.parent / path,
        lambda photo: photo.path.name == path.name,
        lambda photo: split_named(reversed(photo.path.parts[1:-1])) == split,
    ):
        if len(found) > 1:
            found = list(filter(narrowed, found)) or found
    if len(found) > 1 and len(found := ByFolder(found).nearest(file)) > 1:
        cause = f"lists {image.file_name}, which could be {found[0]} or {found[1]}"
        raise InputError(file, cause, "Write file_name as the path from the JSON file's folder.")
    if not found:
        return None, False
    if path.parent.name:
        return found[0], path.parent.name.casefold() == found[0].path.parent.name.casefold()
    return found[0], split is None or split_named(folders_that_differ([file, *found])(found[0])) in (None, split)


def _field(image: CocoImage, photo: RawFile, split: str | None, objects: Objects, file: RawFile) -> RawField:
    if not 0 <= (image.parasitemia or 0) < np.inf:
        raise InputError(file, f"gives image {image.id} a parasitemia below 0", "Write parasites per µL, or null.")
    return RawField(
        photo=photo,
        file_name=image.file_name,
        sample_id="" if image.sample_id is None else str(image.sample_id).strip(),
        annotated=image.annotated,
        objects=objects,
        boxes_on=None,
        declared_size=(image.width, image.height) if image.width and image.height else None,
        split=split,
        image_id=int(image.id) if re.fullmatch(r"-?[1-9][0-9]{0,17}|0", str(image.id)) else None,
        label=image.label,
        parasitemia=image.parasitemia,
        region_id=None if image.region_id is None else str(image.region_id),
        box_source=image.box_source or "source",
    )
