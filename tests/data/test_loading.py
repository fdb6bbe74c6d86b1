from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from malaria_bench import InputError, build, load
from tests.building import made


@pytest.fixture(autouse=True)
def own():
    """Fields with none to three boxes, of which only some have a diagnosis."""
    document = made.coco()
    document["annotations"] = [row for index, row in enumerate(document["annotations"]) if index % 3 < index // 3 % 4]
    document["images"][0]["label"] = 1
    made.rewrite(document)
    return build("own", "raw", format="coco", root="my root")


def test_a_stock_data_loader_batches_any_number_of_boxes(own):
    dataset, fields = load("own", root="my root"), made.splits_of(own)["train"]
    (batch,) = DataLoader(dataset, batch_size=len(fields))

    assert isinstance(dataset, datasets.Dataset)
    assert (type(batch["image"]), batch["image"].shape) == (torch.Tensor, (len(fields), 3, made.HEIGHT, made.WIDTH))
    assert [each["bbox"].tolist() for each in batch["objects"]] == [field.objects.boxes.tolist() for field in fields]
    assert {each["bbox"].shape for each in batch["objects"]} == {(0, 4), (1, 4), (2, 4), (3, 4)}
    assert set(batch["label"].tolist()) == {-1, 1}
    assert made.sit_on_squares(batch["image"][0].permute(1, 2, 0), made.BOXES)


def test_photos_of_several_sizes_are_batched_as_a_list_by_spawned_workers():
    for number in range(2):
        made.save(f"mixed/test/{number}.png", made.film(size=(70 + number, 50)))
        made.write(f"mixed/test/{number}.txt", made.yolo_text())
    dataset = load(build("mixed", "mixed", format="yolo"), split="test")
    (batch,) = DataLoader(dataset, batch_size=2, num_workers=1, multiprocessing_context="spawn")
    assert [photo.shape for photo in batch["image"]] == [(3, 50, 70), (3, 50, 71)]


def test_a_budget_gives_its_stored_fields(own):
    fields = made.splits_of(own)["train"]
    for budget in (0, 5, 50, 100):
        ids = list(load(own, budget=budget, draw=2)["image_id"])
        assert ids == [field.image_id for field in fields if field.budget[2] <= budget]
    for options in ({"budget": 20}, {"draw": 3}, {"split": "test", "budget": 10}, {"split": "dev"}):
        with pytest.raises(InputError):
            load(own, **options)


def test_plain_rows_are_those_of_load_dataset_and_no_photo_is_copied_until_it_is_saved(own, monkeypatch):
    monkeypatch.chdir("my root")
    plain, stock = load("own", split="test").with_format(None), made.stock()["test"]
    assert (plain.features, plain.cache_files) == (stock.features, [])
    assert plain.data.nbytes < stock.data.nbytes / 3
    plain.filter(lambda row: row["image_id"] > 0).save_to_disk("saved")
    Path("malaria_bench").rename("gone")
    for ours, theirs in zip(datasets.load_from_disk("saved"), stock, strict=True):
        assert np.array_equal(ours.pop("image"), theirs.pop("image"))
        assert ours == theirs


def test_tensors_hold_the_pixels_that_datasets_decodes_also_after_the_user_changes_the_columns(own, monkeypatch):
    monkeypatch.chdir("my root")
    ours, stock = load("own", split="test"), made.stock()["test"]
    for photo, image in zip(ours[:]["image"], stock["image"], strict=True):
        assert np.array_equal(photo.permute(1, 2, 0), image)
    assert ours.remove_columns("image")[1]["image_id"] == stock[1]["image_id"]
    assert ours.cast_column("image", datasets.Image(mode="RGBA"))[0]["image"].shape == (4, made.HEIGHT, made.WIDTH)
