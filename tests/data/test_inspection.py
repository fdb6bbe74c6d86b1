import json
from pathlib import Path

import pytest

from malaria_bench import build
from malaria_bench.core.catalog import shipped_names
from malaria_bench.formats.overlay import category_colours
from malaria_bench.formats.photos import read_photo
from tests.building import made


def test_inspect_counts_by_split_class_and_budget(cli):
    made.coco()
    build("own", "raw", format="coco")
    report = json.loads(cli("inspect", "own", "--json").out)

    counts = {"fields": 6, "annotated": 6, "samples": 3, "positive": 0, "negative": 0, "crowds": 0}
    assert report["splits"]["test"] == counts | {"boxes": {"parasite": 12, "wbc": 6}}
    assert [draws[0]["fields"] for draws in report["budgets"].values()] == [1, 1, 3, 6, 9, 12]
    assert report["box_sides"] == {"parasite": [11.0, 11.4, 11.8], "wbc": [13.0] * 3}
    assert report["fingerprints"] == made.fingerprints()
    assert "No photo is in more than one split.\nNo sample is" in cli("inspect", "own").out
    below_the_key = read_photo("own-sheet.png")[60:]
    assert all((below_the_key == colour).all(axis=2).sum() > 1000 for colour in category_colours([1, 2]))


def test_a_dataset_with_no_box_and_no_training_split_can_be_inspected(cli):
    made.rewrite(made.coco(samples=1, file="test.json") | {"annotations": []}, "raw/test.json")
    build("own", "raw", format="coco")
    assert "budget" not in cli("inspect", "own", "--sheet", "pictures/sheet.jpg").out
    assert Path("pictures/sheet.jpg").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("other", "Run `malaria-bench build other"), ("own:big", "no config 'big'")]
)
def test_a_dataset_that_is_not_built_is_refused(cli, name, message):
    made.coco(samples=1)
    build("own", "raw", format="coco")
    assert message in cli("inspect", name, code=2).err


def test_list_shows_what_ships_and_what_is_built_under_the_root(cli, monkeypatch):
    assert "Nothing is built here yet." in cli("list").out
    made.coco()
    monkeypatch.setenv("MALARIA_BENCH_ROOT", "elsewhere")
    build("own", "raw", format="coco")
    listing = json.loads(cli("list", "--json").out)
    assert listing["built"] == {"own": "version 1.0.0; real; 12 train, 2 validation, 6 test fields"}
    assert list(listing["datasets"]) == shipped_names("builders")
    assert list(listing["recipes"]) == shipped_names("baselines")
    assert all(listing["recipes"].values())
