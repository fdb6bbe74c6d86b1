"""A plain COCO file as the truth, with no dataset built."""

import codecs
from collections.abc import Set
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.core.labels import Classes, Field
from malaria_bench.core.limits import read_bounded
from malaria_bench.core.progress import note
from malaria_bench.formats.coco import CocoImage, Id, in_number_order, parse_coco
from malaria_bench.formats.escaping import plain
from malaria_bench.formats.samples import SAMPLES_FILE, match_samples, other_spellings, read_samples
from malaria_bench.scoring.truth import Truth


def is_coco_file(data: PathLike) -> bool:
    return str(data).lower().endswith((".json", ".json.gz"))


def read_coco_truth(path: Path) -> Truth:
    """Diagnoses come from the images' own keys, or from a `samples.csv` beside the file."""
    coco = parse_coco(read_bounded(path).removeprefix(codecs.BOM_UTF8), path)
    if (negative := (coco.boxes[:, 2] < 0) | (coco.boxes[:, 3] < 0)).any():
        raise InputError(path, f"annotations[{negative.argmax()}] has a negative width or height", "Correct it there.")
    if len(set(coco.names)) < len(coco.names):
        raise InputError(path, "gives two categories the same name", "Merge them, or rename one.")
    table = path.with_name(SAMPLES_FILE)
    listed = read_samples(table) if table.is_file() else {}
    samples = _samples(coco.images, listed.keys())
    diagnoses = {own: listed[row] for own, row in match_samples(set(samples), listed.keys()).items()}
    if listed and not diagnoses:
        note(plain(f"warning: {table} lists samples such as {min(listed)!r}, and none of {path.name}'s."))
    keys = [image.id for image in coco.images]
    fields = []
    for image, sample, image_id, objects in zip(
        coco.images, samples, _whole_ids(keys), coco.objects_by_image(), strict=True
    ):
        known = diagnoses.get(sample, image)
        field = Field(
            image_id=image_id,
            file_name=image.file_name or str(image.id),
            width=image.width or 0,
            height=image.height or 0,
            sample_id=sample,
            label=known.label,
            parasitemia=known.parasitemia,
            annotated=image.annotated,
            objects=objects,
        )
        fields.append(field)
    classes = Classes(tuple(coco.names))
    return Truth(fields, classes, str(path), origin=coco.origin, image_keys=keys, category_keys=coco.category_ids)


def _samples(images: list[CocoImage], listed: Set[str]) -> list[str]:
    """A photo of no known sample is its own."""
    given = ["" if image.sample_id is None else str(image.sample_id).strip() for image in images]
    joined = other_spellings(set(given), listed)
    return [joined.get(own, own) or image.file_name or str(image.id) for own, image in zip(given, images, strict=True)]


def _whole_ids(keys: list[Id]) -> list[int]:
    """The file's own ids where they are numbers; otherwise their places in order, with `img2` before `img10`."""
    texts = list(map(str, keys))
    if all(text.isdecimal() and len(text) < 19 and text == str(int(text)) for text in texts):
        return list(map(int, texts))
    places = {text: place for place, text in enumerate(sorted(texts, key=in_number_order), 1)}
    return [places[text] for text in texts]
