import shutil
from pathlib import Path

import numpy as np
import pytest
from datasets import load_dataset
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench.core.errors import InputError
from malaria_bench.data.builder import read_builder
from malaria_bench.data.store import open_dataset
from malaria_bench.sources import chittagong_2
from malaria_bench.sources.tree import RawTree
from malaria_bench.synthetic.chittagong import draw_chittagong_1, draw_chittagong_2
from malaria_bench.synthetic.layout import save_lines
from tests.sources.drawn import assert_built_as_drawn, assert_reported, built_rows, fingerprints, zip_up

SMALL = {"positives": 6, "negatives": 4, "fields_per_sample": 2, "size": (400, 300)}
POSITIVES, NEGATIVES = Path("raw/NIH-NLM-ThickBloodSmearsPV"), Path("raw/NIH-NLM-ThickBloodSmearsU")


def test_chittagong_1_builds_with_every_trap_and_the_same_from_its_zips(cli):
    drawn = draw_chittagong_1("raw", **SMALL)
    outcome = cli("build", "chittagong-1", "--raw", "raw")
    assert_built_as_drawn("chittagong-1", drawn)
    traps = "separators ignored", "by a point", "by a polygon", "without a photo", "without an annotation file"
    assert_reported(outcome, "chittagong-1", *traps)
    dataset, unpacked = open_dataset("chittagong-1"), fingerprints("chittagong-1")
    assert dataset.classes.scored == [1]
    assert "JPEG and negatives TIFF" in (dataset.folder / "README.md").read_text(encoding="utf-8")

    (NEGATIVES / "Uninfected Patients").rename(NEGATIVES / "Uninfected patients")
    zip_up(POSITIVES, "zips"), zip_up(NEGATIVES, "zips", wrapped=False)
    cli("build", "chittagong-1", "--raw", "zips")
    assert fingerprints("chittagong-1") == unpacked


def test_the_demos_download_has_both_diagnoses_in_every_split_and_its_own_scale(cli):
    drawn = draw_chittagong_1("raw", fields_per_sample=1, traps=False)
    cli("build", "chittagong-1", "--raw", "raw")
    assert_built_as_drawn("chittagong-1", drawn)
    for name, samples in {"train": 18, "validation": 3, "test": 9}.items():
        split = open_dataset("chittagong-1").split(name)
        assert (len(split.fields), {field.label for field in split.fields}, split.object_size) == (samples, {0, 1}, 20)


@pytest.mark.parametrize(
    ("part", "named"),
    [
        (POSITIVES, "SmearsPV"),
        (NEGATIVES, "SmearsU"),
        (POSITIVES / "All_annotations", "All_annot"),
        (POSITIVES / "All_annotations/PvTk3", "such as PvTk3, have no annotation file"),
    ],
)
def test_a_missing_part_is_named(cli, part, named):
    draw_chittagong_1("raw", **SMALL)
    shutil.rmtree(part)
    error = cli("build", "chittagong-1", "--raw", "raw", code=2).err
    assert named in error
    assert "--allow-partial" in error


def test_a_parasite_in_an_uninfected_patient_is_refused(cli):
    draw_chittagong_1("raw", **SMALL)
    text = min(NEGATIVES.glob("Annotations/TF202*/*.txt"))
    save_lines(text, ["1,400,300", "0-1,Parasitized,No_Comment,Circle,2,50,50,60,50"])
    assert f"{text.name}: marks a parasite" in cli("build", "chittagong-1", "--raw", "raw", code=2).err


@pytest.mark.parametrize(("patients_folder", "zipped"), [("", False), ("", True), ("Thick_Smears_150", False)])
def test_chittagong_2_builds_with_every_trap(cli, patients_folder, zipped):
    drawn = draw_chittagong_2("raw", patients_folder=patients_folder)
    outcome = cli("build", "chittagong-2", "--raw", zip_up("raw", ".", wrapped=False) if zipped else "raw")
    assert_built_as_drawn("chittagong-2", drawn)
    assert_reported(outcome, "chittagong-2", "miscounts", "repeat a patient's code", "without an annotation file")


def test_a_copy_whose_photos_were_resized_is_refused(cli):
    draw_chittagong_2("raw")
    text = min(Path("raw/GT_updated").glob("*/*.txt"))
    text.write_text(text.read_text().replace(",640,480", ",4032,3024"))
    assert text.stem in cli("build", "chittagong-2", "--raw", "raw", code=2).err


def read_one(folder, text):
    save_lines(folder / "TF1_A" / "1.jpg", [])
    save_lines(folder / "GT_updated" / "TF1_A" / "1.txt", [text], "")
    with RawTree([folder]) as tree:
        return chittagong_2.read(tree, read_builder("chittagong-2")).fields[0]


@pytest.mark.parametrize(
    ("row", "box", "category"),
    [
        ("19-1,Parasitized,No_Comment,Circle,2,1948,1493,2030,1493", [1866, 1411, 164, 164], 1),
        ("0-1,Parasite,troph,Circle,2,100,200,103,196", [95, 195, 10, 10], 1),
        ("0-1,Parasite,ring, or a Point,2,Circle,2,100,200,103,196", [95, 195, 10, 10], 1),
        (" 0-1, parasite , , circle, 2, 1e2, 200, 103, 196,\r", [95, 195, 10, 10], 1),
        ("4-36,White_Blood_Cell,Parasite,Point,1,1838.25,522.5", [1788.25, 472.5, 100, 100], 2),
        ("0-1,Parasitized,No_comment,Polygon,3,10,20,40,25,15,60", [10, 20, 30, 40], 1),
    ],
)
def test_rows_give_the_boxes_worked_out_by_hand(tmp_path, row, box, category):
    objects = read_one(tmp_path, f"\ufeff1,4032,3024\r\n\r\n{row}\n\n").objects
    assert (objects.boxes.tolist(), objects.categories.tolist()) == ([box], [category])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "0-1,Parasite,No_Comment,Circle,2,1,1,2,2",
        "1,9,9\n0-1,Parasite,No_Comment,Circle,2,1,1,2",
        "1,9,9\n0-1,Parasite,No_Comment,Circle,1,1,1",
        "1,9,9\n0-1,Parasite,No_Comment,Circle,2,1,nan,2,2",
        "1,9,9\n0-1,Parasite,No_Comment,Circle,2,1,1e999,2,2",
        "1,9,9\n0-1,Parasite,No_Comment,Circle,2,1,,2,2",
        "1,9,9\n0-1,Parasite,No_Comment,Square,2,1,1,2,2",
        "1,9,9\n0-1,Platelet,No_Comment,Point,1,1,1",
    ],
)
def test_a_file_that_does_not_parse_is_never_an_empty_field(tmp_path, text):
    with pytest.raises(InputError, match=r"1\.txt"):
        read_one(tmp_path, text)


@given(st.lists(st.sampled_from([*",,,\n-.e12", "Parasite", ",Circle,2,", ",Point,1,", "0-1,Parasite,x", "²"])))
def test_any_rows_are_either_all_read_or_refused(tmp_path, pieces):
    rows = "".join(pieces)
    try:
        field = read_one(tmp_path, f"1,9,9\n{rows}")
    except InputError:
        return
    assert len(field.objects) == sum(bool(row.strip(",")) for row in rows.splitlines())


def test_real_chittagong_2_boxes_sit_on_the_chromatin_that_datasets_decodes(cli, shared_data):
    raw = shared_data / "chittagong2"
    assert "--allow-partial" in cli("build", "chittagong-2", "--raw", raw, code=2).err
    cli("build", "chittagong-2", "--raw", raw, "--allow-partial")
    assert open_dataset("chittagong-2").manifest.origin == "real"
    categories, contrasts = [], []
    rows = load_dataset("malaria_bench/chittagong-2", split="test", cache_dir="cache")
    for row in rows:
        green = np.asarray(row["image"])[..., 1]
        categories += row["objects"]["category"]
        for x, y, width, height in np.round(row["objects"]["bbox"]).astype(int):
            around = green[max(y - 100, 0) : y + height + 100, max(x - 100, 0) : x + width + 100]
            contrasts.append(green[y : y + height, x : x + width].min() / max(np.median(around), 1))
    assert (len(rows), categories.count(1), categories.count(2)) == (3, 132, 43)
    assert np.mean(np.array(contrasts) < 0.5) > 0.95


def test_real_chittagong_1_photos_build(cli, shared_data):
    cli("build", "chittagong-1", "--raw", shared_data / "chittagong1", "--allow-partial")
    fields = [field for _, field, _ in built_rows("chittagong-1").values()]
    found = sorted((field.sample_id, field.label, field.annotated, field.width, field.height) for field in fields)
    labels = {"PvTk_unknown": 1, "TF203_HT9": 0, "TF208_15_38": 0}
    assert found == [(sample, label, False, 4032, 3024) for sample, label in labels.items()]
