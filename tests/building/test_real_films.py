"""Builds of real films, held to the files that were derived from them independently."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from malaria_bench import build
from malaria_bench.data.store import open_dataset
from tests.building import made

SPLIT_FILES = {"train": "train.json", "validation": "val.json", "test": "test.json"}


def reference(path):
    document = json.loads(path.read_text())
    boxes = {image["id"]: [] for image in document["images"]}
    for row in document["annotations"]:
        boxes[row["image_id"]].append([*row["bbox"], row["category_id"]])
    return {
        Path(image["file_name"]).name: (image["id"], image["sample_id"], boxes[image["id"]])
        for image in document["images"]
    }


def solid_boxes(field):
    return np.column_stack([field.objects.boxes, field.objects.categories])[~field.objects.crowd]


def test_iml_as_github_gives_it_has_the_fixed_split_and_fingerprints(shared_data):
    Path("raw/repository-main").mkdir(parents=True)
    shutil.copy(shared_data / "iml/annotations.json", "raw/repository-main")
    Path("raw/repository-main/IML_Malaria").symlink_to(shared_data / "iml/images")
    splits = made.splits_of(build("iml", "raw"))

    for split, file in SPLIT_FILES.items():
        found = {
            field.file_name: (field.image_id, field.sample_id, solid_boxes(field).tolist()) for field in splits[split]
        }
        assert found == reference(shared_data / "iml" / file)
    assert sum(field.objects.crowd.sum() for field in made.fields_of("iml")) == 21 * 4
    assert list(made.fingerprints("iml").values()) == ["6529d75207866986", "525b0b8586cf54d0", "d5464cb4259f3c59"]
    assert made.fingerprints(build("iml", shared_data / "iml", root="other")) == made.fingerprints("iml")


@pytest.mark.parametrize(("name", "sizes"), [("thick-species", [249, 42, 120]), ("lacuna", [24, 4, 12])])
def test_coco_sets_load_with_stock_datasets(shared_data, name, sizes):
    build("own", shared_data / name, format="coco")
    assert [len(rows) for rows in made.stock().values()] == sizes


def test_yolo_labels_give_the_boxes_of_the_coco_files(cli, shared_data):
    classes = "PF=parasite,PM=parasite,PO=parasite,PV=parasite,WBC=wbc"
    cli("build", "own", "--raw", shared_data / "thick-species", "--format", "yolo", "--classes", classes)
    expected = {}
    for file in SPLIT_FILES.values():
        expected |= reference(shared_data / "thick-species" / file)
    assert len(made.fields_of()) == len(expected) == 411
    for field in made.fields_of():
        np.testing.assert_allclose(solid_boxes(field), np.reshape(expected[field.file_name][2], (-1, 5)), atol=0.011)


@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_the_way_up_of_real_phone_photos_is_found_from_their_pixels(shared_data, frame):
    truth = open_dataset(build("chittagong-2", shared_data / "chittagong2", allow_partial=True)).split("test").fields
    for field in truth:
        photo, boxes, size = Path("raw", field.file_name), field.objects.boxes.tolist(), (4032, 3024)
        if frame == "upright":  # a quarter turn clockwise
            boxes, size = [[3024 - y - h, x, h, w] for x, y, w, h in boxes], (3024, 4032)
        made.write(photo.with_suffix(".txt"), made.yolo_text(boxes, size, field.objects.categories - 1))
        shutil.copy(shared_data / "chittagong2" / field.file_name, photo)
    found = {field.file_name: field.objects.boxes for field in made.fields_of(build("own", "raw", format="yolo"))}
    for field in truth:
        np.testing.assert_allclose(found[Path(field.file_name).name], field.objects.boxes, atol=1e-3)
