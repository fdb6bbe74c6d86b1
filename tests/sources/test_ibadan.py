import json
import shutil
from pathlib import Path

import pytest

from malaria_bench.synthetic.ibadan import draw_ibadan
from tests.sources.drawn import assert_built_as_drawn, assert_reported, built_rows, fingerprints, zip_up

LABELS, FILMS = Path("raw/samples_part1/slides_labels.csv"), Path("raw/FASTMAL_THICK_FILMS")
SMALL = {"samples": 4, "films": 3, "size": (160, 135)}


def test_both_parts_build_with_every_trap_and_the_same_from_zips(cli):
    drawn = draw_ibadan("raw")
    outcome = cli("build", "ibadan", "--raw", "raw")
    assert_built_as_drawn("ibadan", drawn)
    traps = "not laid out as", "slides_labels.csv without a photo", "entries without a photo", "no JSON file lists"
    assert_reported(outcome, "ibadan", *traps)
    places = {(field.sample_id, (split, field.fold)) for split, field, _ in built_rows("ibadan").values()}
    assert len(places) == len(dict(places))
    assert dict(places)["011017-01"] == dict(places)["011017-01r2"]

    unpacked = fingerprints("ibadan")
    for part in list(Path("raw").iterdir()):
        zip_up(part, "zips")
    cli("build", "ibadan", "--raw", "zips")
    assert fingerprints("ibadan") == unpacked


def test_the_boxed_films_build_alone(cli):
    drawn = draw_ibadan("raw", **SMALL)
    outcome = cli("build", "ibadan", "--raw", FILMS)
    assert_built_as_drawn("ibadan", [field for field in drawn if field.label is None])
    assert_reported(outcome, "ibadan", "The sample folders are missing")


def test_the_samples_build_alone(cli):
    drawn = draw_ibadan("raw", **SMALL | {"films": 0})
    outcome = cli("build", "ibadan", "--raw", "raw")
    assert_built_as_drawn("ibadan", drawn)
    assert_reported(outcome, "ibadan", "The boxed films (FASTMAL_THICK_FILMS) are missing")


def test_samples_without_their_table_are_refused(cli):
    draw_ibadan("raw", **SMALL)
    LABELS.write_text("")
    assert "slides_labels.csv: has no row" in cli("build", "ibadan", "--raw", "raw", code=2).err
    LABELS.unlink()
    assert "no slides_labels.csv" in cli("build", "ibadan", "--raw", "raw", code=2).err


def test_a_table_saved_by_a_spreadsheet_reads_the_same(cli):
    drawn = draw_ibadan("raw", **SMALL)
    rows = ['"{}";{};'.format(*line.split(",")) for line in LABELS.read_text().splitlines()]
    LABELS.write_text("\n".join(["2017 slides", ";;", "Sample;Label;", *rows, ""]), encoding="utf-8-sig")
    cli("build", "ibadan", "--raw", "raw")
    assert_built_as_drawn("ibadan", drawn)


@pytest.mark.parametrize("row", ["011017-09,2", "011017-09,", "011017-01,0", "011017-09,positive"])
def test_an_unclear_diagnosis_is_refused(cli, row):
    draw_ibadan("raw", **SMALL)
    LABELS.write_text(LABELS.read_text() + row)
    assert "slides_labels.csv, line 7" in cli("build", "ibadan", "--raw", "raw", code=2).err


@pytest.mark.parametrize(
    ("old", "new"), [('"IGNORE"', '"PLATELET"'), ('"roi"', '"boxes"'), ("]", ""), ("25.0", '"nan"')]
)
def test_a_broken_json_file_is_never_an_empty_field(cli, old, new):
    draw_ibadan("raw", **SMALL)
    path = FILMS / "352" / "352_rois.json"
    path.write_text(path.read_text().replace(old, new))
    assert "352_rois.json" in cli("build", "ibadan", "--raw", "raw", code=2).err


def test_a_second_json_file_must_agree_with_the_first(cli):
    drawn = draw_ibadan("raw", **SMALL)
    second = Path(shutil.copy(FILMS / "352" / "352_rois.json", FILMS / "352" / "again.json"))
    cli("build", "ibadan", "--raw", "raw")
    assert_built_as_drawn("ibadan", drawn)
    content = json.loads(second.read_text())
    content["rois"][1]["roi"].pop()
    second.write_text(json.dumps(content))
    assert "other boxes" in cli("build", "ibadan", "--raw", "raw", code=2).err


def test_a_zip_of_zips_is_explained(cli):
    draw_ibadan("raw", **SMALL | {"films": 0})
    for part in list(Path("raw").iterdir()):
        zip_up(part, "12173568")
    assert "Unpack" in cli("build", "ibadan", "--raw", zip_up("12173568", "."), code=2).err
