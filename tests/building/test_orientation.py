"""Boxes sit on their objects in every decoder, whichever way up they were drawn."""

from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from malaria_bench import build, export
from malaria_bench.data.store import open_dataset
from malaria_bench.formats.photos import decode
from tests.building import made


def as_shown(box, orientation):
    """Where Pillow puts a box when it turns the photo."""
    made.save("probe.png", made.film([box]), orientation)
    shown = ImageOps.exif_transpose(Image.open("probe.png"))
    return list(cv2.boundingRect((np.asarray(shown)[..., 1] < 100).astype(np.uint8))), shown.size


def lay_out(format, orientation, frame, pixels=None):
    boxes, sizes = zip(*(as_shown(box, orientation if frame == "upright" else 1) for box in made.BOXES), strict=True)
    if format == "coco":
        document = made.coco(samples=1, fields=1)
        document["images"][0] |= dict(zip(("width", "height"), sizes[0], strict=True))
        for row, box in zip(document["annotations"], boxes, strict=True):
            row["bbox"] = box
        made.rewrite(document)
    else:
        made.write(f"raw/p00_0.{'xml' if format == 'voc' else 'txt'}", getattr(made, f"{format}_text")(boxes, sizes[0]))
    made.save("raw/images/p00_0.jpg", made.film() if pixels is None else pixels, orientation, quality=95)


@pytest.mark.parametrize("frame", ["stored", "upright"])
@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_boxes_end_on_the_stored_pixels(format, orientation, frame):
    lay_out(format, orientation, frame)
    field = made.fields_of(build("own", "raw", format=format))[0]
    assert (field.width, field.height, field.objects.boxes.tolist()) == (made.WIDTH, made.HEIGHT, made.BOXES)


def test_each_site_s_boxes_are_turned_its_own_way():
    for seed, frame in enumerate(("stored", "upright")):
        boxes, sizes = zip(*(as_shown(box, 6 if frame == "upright" else 1) for box in made.BOXES), strict=True)
        made.write(f"raw/{frame}/{seed}.txt", made.yolo_text(boxes, sizes[0]))
        made.save(f"raw/{frame}/{seed}.jpg", made.film(seed=seed), 6, quality=95)
    fields = made.fields_of(build("own", "raw", format="yolo"))
    assert [field.objects.boxes.tolist() for field in fields] == [made.BOXES] * 2


def test_every_decoder_shows_the_box_on_its_object_and_no_pixel_changes():
    lay_out("coco", 6, "upright")
    built = build("own", "raw", format="coco")
    content, row = open_dataset(built).split("train").photo(0), made.stock()["train"][0]
    exported = export(built, "out") / "images/train/p00_0.jpg"

    assert np.array_equal(Image.open(BytesIO(content)), Image.open("raw/images/p00_0.jpg"))
    assert Path("raw/images/p00_0.jpg").read_bytes().endswith(content[content.index(b"\xff\xda") :])
    for pixels in (row["image"], decode(content), cv2.imread(exported), ImageOps.exif_transpose(Image.open(exported))):
        assert made.sit_on_squares(pixels, row["objects"]["bbox"])


def test_where_nothing_shows_the_way_up_the_user_is_asked(cli):
    lay_out("yolo", 6, "upright", pixels=made.film([]))
    command = ("build", "own", "--raw", "raw", "--format", "yolo")
    assert "--boxes-on" in cli(*command, code=2).err
    cli(*command, "--boxes-on", "upright")
    assert made.fields_of()[0].objects.boxes.tolist() == made.BOXES


def test_a_photo_of_another_size_than_was_annotated_is_refused(cli):
    made.coco(samples=1)
    made.save("raw/images/p00_1.jpg", made.film(size=(48, 32)))
    refusal = cli("build", "own", "--raw", "raw", "--format", "coco", code=2).err
    assert "p00_1.jpg: is 48×32 pixels, but its annotations were made on 96×64" in refusal
