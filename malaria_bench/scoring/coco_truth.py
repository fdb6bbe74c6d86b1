"""A plain COCO file as the truth, with no dataset built."""

import codecs
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Classes, Field
from malaria_bench.core.limits import read_bounded
from malaria_bench.formats.coco import Id, parse_coco
from malaria_bench.formats.samples import SAMPLES_FILE, read_samples
from malaria_bench.scoring.truth import Truth


def read_coco_truth(path: Path) -> Truth:
    """Diagnoses come from the images' own keys, or from a `samples.csv` beside the file."""
    coco = parse_coco(read_bounded(path).removeprefix(codecs.BOM_UTF8), path)
    if (negative := (coco.boxes[:, 2] < 0) | (coco.boxes[:, 3] < 0)).any():
        raise InputError(path, f"annotations[{negative.argmax()}] has a negative width or height", "Correct it there.")
    if len(set(coco.names)) < len(coco.names):
        raise InputError(path, "gives two categories the same name", "Merge them, or rename one.")
    table = path.with_name(SAMPLES_FILE)
    diagnoses = read_samples(table) if table.is_file() else {}
    keys = [image.id for image in coco.images]
    fields = []
    for image, image_id, objects in zip(coco.images, _whole_ids(keys), coco.objects_by_image(), strict=True):
        name = image.file_name or str(image.id)
        sample = name if image.sample_id is None else str(image.sample_id)
        known = diagnoses.get(sample, image)
        if known.label not in (0, 1, None):
            raise InputError(path, f"image {image.id!r} has the label {known.label}", "Write 1, 0 or null.")
        field = Field(
            image_id=image_id,
            file_name=name,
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


def _whole_ids(keys: list[Id]) -> list[int]:
    """The file's own ids where they are numbers; otherwise their places in order, with `img2` before `img10`."""
    texts = list(map(str, keys))
    if all(text.isdecimal() and len(text) < 19 and text == str(int(text)) for text in texts):
        return list(map(int, texts))
    places = {text: place for place, text in enumerate(sorted(texts, key=lambda text: (len(text), text)), 1)}
    return [places[text] for text in texts]
