from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from malaria_bench import build, export
from malaria_bench.data.store import open_dataset
from tests.building import made


@pytest.fixture
def own():
    """With fractions, a crowd, an empty field, an unannotated one, shared names, and ids that look like formulas."""
    document, rng = made.coco(), np.random.default_rng(0)
    for image in document["images"]:
        moved = Path("raw", image["sample_id"], image["file_name"][-5:])
        moved.parent.mkdir(exist_ok=True)
        Path("raw", image["file_name"]).rename(moved)
        image |= {"file_name": moved.relative_to("raw").as_posix(), "sample_id": f"={image['sample_id']}", "label": 1}
    for row in document["annotations"]:
        row["bbox"] = (row["bbox"] + rng.random(4)).tolist()
    document["annotations"] = document["annotations"][6:]
    document["annotations"][0]["iscrowd"] = 1
    document["images"][0]["annotated"] = False
    document["categories"].append({"id": 3, "name": "no: boxes"})
    made.rewrite(document | {"info": {"origin": "synthetic"}})
    return build("own", "raw", format="coco")


def rows(dataset, *, crowds=True):
    def row(field):
        objects = field.objects if crowds else field.objects[~field.objects.crowd]
        field = replace(field, objects=None, file_name="", budget=())
        return field, objects.boxes.tolist(), objects.categories.tolist(), objects.crowd.tolist()

    return {split: list(map(row, fields)) for split, fields in made.splits_of(dataset).items()}


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_export_then_build_gives_the_same_dataset(cli, own, format):
    cli("export", "own", "--format", format, "--out", "out", "--unannotated")
    again = build("again", "out", format=format)

    assert rows(again) == rows(own, crowds=format != "yolo")
    assert (again.manifest.classes, again.manifest.origin) == (own.manifest.classes, "synthetic")
    assert open_dataset(again).split("test").photo(1) == open_dataset(own).split("test").photo(1)
    assert "\n'=p0" in Path("out/samples.csv").read_text()


def test_a_budget_cuts_the_training_split_only_and_pycocotools_reads_it(cli, own):
    cli("export", "own", "--out", "out", "--budget", 25, "--draw", 1)
    splits, train = made.splits_of(), COCO("out/train.json")
    assert sorted(train.imgs) == [
        field.image_id for field in splits["train"] if field.annotated and field.budget[1] <= 25
    ]
    assert len(train.imgs) == len(list(Path("out/images/train").iterdir())) == 3
    assert sorted(COCO("out/test.json").imgs) == [field.image_id for field in splits["test"] if field.annotated]


def test_yolo_has_a_data_yaml_and_no_photo_that_would_pass_for_a_negative(cli, own):
    assert "1 unannotated" in cli("export", "own", "--format", "yolo", "--out", "out").err
    settings = yaml.safe_load(Path("out/data.yaml").read_text())
    assert settings["names"] == {0: "parasite", 1: "wbc", 2: "no: boxes"}
    photos = [photo for split in ("train", "val", "test") for photo in Path("out", settings[split]).iterdir()]
    labels = [Path("out/labels", photo.parent.name, f"{photo.stem}.txt").read_text() for photo in photos]
    assert (len(labels), labels.count("")) == (19, 1)


def test_only_the_test_split_keeps_its_unannotated_fields():
    document = made.coco()
    for image in document["images"][::2]:
        image["annotated"] = False
    unboxed = {image["id"] for image in document["images"][::2]}
    document["annotations"] = [row for row in document["annotations"] if row["image_id"] not in unboxed]
    made.rewrite(document)
    built = build("own", "raw", format="coco")
    export(built, "out")
    test_ids = {field.image_id for field in open_dataset(built).split("test").fields}
    assert set(COCO("out/test.json").imgs) == test_ids
    assert test_ids & unboxed
    assert not unboxed & {*COCO("out/train.json").imgs, *COCO("out/val.json").imgs}


def test_an_export_overwrites_nothing_and_a_failed_one_leaves_nothing(cli, own):
    export(own, "out")
    before = made.contents("out")
    assert "is not empty" in cli("export", "own", "--out", "out", "--format", "voc", code=2).err
    assert made.contents("out") == before
    assert "Choose from: 0, 5, 10" in cli("export", "own", "--out", "new", "--budget", 20, code=2).err
    open_dataset(own).split("test").shards[0].unlink()
    cli("export", "own", "--out", "new", code=2)
    assert sorted(path.name for path in Path().iterdir()) == ["malaria_bench", "out", "raw"]
