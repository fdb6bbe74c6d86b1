"""Matching a download's photos with its annotation files, and accounting for the files that are left over."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

from malaria_bench.core.errors import InputError
from malaria_bench.sources.records import Findings
from malaria_bench.sources.tree import RawFile, RawTree

Key = TypeVar("Key", bound=Hashable)
NO_PHOTO = "Annotation files without a photo, left out"
NO_ANNOTATION = "Photos without an annotation file, kept as unannotated"


def by_key(files: Iterable[tuple[Key, RawFile]], findings: Findings) -> dict[Key, RawFile]:
    """One file for each key. A second copy is dropped; a second file with other content is refused."""
    kept: dict[Key, RawFile] = {}
    for key, file in files:
        first = kept.setdefault(key, file)
        if first is file:
            continue
        if first.size != file.size or first.read_bytes() != file.read_bytes():
            raise InputError(file, f"stands for the same thing as {first}, but differs", "Remove one of the two.")
        findings.add("Second copies of a file, left out", file)
    return kept


def pair(
    photos: Iterable[tuple[Key, RawFile]], annotations: Iterable[tuple[Key, RawFile]], findings: Findings
) -> list[tuple[Key, RawFile, RawFile | None]]:
    """Each photo with the annotation file of the same key, if there is one."""
    photo_of, annotation_of = by_key(photos, findings), by_key(annotations, findings)
    for key, annotation in annotation_of.items():
        if key not in photo_of:
            findings.add(NO_PHOTO, annotation)
    for key, photo in photo_of.items():
        if key not in annotation_of:
            findings.add(NO_ANNOTATION, photo)
    return [(key, photo, annotation_of.get(key)) for key, photo in photo_of.items()]


def account_for_photos(tree: RawTree, used: Iterable[RawFile], layout: str, findings: Findings) -> None:
    """Report the photos that lie outside the `layout`, and refuse a download that has none inside it."""
    used, packed = set(used), tree.named(r"[^/]+\.(?:zip|tar|t?gz|rar|7z)")
    strays = [photo for photo in tree.photos if photo not in used]
    if not used:
        seen = f"; it has others, such as {strays[0].inner_path}" if strays else ""
        fix = f"Unpack {packed[0]} first." if packed else "Pass the download's folder or zip files as --raw."
        raise InputError(tree, f"has no photos laid out as {layout}{seen}", fix)
    for photo in strays:
        findings.add(f"Photos that are not laid out as {layout}, left out", photo)
    for archive in packed:
        findings.add("Archives that must be unpacked before they can be read, left out", archive)
