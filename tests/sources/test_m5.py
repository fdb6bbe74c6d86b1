import shutil
from pathlib import Path

import pytest
from datasets import load_dataset

from malaria_bench.data.store import open_dataset
from malaria_bench.synthetic.m5 import M5Folders, draw_m5
from tests.building import made
from tests.sources.drawn import assert_built_as_drawn, assert_reported, built_rows, fingerprints, zip_up

TOP = Path("raw/M5_Dataset")


def load(*config, **options):
    return load_dataset("malaria_bench/m5", *config, cache_dir="cache", **options)


@pytest.mark.parametrize(
    "names",
    [
        M5Folders(),
        M5Folders(wrapper="M5-Malaria Dataset", images="Dataset_Final", hcm="Olympus", lcm="China"),
        M5Folders(wrapper="LCM/test/Dataset_Final", images="", hcm="LOlympus", hcm_prefix="HCM_"),
    ],
)
def test_each_copys_layout_builds_with_every_trap(cli, names):
    drawn = draw_m5("raw", names=names)
    outcome = cli("build", "m5", "--raw", "raw")
    assert_built_as_drawn("m5", drawn)
    traps = "fewer than six views", "cannot be read", "without an annotation file", "letter case", "YOLO text"
    assert_reported(outcome, "m5", *traps)


def test_parts_in_several_zips_build_the_same(cli):
    draw_m5("raw")
    cli("build", "m5", "--raw", "raw")
    unpacked = fingerprints("m5")
    zip_up(TOP / "Images/HCM/train", "parts/HCM"), zip_up(TOP / "Images/LCM", "parts"), zip_up(TOP, "parts")
    cli("build", "m5", "--raw", "parts")
    assert fingerprints("m5") == unpacked


def test_stock_datasets_loads_each_config_without_the_raw_folder(cli):
    drawn = draw_m5("raw")
    cli("build", "m5", "--raw", "raw")
    shutil.rmtree("raw")
    default, cheap = load(), load("lcm-400x")
    assert default.num_rows == cheap.num_rows == {"train": 3, "validation": 1, "test": 2}
    assert (default["test"][0]["image"].size, cheap["test"][0]["image"].size) == ((320, 240), (168, 126))
    streamed = [row["region_id"] for row in load("lcm-400x", split="test", streaming=True)]
    assert set(streamed) == set(default["test"]["region_id"]) == {f.region_id for f in drawn if f.split == "test"}


def test_a_changed_label_reaches_stock_datasets(cli):
    draw_m5("raw", traps=False)
    cli("build", "m5", "--raw", "raw")
    assert load(split="validation")[0]["objects"]["category"].count(4) >= 1
    path = next(TOP.glob("Annotations/HCM/val/1000x/*.xml"))
    path.write_text(path.read_text().replace("gametocyte", "ring"))
    cli("build", "m5", "--raw", "raw")
    assert load(split="validation")[0]["objects"]["category"].count(4) == 0


def test_an_unknown_class_is_refused(cli):
    draw_m5("raw", regions=1)
    path = next(TOP.glob("Annotations/HCM/*/400x/*.xml"))
    path.write_text(path.read_text().replace("ring", "rnig"))
    assert "'rnig'" in cli("build", "m5", "--raw", "raw", code=2).err


def test_a_microscope_without_annotations_makes_the_build_partial(cli):
    draw_m5("raw", regions=3)
    shutil.rmtree(TOP / "Annotations/LCM")
    assert "lcm-400x are missing" in cli("build", "m5", "--raw", "raw", code=2).err
    cli("build", "m5", "--raw", "raw", "--allow-partial")
    assert open_dataset("m5").manifest.partial


def test_two_different_photos_of_one_view_are_refused(cli):
    draw_m5("raw", regions=2)
    first, second = sorted(TOP.glob("Images/HCM/train/400x/*.png"))
    shutil.copy(first, second.with_name(f"HCM_{second.name}"))
    assert "Remove one of the two" in cli("build", "m5", "--raw", "raw", code=2).err


def test_the_real_photo_builds(cli, shared_data):
    folder = Path("raw/Images/HCM/test/100x")
    folder.mkdir(parents=True)
    shutil.copy(next((shared_data / "m5").glob("*.png")), folder)
    cli("build", "m5", "--raw", "raw", "--allow-partial")
    ((_, field, _),) = built_rows("m5").values()
    assert (field.sample_id, field.width, field.height, field.annotated) == ("CM2", 395, 273, False)
    assert field.region_id == "Malaria_CM2_21Jun2021105854_1000_135.0_17.0"


def lay_out(places):
    for seed, (place, slide) in enumerate(places):
        stem = f"{place}/Malaria_CM{slide}_21Jun2021101548_0001_1.{seed}_10.9_1000x"
        made.save(f"raw/Images/{stem}.png", made.film(seed=seed))
        made.write(f"raw/Annotations/{stem}.xml", made.voc_text(names=["ring"]))


def test_a_photo_that_the_download_has_in_two_splits_is_a_leak(cli):
    lay_out([("HCM/train/1000x", 1), ("HCM/train/HCM_1000x", 2)])
    assert "Slides in more than one split: 0 of 2." in cli("build", "m5", "--raw", "raw", "--allow-partial").out
    for part in ("Images", "Annotations"):
        shutil.copytree(f"raw/{part}/HCM/train/1000x", f"raw/{part}/HCM/test/1000x")
    summary = cli("build", "m5", "--raw", "raw", "--allow-partial").out
    assert "LEAK: the same photo in more than one split: 1" in summary
    assert "Slides in more than one split: 1 of 2." in summary


def test_a_split_without_annotations_is_named(cli):
    lay_out([("HCM/train/1000x", 1), *[("HCM/test/1000x", 2)] * 3])
    shutil.rmtree("raw/Annotations/HCM/test")
    assert "annotations of hcm-1000x test are missing" in cli("build", "m5", "--raw", "raw", code=2).err


def test_a_download_that_is_not_there_yet_is_explained(cli):
    assert "drive.google.com" in cli("build", "m5", "--raw", "raw", code=2).err
