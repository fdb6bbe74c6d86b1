"""What `build` writes, seen through stock `datasets`."""

import json
import random
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from huggingface_hub import DatasetCard

from malaria_bench import build
from malaria_bench.core.catalog import SHIPPED, shipped_names
from malaria_bench.data.builder import read_builder
from malaria_bench.data.store import open_dataset
from tests.building import made

OWN = ("build", "own", "--raw", "raw", "--format", "coco")


def test_stock_datasets_loads_and_streams_it_with_the_raw_folder_gone(cli):
    made.coco()
    made.write("raw/samples.csv", "sample_id,label,parasitemia\n" + "".join(f"p{n:02d},1,{n}00\n" for n in range(10)))
    cli(*OWN)
    shutil.rmtree("raw")

    dataset = made.stock()
    assert {split: len(rows) for split, rows in dataset.items()} == {"train": 12, "validation": 2, "test": 6}
    assert dataset["test"].features["objects"]["category"].feature.names == ["background", "parasite", "wbc"]
    row = dataset["test"][0]
    assert row["objects"] == {"bbox": made.BOXES, "category": [1, 1, 2], "iscrowd": [0, 0, 0]}
    assert made.sit_on_squares(row["image"], made.BOXES)
    assert (row["width"], row["height"]) == row["image"].size
    assert (row["label"], row["parasitemia"], row["annotated"]) == (1, 100 * int(row["sample_id"][1:]), True)
    assert (row["budget"], row["region_id"], row["box_source"]) == ([None] * 3, None, "source")
    streamed = next(iter(made.stock(split="test", streaming=True)))
    assert np.array_equal(streamed.pop("image"), row.pop("image"))
    assert streamed == row


def test_a_rebuild_shows_the_new_label_and_changes_only_that_fingerprint(cli):
    document = made.coco()
    cli(*OWN)
    before, image_id = made.fingerprints(), made.stock()["test"][0]["image_id"]
    next(row for row in document["annotations"] if row["image_id"] == image_id)["category_id"] = 2
    made.rewrite(document)
    cli(*OWN)

    assert made.stock()["test"][0]["objects"]["category"] == [2, 1, 2]
    assert [split for split, value in made.fingerprints().items() if value != before[split]] == ["test"]
    assert len(list(Path("malaria_bench/own").rglob("*.parquet"))) == 3


def test_a_changed_photo_changes_the_fingerprint():
    made.coco(samples=1)
    before = made.fingerprints(build("own", "raw", format="coco"))
    made.save("raw/images/p00_0.jpg", made.film(seed=99))
    assert made.fingerprints(build("own", "raw", format="coco")) != before


def test_two_builds_are_the_same_bytes_and_file_order_changes_no_fingerprint():
    document = made.coco()
    first, second = (build("own", "raw", format="coco", root=root) for root in ("a", "b"))
    assert made.contents(first) == made.contents(second)
    for rows in document.values():
        random.Random(0).shuffle(rows)
    made.rewrite(document)
    assert made.fingerprints(build("own", "raw", format="coco")) == made.fingerprints(first)


@pytest.mark.parametrize("raw", ["zips", "zips/my films.zip", "zips and folder"])
def test_zips_junk_and_wrapping_folders_are_ordinary(raw):
    made.coco()
    clean = made.fingerprints(build("own", "raw", format="coco"))
    for junk in ("Thumbs.db", "images/.DS_Store", "images/._p00_0.jpg", "__MACOSX/annotations.json"):
        made.write(Path("raw", junk), "junk")
    Path("zips").mkdir()
    with zipfile.ZipFile("zips/my films.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(Path("raw").rglob("*"), reverse=True):
            archive.write(path, Path("test données", *path.parts[1:]))
    shutil.copytree("zips", "zips and folder")
    shutil.copytree("raw", "zips and folder/unpacked/test données")

    built = build("own", raw, format="coco")
    assert made.fingerprints(built) == clean
    assert built.findings == {}


def test_odd_names_are_ordinary_and_stay_text_on_the_card(cli):
    document = made.coco("données é", samples=2, fields=1)
    Path("données é/images/p00_0.jpg").rename("données é/images/fe\N{COMBINING ACUTE ACCENT}lm 1.JPG")
    document["images"][0]["file_name"] = "C:\\lab\\images\\félm 1.jpg"
    document["categories"][0]["name"] = "<b>a|b</b>"
    made.save("données é/![x](y).png", made.film())
    made.rewrite(document, "données é/annotations.json")
    cli("build", "own", "--raw", "données é", "--format", "coco", "--root", "my rôot: 1")

    assert len(made.fields_of("my rôot: 1/malaria_bench/own")) == 2
    card = Path("my rôot: 1/malaria_bench/own/README.md").read_text(encoding="utf-8")
    assert r"\<b\>a\|b\</b\>" in card
    assert r"\!\[x\](y).png" in card
    assert "données" not in card


def test_row_groups_and_shards_stay_small(monkeypatch):
    monkeypatch.setattr("malaria_bench.building.shards.SHARD_BYTES", 20 * 2**20)
    for number in range(9):
        made.save(f"raw/train/{number}.png", made.film(seed=number, size=(1400, 1000)), compress_level=0)
        made.write(f"raw/train/{number}.txt", "0 .5 .5 .1 .1")
    made.save("raw/test/9.png", made.film())
    made.write("raw/test/9.txt", "")
    split = open_dataset(build("own", "raw", format="yolo")).split("train")

    layouts = list(map(pq.read_metadata, split.shards))
    assert [layout.num_rows for layout in layouts] == [4, 4, 1]
    assert max(layout.row_group(0).total_byte_size for layout in layouts) < 8 * 2**20
    assert [split.photo(row) for row in (8, 0, 5)] == [Path(f"raw/train/{row}.png").read_bytes() for row in (8, 0, 5)]
    assert list(made.stock()["train"]["file_name"]) == [f"{number}.png" for number in range(9)]


def test_the_same_photo_in_two_splits_is_a_leak_whatever_its_metadata(cli):
    made.coco(samples=2, file="train.json")
    made.coco(samples=2, first=2, file="test.json")
    made.save("raw/images/p03_1.jpg", made.film(seed=0), comment="a second copy")
    line = "images/p00_0.jpg (train) = images/p03_1.jpg (test)"

    assert f"LEAK: the same photo in more than one split: 1 ({line})" in cli(*OWN).out
    assert "LEAK" in Path("malaria_bench/own/README.md").read_text(encoding="utf-8")
    assert json.loads(cli("inspect", "own", "--json").out)["leaked_photos"] == [line]


def test_a_sample_in_two_published_splits_is_a_leak_until_it_is_split_again(cli):
    made.coco(samples=4, file="train.json")
    test = made.coco(samples=2, first=4, file="test.json")
    test["images"][0]["sample_id"] = "p01"
    made.rewrite(test, "raw/test.json")
    assert "LEAK: samples in more than one of the source's splits: 1 (p01)" in cli(*OWN).out
    assert "LEAK: samples in more than one split: 1 (p01)" in cli("inspect", "own").out
    assert "LEAK" not in cli(*OWN, "--resplit").out + cli("inspect", "own").out


def test_boxes_are_repaired_and_each_repair_is_listed(cli):
    document = made.coco(samples=4)
    odd = [[20, 20, -12, -10], [90, 60, 10, 6], [200, 10, 5, 5], [10, 10, 0, 5]]
    document["annotations"] += [{"image_id": 100, "category_id": 1, "bbox": box} for box in odd]
    made.rewrite(document)
    shown, card = cli(*OWN).out, Path("malaria_bench/own/README.md").read_text(encoding="utf-8")

    assert made.fields_of()[0].objects.boxes.tolist() == [*made.BOXES, [8, 10, 12, 10], [90, 60, 6, 4]]
    for repair in ("wrong order, put right", "edge, cut at it", "outside the photo, left out", "area, left out"):
        assert f"{repair}: 1 (images/p00_0.jpg)" in shown
        assert f"{repair}: 1</summary>" in card


def test_a_toml_file_declares_the_dataset_and_what_a_full_download_holds(cli):
    made.coco()
    declaration = """
        reader = "coco"
        version = "2.1"
        citation = "Our lab, 2026."
        licence = "CC BY 4.0"
        confounds = ["One microscope."]
        partly_labelled = ["wbc"]
        configs.default.object_size = 12
        expect = { fields = 20, boxes = { parasite = 41 } }
    """
    made.write("lab.toml", declaration)
    assert "-1" in cli("build", "lab.toml", "--raw", "raw").out
    split = open_dataset("lab").split("test")
    assert (split.used.version, split.used.partial, split.object_size, split.classes.scored) == ("2.1", False, 12, [1])
    card = DatasetCard.load("malaria_bench/lab/README.md")
    assert all(fact in card.text for fact in ("Our lab, 2026.", "CC BY 4.0", "One microscope.", "60 / 10 / 30"))
    assert yaml.safe_load(card.data.to_yaml())["configs"][0]["default"] is True

    made.write("lab.toml", declaration.replace("20,", "21,"))
    refusal = cli("build", "lab.toml", "--raw", "raw", code=2).err
    assert "20 of 21 fields" in refusal
    assert "--allow-partial" in refusal
    assert "Partial build" in cli("build", "lab.toml", "--raw", "raw", "--allow-partial").out
    assert open_dataset("lab").split("test").used.partial

    made.write("lab.toml", declaration.replace("licence", "lisense"))
    assert "unknown field `lisense`" in cli("build", "lab.toml", "--raw", "raw", code=2).err


def test_the_manual_s_own_reader_builds(cli):
    page = (SHIPPED / "docs" / "own-data.md").read_text(encoding="utf-8")
    made.write("marks.py", next(block for block in page.split("```python\n") if "def read(" in block).split("```")[0])
    made.save("raw/patient-1/a.png", made.film())
    made.write("raw/patient-1/a.marks", "30 30\n")
    made.save("raw/patient-1/b.png", made.film(seed=1))
    cli("build", "own", "--raw", "raw", "--reader", "marks.py")
    marked, unmarked = made.fields_of()
    assert (marked.sample_id, marked.objects.boxes.tolist(), unmarked.annotated) == (
        "patient-1",
        [[10, 10, 40, 40]],
        False,
    )


@pytest.mark.parametrize("name", shipped_names("builders"))
def test_every_builder_says_where_its_data_comes_from(cli, name):
    builder = read_builder(name)
    assert all([builder.classes, builder.citation, builder.homepage, builder.confounds])
    hint = "--download" if builder.archives else builder.fetch_by_hand.strip()
    assert hint in cli("build", name, code=2).err
    Path("empty").mkdir()
    assert cli("build", name, "--raw", "empty", code=2).err.startswith("error: empty: ")


def test_a_built_dataset_neither_shadows_the_package_nor_needs_torch():
    made.coco(samples=1)
    code = "import sys, malaria_bench as m; m.build('own', 'raw', format='coco'); print('torch' in sys.modules)"
    assert made.python(code).stdout == "False\n"
    assert made.python("import malaria_bench; print(malaria_bench.inspect('own').name)").stdout == "own\n"


def test_a_dataset_built_in_the_checkout_stays_out_of_git_and_the_wheel():
    from hatchling.builders.wheel import WheelBuilder

    for name in ("malaria_bench/core", "builders", "baselines"):
        shutil.copytree(SHIPPED / name, Path("checkout", name))
    Path("checkout/leaderboards").mkdir()
    for name in ("pyproject.toml", "README.md", "LICENSE", "malaria_bench/__init__.py"):
        shutil.copy(SHIPPED / name, Path("checkout", name))
    subprocess.run(["git", "init", "-q", "checkout"], check=True)
    status = ["git", "-C", "checkout", "status", "--porcelain", "--untracked-files=all"]
    before = subprocess.check_output(status)
    made.coco(samples=1)
    build("own", "raw", format="coco", root="checkout")

    assert subprocess.check_output(status) == before
    wheel = next(WheelBuilder(str(Path("checkout").resolve())).build(directory="dist", versions=["standard"]))
    names = zipfile.ZipFile(wheel).namelist()
    assert "malaria_bench/core/errors.py" in names
    assert not [name for name in names if "/own/" in name or ".building" in name]
