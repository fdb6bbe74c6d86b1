"""The user's own Pascal VOC: an XML file for each photo."""

import numpy as np

from malaria_bench.core.labels import Objects
from malaria_bench.core.limits import MAX_RECORD_BYTES
from malaria_bench.data.builder import Builder
from malaria_bench.formats.voc import parse_voc
from malaria_bench.sources.layout import Annotation, class_lists, read_pairs
from malaria_bench.sources.photo_index import bare_stem
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawFile, RawTree


def read(tree: RawTree, builder: Builder) -> Source:
    photo_stems = {bare_stem(photo.path.stem) for photo in tree.photos}
    files = tree.named(r"[^/]+\.xml")
    parsed = {
        file: parse_voc(file.read_bytes(MAX_RECORD_BYTES), file)
        for file in files
        if bare_stem(file.path.stem) in photo_stems
    }
    written = sorted(
        {name for voc in parsed.values() for name in voc.names}, key=lambda name: (name.casefold(), name.swapcase())
    )
    spellings: dict[str, str] = {}
    for name in [*next(iter(class_lists(tree).values()), []), *written]:
        spellings.setdefault(name.casefold(), name)
    categories = {name: category for category, name in enumerate(spellings, 1)}

    def annotation(file: RawFile) -> Annotation:
        voc = parsed[file]
        numbers = np.array([categories[name.casefold()] for name in voc.names], np.int64)
        return Annotation(Objects(voc.boxes, numbers, voc.difficult), size=voc.size)

    source = read_pairs(tree, files, annotation, {})
    source.classes = tuple(spellings.values())
    if difficult := sum(int(field.objects.crowd.sum()) for field in source.fields):
        source.notes.append(f"{difficult:,} boxes marked difficult are regions that their class ignores.")
    return source
