import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from malaria_bench import evaluate
from malaria_bench.core.detections import Detections
from malaria_bench.scoring import overlaps
from malaria_bench.scoring.evaluate import open_truth
from malaria_bench.scoring.scorer import score
from tests.scoring.cases import drawn_case, reference_precision, report_of, row, save, truth_of

THRESHOLDS = [*(n / 100 for n in range(10, 50, 5)), *np.linspace(0.5, 0.95, 10)]
NAMES = ("ring", "schizont", "gametocyte")

# Small whole numbers, so that boxes pile up, IoUs tie and fall exactly on thresholds.
coarse = st.tuples(st.integers(-2, 6), st.integers(-2, 6), st.integers(0, 10), st.integers(0, 10))
fine = st.tuples(*[st.floats(0, 8)] * 2, *[st.floats(2, 12)] * 2)
category = st.integers(1, 3)


@st.composite
def cases(draw):
    boxes = draw(st.sampled_from([coarse, fine, st.one_of(coarse, fine)]))
    true_box = st.tuples(category, boxes, st.sampled_from([0, 0, 0, 1]))
    fields = draw(st.lists(st.lists(true_box, max_size=10), min_size=1, max_size=4))
    ids = draw(st.permutations([3, 20, 7, 100]))
    scores = st.one_of(st.sampled_from([0.2, 0.5, 0.9]), st.floats(0, 1))
    copies = [box for field in fields for _, box, _ in field] or [(0, 0, 1, 1)]
    guess = st.builds(row, st.sampled_from(ids[: len(fields)]), boxes | st.sampled_from(copies), scores, category)
    return truth_of(fields, NAMES, id=ids), draw(st.lists(guess, min_size=1, max_size=40))


def scored_in_memory(truth, rows):
    columns = (np.array([each[key] for each in rows]) for key in ("image_id", "category_id", "bbox", "score"))
    image_ids, categories, boxes, scores = columns
    detections = Detections(image_ids, categories, boxes.astype(float), scores)
    return score(detections, open_truth(save("truth.json", truth)), intervals="none").report


def assert_equals_reference(report, truth, rows):
    precision = reference_precision(truth, rows, THRESHOLDS)
    if np.isnan(precision).all():
        assert report["ap"] is None
        return
    assert list(report["ap_by_iou"].values()) == pytest.approx(np.nanmean(precision, axis=(1, 2)), abs=1e-9)
    assert report["ap"] == pytest.approx(np.nanmean(precision[8:]), abs=1e-9)
    assert (report["ap50"], report["ap75"]) == pytest.approx(np.nanmean(precision[[8, 13]], axis=(1, 2)), abs=1e-9)
    assert report["precision_recall"]["precision"] == pytest.approx(np.nanmean(precision[8], axis=1), abs=1e-9)
    for own, expected in zip(report["per_class"].values(), precision[8].mean(axis=0), strict=True):
        assert own["ap50"] == (None if np.isnan(expected) else pytest.approx(expected, abs=1e-9))


@settings(max_examples=200)
@given(cases())
def test_ap_equals_pycocotools_with_crowds_and_ties(case):
    assert_equals_reference(scored_in_memory(*case), *case)


@given(cases())
def test_merged_ap_is_the_ap_of_one_class(case):
    truth, rows = case
    one_class = truth | {"annotations": [each | {"category_id": 1} for each in truth["annotations"]]}
    expected = reference_precision(one_class, [each | {"category_id": 1} for each in rows])[..., 0].mean()
    assert scored_in_memory(truth, rows)["merged"]["ap"] == (None if np.isnan(expected) else pytest.approx(expected))


@pytest.mark.parametrize("seed", range(3))
def test_ap_equals_pycocotools_in_crowded_fields_matched_in_small_batches(seed, monkeypatch):
    monkeypatch.setattr(overlaps, "_DETECTIONS_AT_ONCE", 97)
    monkeypatch.setattr(overlaps, "_CANDIDATES_AT_ONCE", 23)
    truth, rows = drawn_case(seed, fields=4, names=NAMES, per_field=60)
    for each in truth["annotations"][::17]:
        each |= {"iscrowd": 1, "bbox": [*each["bbox"][:2], 200, 150]}
    rows += [each | {"bbox": [each["bbox"][0] + 3, *each["bbox"][1:]]} for each in rows[::3]]
    rows = [each | {"score": round(each["score"], 1)} for each in rows]
    assert_equals_reference(report_of(truth, rows), truth, rows)


def test_coco_sample(shared_data):
    truth = shared_data / "coco" / "instances_val2014_100.json"
    rows = shared_data / "coco" / "instances_val2014_fakebbox100_results.json"
    report = evaluate(rows, truth)
    precision = reference_precision(json.loads(truth.read_text()), json.loads(rows.read_text()))
    assert (report["ap"], report["ap50"]) == pytest.approx((np.nanmean(precision), np.nanmean(precision[0])), abs=1e-9)
    # Its tied scores give 0.5046 and 0.6970 in the file's own order, which pycocotools keeps and we do not.
    assert (report["ap"], report["ap50"]) == pytest.approx((0.5048, 0.6979), abs=5e-5)


def test_a_real_detectors_yolo_files(shared_data, cli):
    folder = shared_data / "mp-idb"
    report = json.loads(cli("eval", folder / "predictions_yolo", "--data", folder / "truth.json", "--json").out)
    assert (report["ap"], report["ap50"], report["ap75"]) == pytest.approx((0.4487, 0.8926, 0.4008), abs=5e-5)


def test_lacunas_own_labels_as_a_submission(shared_data, cli):
    folder = shared_data / "lacuna"
    command = "eval", folder / "Train.csv", "--data", folder / "test.json", "--json"
    assert "is not in" in cli(*command, code=2).err
    assert "'Trophozoite'" in cli(*command, "--ignore-unknown-images", code=2).err
    report = json.loads(cli(*command, "--ignore-unknown-images", "--classes", "trophozoite=parasite").out)
    assert report["ap50"] == report["per_class"]["wbc"]["ap50"] == 1
    assert report["submission"]["ignored_rows"] > 23_000
