"""Input that other scorers get silently wrong."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench import InputError, evaluate
from malaria_bench.core import limits
from malaria_bench.scoring import overlaps
from tests.scoring.cases import drawn_case, grid, perfect, report_of, row, save, truth_of

BOX = [60, 55, 30, 24]


@pytest.fixture
def refusal(cli):
    def run(truth, rows, *flags, name="rows.json"):
        outcome = cli("eval", save(name, rows), "--data", save("truth.json", truth), *flags, code=2)
        assert not outcome.out
        return outcome.err

    return run


def with_boxes(rows, change):
    return [each | {"bbox": change(*each["bbox"])} for each in rows]


def test_there_is_no_cap_on_detections():
    truth = truth_of([grid(150)])
    assert report_of(truth, perfect(truth))["ap50"] == 1


def test_an_empty_submission_scores_zero():
    report = report_of(truth_of([grid(2), grid(1)]), [])
    assert (report["ap"], report["ap50"], report["intervals"]["ap50"], report["errors"]["missed"]) == (0, 0, [0, 0], 3)


def test_a_bare_truth_file_scores_like_the_clean_one():
    truth, rows = drawn_case()
    rows = [each | {"score": round(each["score"], 1)} for each in rows]
    bare = {
        "images": [each | {"id": f"img{each['id']}"} for each in truth["images"]],
        "categories": truth["categories"],
        "annotations": [
            {
                "id": number,
                "image_id": f"img{each['image_id']}",
                "category_id": each["category_id"],
                "bbox": each["bbox"],
            }
            for number, each in enumerate(truth["annotations"])
        ],
    }
    assert report_of(bare, [each | {"image_id": f"img{each['image_id']}"} for each in rows]) == report_of(truth, rows)


def test_a_class_with_no_truth_is_null_and_outside_the_mean():
    truth = truth_of([grid(3)], ("ring", "schizont"))
    report = report_of(truth, [*perfect(truth), row(1, [500, 500, 30, 30], category=2)])
    assert (report["ap50"], report["per_class"]["schizont"]["ap50"]) == (1, None)


def test_fields_without_predictions_and_false_alarms_on_empty_fields_both_count():
    truth = truth_of([grid(1), grid(1), []])
    assert report_of(truth, [row(1, BOX)])["ap50"] == pytest.approx(51 / 101)
    assert report_of(truth, [*perfect(truth), row(3, BOX, 1.0)])["ap50"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("digits", [0, 1])
def test_row_order_never_matters(digits):
    truth, rows = drawn_case()
    rows = [each | {"score": round(each["score"], digits)} for each in rows]
    assert report_of(truth, random.Random(0).sample(rows, len(rows))) == report_of(truth, rows)


def test_r2_is_null_where_every_field_has_the_same_count():
    truth = truth_of([grid(3), grid(3)])
    count = report_of(truth, perfect(truth)[1:])["count"]
    assert (count["r2"], count["pearson_r2"], count["mae"]) == (None, None, 0.5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [float("nan"), 1, 2, 3]}, "NaN"),
        ({"bbox": [1, 1, float("inf"), 3]}, "infinite"),
        ({"bbox": [1, float("-inf"), 2, 3]}, "infinite"),
        ({"bbox": [1, 1, -2, 3]}, "negative"),
        ({"bbox": [1, 1, 2]}, "bbox"),
        ({"bbox": [1, 1, 2, None]}, "bbox"),
        ({"score": None}, "score"),
        ({"score": ...}, "score"),
        ({"score": float("nan")}, "score"),
        ({"score": "high"}, "score"),
        ({"image_id": 99}, "image 99"),
        ({"image_id": 1.5}, "image_id"),
        ({"category_id": 7}, "1 = parasite"),
        ({"category_id": "platelet"}, "platelet"),
    ],
)
@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_a_bad_row_is_named(refusal, change, cause, position, suffix):
    truth = truth_of([grid(4)])
    rows = perfect(truth)
    rows[position] = {key: value for key, value in (rows[position] | change).items() if value is not ...}
    content = rows if suffix == "json" else "\n\n".join(map(json.dumps, rows))
    message = refusal(truth, content, name=f"rows.{suffix}")
    assert (f"row {position + 1}:" if suffix == "json" else f"line {2 * position + 1}:") in message
    assert cause in message


def test_unknown_images_can_be_dropped_and_are_counted():
    truth = truth_of([grid(2)])
    rows = [*perfect(truth), row(8, BOX, 1.0), row(8, BOX, 1.0, category=5), row("x.jpg", BOX, 1.0)]
    report = report_of(truth, rows, ignore_unknown_images=True)
    assert report["ap50"] == 1
    assert report["submission"] == {"detections": 2, "ignored_rows": 3, "ignored_images": 2}


@pytest.mark.parametrize("rows_kept", [1, None])
def test_corners_are_refused(refusal, rows_kept):
    truth, _ = drawn_case()
    assert "corners" in refusal(truth, with_boxes(perfect(truth)[:rows_kept], lambda x, y, w, h: [x, y, x + w, y + h]))


def test_corners_are_refused_from_a_detector_that_finds_nothing(refusal):
    truth, other = drawn_case(0)[0], drawn_case(1)[1]
    assert "corners" in refusal(truth, with_boxes(other, lambda x, y, w, h: [x, y, x + w, y + h]))


def test_normalised_coordinates_are_refused(refusal):
    truth, rows = drawn_case()
    assert "0 to 1" in refusal(truth, with_boxes(rows, lambda x, y, w, h: [x / 1000, y / 800, w / 1000, h / 800]))


@pytest.mark.parametrize("shift", [-1, 1])
@pytest.mark.parametrize("only_valid_ids", [False, True])
def test_class_ids_off_by_one_are_refused(refusal, shift, only_valid_ids):
    truth, rows = drawn_case()
    rows = [each | {"category_id": each["category_id"] + shift} for each in rows]
    assert "off by one" in refusal(
        truth, [each for each in rows if 1 <= each["category_id"] <= 3 or not only_valid_ids]
    )


def test_parasites_numbered_as_white_cells_are_refused(refusal):
    truth = truth_of([grid(9) + grid(2, 2, start=9)], ("parasite", "wbc"))
    assert "off by one" in refusal(truth, [each | {"category_id": 2} for each in perfect(truth)[:9]])


BAD_DETECTORS = {
    "another slide's boxes": lambda rows: drawn_case(5)[1],
    "far too large": lambda rows: with_boxes(rows, lambda x, y, w, h: [x, y, 9 * w, 9 * h]),
    "far too small": lambda rows: with_boxes(rows, lambda x, y, w, h: [x, y, 0.5, 0.5]),
    "the whole photo": lambda rows: with_boxes(rows, lambda *_: [0, 0, 1000, 800]),
    "past the photo": lambda rows: with_boxes(rows, lambda x, y, w, h: [x + 900, y + 900, w, h]),
    "a placeholder": lambda rows: with_boxes(rows, lambda *_: [0, 0, 1, 1]),
    "near the origin": lambda rows: with_boxes(rows, lambda x, y, w, h: [x / 50, y / 50, w, h]),
    "half a box to the right": lambda rows: with_boxes(rows, lambda x, y, w, h: [x + w / 2, y, w, h]),
    "out by half the usual box": lambda rows: with_boxes(rows, lambda x, y, w, h: [x + 17.5, y + 17.5, w, h]),
    "out by 0.4 of each box": lambda rows: with_boxes(rows, lambda x, y, w, h: [x + 0.4 * w, y + 0.4 * h, w, h]),
    "out by 0.6 of each box": lambda rows: with_boxes(rows, lambda x, y, w, h: [x + 0.6 * w, y + 0.6 * h, w, h]),
    "rotated classes": lambda rows: [each | {"category_id": each["category_id"] % 3 + 1} for each in rows],
    "one class for all": lambda rows: [each | {"category_id": 2} for each in rows],
}


@pytest.mark.parametrize("kind", BAD_DETECTORS)
def test_a_merely_bad_detector_gets_its_score(kind):
    truth, rows = drawn_case()
    assert 0 <= report_of(truth, BAD_DETECTORS[kind](rows))["ap50"] < 0.25


@given(st.integers(0, 10**6), st.integers(1, 200), st.sampled_from([20, 100, 500]))
def test_random_boxes_are_never_taken_for_a_convention(seed, count, spread):
    draw = np.random.default_rng(seed)
    truth = truth_of([[(1, box) for box in draw.uniform(2, spread, (10, 4)).tolist()]])
    assert report_of(truth, [row(1, box) for box in draw.uniform(2, spread, (count, 4)).tolist()])["ap50"] < 1


OTHER_CONVENTIONS = {
    "centre": lambda x, y, w, h: [x + w / 2, y + h / 2, w, h],
    "swapped": lambda x, y, w, h: [y, x, h, w],
    "corners (y1, x1, y2, x2)": lambda x, y, w, h: [y, x, y + h, x + w],
    "corners (x1, x2, y1, y2)": lambda x, y, w, h: [x, x + w, y, y + h],
}


@pytest.mark.parametrize("cause", OTHER_CONVENTIONS)
def test_other_conventions_are_refused(refusal, cause):
    truth, rows = drawn_case()
    assert not report_of(truth, rows)["warnings"]
    assert cause in refusal(truth, with_boxes(rows, OTHER_CONVENTIONS[cause]))


@pytest.mark.parametrize(("cause", "count"), [("centre", 8), ("swapped", 8), ("centre", 60)])
def test_a_convention_that_few_boxes_or_boxes_of_one_size_cannot_prove_is_pointed_out(cause, count):
    truth = truth_of([grid(count, start=4)])
    (warning,) = report_of(truth, with_boxes(perfect(truth), OTHER_CONVENTIONS[cause]))["warnings"]
    assert cause in warning


def test_one_wild_box_hides_no_convention(refusal):
    truth, rows = drawn_case()
    wild = [row(1, [500, 500, 2, 2], 1.0)]
    assert "corners" in refusal(truth, wild + with_boxes(rows, lambda x, y, w, h: [x, y, x + w, y + h]))
    assert "0 to 1" in refusal(truth, wild + with_boxes(rows, lambda *box: [each / 1000 for each in box]))


def test_boxes_that_fit_nothing_are_scored_with_a_warning():
    truth, rows = drawn_case()
    (warning,) = report_of(truth, with_boxes(rows, lambda *box: [each * 0.64 for each in box]))["warnings"]
    assert "the photo's own size" in warning


def test_negative_samples_that_may_not_have_been_predicted_are_pointed_out():
    truth = truth_of([grid(2), [], []], annotated=[True, False, False], label=[1, 0, 0])
    (warning,) = report_of(truth, perfect(truth))["warnings"]
    assert "2 unannotated fields" in warning
    assert not report_of(truth, [*perfect(truth), row(2, [0, 0, 0, 0], category="NEG")])["warnings"]


def test_numeric_stems_that_are_other_photos_ids_are_refused_until_named_as_such(refusal):
    truth, rows = drawn_case()
    for image in truth["images"]:
        image["file_name"] = f"{25 - image['id']:04}.jpg"
    by_stem = [each | {"image_id": 25 - each["image_id"]} for each in rows]
    assert "`file_name`" in refusal(truth, by_stem)
    assert report_of(truth, json.dumps(by_stem).replace("image_id", "file_name")) == report_of(truth, rows)


def test_classes_that_count_from_zero_need_the_whole_map_that_the_refusal_gives(refusal):
    truth, rows = drawn_case()
    from_zero, whole = [each | {"category_id": each["category_id"] - 1} for each in rows], "0=ring,1=trophozoite,2=wbc"
    assert whole in refusal(truth, from_zero)
    assert whole in refusal(truth, from_zero, "--classes", "0=ring")
    assert "off by one" in refusal(truth, from_zero, "--classes", "0=background")
    assert report_of(truth, from_zero, classes=whole) == report_of(truth, rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ('[{"image_id": 1,', "not valid"),
        (json.dumps([row(1, BOX)] * 2)[:-9], "not valid"),
        ("[1, 2]", "list of objects"),
        ('{"image_id": {"0": 1}, "score": {"0": 0.9}}', 'orient="records"'),
        (json.dumps(truth_of([[]])), "neither a detection"),
        ("[" * 200_000, "nested too deeply"),
        (json.dumps([row(1, BOX)])[:-1] + ', {"extra": ' + "[" * 200_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_json_is_refused(refusal, content, cause):
    assert cause in refusal(truth_of([grid(1)]), content)


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl", "rows.csv", "rows.parquet", "rows.json.gz"])
def test_a_file_past_the_size_limit_is_refused_unread(name):
    with Path(name).open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="past the limit"):
        evaluate(name, save("truth.json", truth_of([grid(1)])))


def test_a_file_that_swells_when_unpacked_is_refused():
    Path("rows.json.gz").write_bytes(gzip.compress(b" " * 2**24) * 200)
    with pytest.raises(InputError, match="unpacks to more than"):
        evaluate("rows.json.gz", save("truth.json", truth_of([grid(1)])))


def test_too_many_overlaps_are_refused(refusal, monkeypatch):
    monkeypatch.setattr(overlaps, "MAX_PAIRS", 99)
    assert "suppression" in refusal(truth_of([grid(1) * 10]), [row(1, BOX)] * 10)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.json.gz", "rows.csv", "rows.xml", "rows"])
def test_a_file_that_is_not_what_its_name_says_is_refused(refusal, name):
    assert name in refusal(truth_of([grid(1)]), "nothing of use", name=name)


@pytest.mark.parametrize("flags", [("--threshold", "nan"), ("--radius", "0"), ("--white-cells", "leucocyte")])
def test_a_bad_option_is_refused(refusal, flags):
    assert flags[0] in refusal(truth_of([grid(1)]), [], *flags)


def test_missing_files_are_named(cli):
    assert "gone.json" in cli("eval", "gone.json", "--data", save("truth.json", truth_of([[]])), code=2).err
    assert "gone.json" in cli("eval", save("rows.json", []), "--data", "gone.json", code=2).err
    assert "not a built dataset" in cli("eval", "rows.json", "--data", "iml", code=2).err
