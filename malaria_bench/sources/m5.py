"""M5: `{Images,Annotations}/{HCM,LCM}/{train,val,test}/{100x,400x,1000x}/`, with Pascal VOC boxes."""

import re
from collections import Counter, defaultdict

import numpy as np

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Objects, categories_of
from malaria_bench.core.limits import MAX_RECORD_BYTES, LimitError
from malaria_bench.data.builder import Builder
from malaria_bench.formats.voc import parse_voc
from malaria_bench.sources.pairing import account_for_photos, pair
from malaria_bench.sources.records import Findings, RawField, Source
from malaria_bench.sources.tree import RawFile, RawTree

_MICROSCOPES = {"hcm": "hcm", "olympus": "hcm", "lolympus": "hcm", "lcm": "lcm", "china": "lcm"}
_SPLITS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}
# A part that was zipped on its own repeats a folder, so other folders may stand between the three levels.
_ANY = "(?:.*/)?"
_LEVELS = (f"(?:[HL]CM_)?({'|'.join(names)})/" for names in (_MICROSCOPES, _SPLITS, ("100x", "400x", "1000x")))
_PLACE = f"{_ANY}{_ANY.join(_LEVELS)}{_ANY}[^/]+"
_LAYOUT = "<HCM|LCM>/<train|val|test>/<100x|400x|1000x>/<region>.png"
_PREFIX = re.compile(r"^[HL]CM_", re.IGNORECASE)
_SLIDE = re.compile(r"(?:^|_)(CM\d+)_", re.IGNORECASE)
_FEW_PHOTOS = 2


def read(tree: RawTree, builder: Builder) -> Source:
    source = Source()
    findings, photos = source.findings, tree.match(rf"{_PLACE}\.(?:png|jpe?g|tiff?)")
    account_for_photos(tree, (photo for photo, _ in photos), _LAYOUT, findings)
    annotations = tree.match(rf"{_PLACE}\.xml")
    for stray in tree.named(rf"{_PLACE}\.txt"):
        findings.add("YOLO text files among the annotations, not read", stray)

    keyed = [[(_key(file, place), file) for file, place in files] for files in (photos, annotations)]
    for (config, split, _), photo, annotation in pair(keyed[0], keyed[1], findings):
        region, objects = _region(photo), None if annotation is None else _objects(annotation, builder, findings)
        slide = _SLIDE.search(region)
        if slide is None:
            findings.add("Photos whose name gives no slide, each region made its own sample", photo)
        field = RawField(
            photo=photo,
            file_name=_PREFIX.sub("", photo.path.name),
            sample_id=slide[1].upper() if slide else region,
            label=1,
            annotated=objects is not None,
            objects=Objects() if objects is None else objects,
            config=config,
            split=split,
            region_id=region,
        )
        source.fields.append(field)

    _check_regions(source.fields, len(builder.configs), findings)
    source.notes.append(_slides_across_splits(source.fields))
    if unboxed := _unboxed_parts(source.fields):
        source.missing.append(f"the annotations of {', '.join(unboxed)} are missing")
    return source


def _region(file: RawFile) -> str:
    """The name that a region's six views share."""
    return re.sub(r"_\d+x$", "", _PREFIX.sub("", "".join(file.path.stem.split())), flags=re.IGNORECASE)


def _key(file: RawFile, place: re.Match[str]) -> tuple[str, str, str]:
    microscope, split, magnification = map(str.lower, place.groups())
    return f"{_MICROSCOPES[microscope]}-{magnification}", _SPLITS[split], _region(file).casefold()


def _objects(file: RawFile, builder: Builder, findings: Findings) -> Objects | None:
    content = file.read_bytes(MAX_RECORD_BYTES)
    try:
        voc = parse_voc(content, file)
    except LimitError:
        raise
    except InputError as error:  # the published set is known to hold such files
        findings.add(
            "XML files that cannot be read, their photos kept as unannotated", f"{file.inner_path} {error.cause}"
        )
        return None
    names = [name.casefold() for name in voc.names]
    if names != voc.names:
        findings.add("XML files with a class in other letter case, read in lower case", file)
    categories = np.array(categories_of(names, builder.classes, file), np.int64)
    return Objects(voc.boxes, categories, np.zeros(len(names), bool))


def _check_regions(fields: list[RawField], views: int, findings: Findings) -> None:
    splits = defaultdict(list)
    for field in fields:
        splits[field.region_id].append(field.split)
    for region, of_views in splits.items():
        if len(of_views) < views:
            findings.add("Regions with fewer than six views, kept", f"{region} ({len(of_views)})")
        if len(set(of_views)) > 1:
            findings.add("Regions whose views lie in different splits, kept as published", region)


def _slides_across_splits(fields: list[RawField]) -> str:
    splits = Counter(slide for slide, _ in {(field.sample_id, field.split) for field in fields})
    return f"Slides in more than one split: {sum(count > 1 for count in splits.values()):,} of {len(splits):,}."


def _unboxed_parts(fields: list[RawField]) -> list[str]:
    """Configs, or their splits, that have no annotations at all. The download lacks them only for single photos."""
    boxed = {(field.config, field.split) for field in fields if field.annotated}
    boxed_configs = {config for config, _ in boxed}
    parts = {
        f"{config} {split}" if config in boxed_configs else config
        for (config, split), photos in Counter((field.config, field.split) for field in fields).items()
        if config not in boxed_configs or ((config, split) not in boxed and photos > _FEW_PHOTOS)
    }
    return sorted(parts)
