"""Counts, errors and clinical measures, against values worked out by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest

from malaria_bench import InputError, evaluate
from malaria_bench.scoring.counts import fit_threshold
from malaria_bench.scoring.evaluate import open_truth, score_file
from malaria_bench.scoring.scorer import score
from tests.scoring.cases import drawn_case, grid, perfect, report_of, row, save, truth_of

STAGES = ("ring", "schizont", "wbc")


def found(image, count, score=0.9, category=1, start=0):
    return [row(image, box, score, category) for _, box in grid(count, start=start)]


def test_counts_per_field_and_per_sample():
    truth = truth_of([grid(1), grid(2), grid(6) + grid(1, 3, start=6)], STAGES, sample_id=["a", "a", "b"])
    rows = found(1, 2, 0.5) + found(2, 2) + found(2, 3, 0.4) + found(3, 4, category=2) + found(3, 9, category=3)
    report = report_of(truth, rows)
    expected = {"r2": 1 - 5 / 14, "pearson_r2": np.corrcoef([1, 2, 6], [2, 2, 4])[0, 1] ** 2, "mae": 1}
    assert report["count"] == pytest.approx(expected | {"threshold": 0.5, "threshold_source": "default"})
    assert report["count_per_sample"] == pytest.approx({"r2": 1 - 5 / 4.5, "pearson_r2": None, "mae": 1.5})
    assert report_of(truth, rows, threshold=0.3)["count"]["mae"] == 2


def test_white_cells_are_outside_the_headline():
    truth = truth_of([grid(2) + grid(2, 2, start=2) + grid(2, 3, start=4)], ("ring", "Leucocyte", "WBC"))
    assert report_of(truth, found(1, 2))["ap50"] == 0.5
    report = report_of(truth, found(1, 2), white_cells="leucocyte")
    assert (report["ap50"], report["per_class"]["Leucocyte"]["ap50"], report["count"]["mae"]) == (1, 0, 0)


def test_unannotated_fields_and_partly_labelled_classes_are_not_scored():
    truth = truth_of([grid(2) + grid(1, 3, start=2), grid(1), []], STAGES, annotated=[True, True, False])
    truth = open_truth(save("truth.json", truth))
    truth = replace(truth, classes=replace(truth.classes, partly_labelled=("wbc",)))
    report = score_file(
        save("rows.json", found(1, 2) + found(2, 1) + found(3, 5, 1.0) + found(2, 4, 1.0, 3)), truth
    ).report
    assert (report["ap"], report["count"]["r2"], list(report["per_class"])) == (1, 1, ["ring", "schizont"])


def test_each_error_has_its_kind():
    a, b, c, d = ([x, 100, 40, 40] for x in (100, 200, 300, 400))
    crowd = [600, 100, 200, 200]
    truth = truth_of([[(1, a), (1, b), (1, c), (2, d), (1, crowd, 1)]], STAGES)
    background, in_crowd, loose = [50, 500, 40, 40], [650, 150, 40, 40], [320, 100, 40, 40]
    rows = [row(1, a), row(1, a, 0.8), row(1, b, category=2), row(1, loose), row(1, background), row(1, in_crowd)]
    scored = score_file(save("rows.json", [*rows, row(1, d, 0.2, 2)]), open_truth(save("truth.json", truth)))
    errors = {"hits": 1, "missed": 3, "background": 1, "wrong_class": 1, "poorly_placed": 1, "duplicate": 1}
    assert scored.report["errors"] == errors
    assert scored.report["confusion"]["ring"] == {"ring": 1, "schizont": 1, "wbc": 0, "missed": 1}
    assert scored.report["confusion"]["schizont"]["missed"] == 1
    overlay = scored.overlay(1)
    assert (overlay.hits.tolist(), overlay.misses.tolist(), overlay.ignored.tolist()) == ([a], [b, c, d], [in_crowd])
    assert sorted(overlay.false_alarms.tolist()) == sorted([a, b, loose, background])


def test_centre_matching_ignores_the_size_of_a_box():
    truth = truth_of([[(1, [100, 100, 40, 40]), (1, [300, 100, 40, 40])]])
    rows = [row(1, [139, 120, 0, 0]), row(1, [336, 116, 10, 8], 0.8)]  # 19 and 21 px from the centres
    report = report_of(truth, rows)
    assert report["ap50"] == 0
    assert report["centre"] == pytest.approx({"ap": 51 / 101, "precision": 0.5, "recall": 0.5, "radius": None})
    assert report_of(truth, rows, radius=21)["centre"]["ap"] == 1


def test_point_labels_need_a_radius_and_each_is_found_once():
    truth = truth_of([[(1, [100, 100, 0, 0]), (1, [130, 100, 0, 0])]])
    rows = [row(1, [110, 90, 20, 20]), row(1, [125, 90, 20, 20], 0.8)]  # the second's only point is taken
    assert report_of(truth, rows)["centre"]["ap"] is None
    assert report_of(truth, rows, radius=25)["centre"]["recall"] == 0.5


@pytest.mark.parametrize("seed", range(3))
def test_the_fitted_threshold_has_the_best_r2(seed):
    truth, rows = drawn_case(seed)
    truth["images"][0]["annotated"] = False
    truth = open_truth(save("truth.json", truth))
    detections = score_file(
        save("rows.json", [each | {"score": round(each["score"], 1)} for each in rows]), truth
    ).detections

    def r2(threshold):
        return score(detections, truth, threshold=threshold, intervals="none").report["count"]["r2"]

    halves = [
        (detections[(detections.image_ids > 12) == late], truth.fields[12 * late :][:12], truth.classes)
        for late in (0, 1)
    ]
    assert r2(fit_threshold(halves)) == max(map(r2, np.unique(detections.scores)))
    assert fit_threshold([]) == 0.5


@pytest.fixture
def clinic():
    """Three positive samples and two negative ones, whose fields nobody boxed."""
    save("samples.csv", "sample_id,label,parasitemia\na,1,16000\nb,1,800\nc,1,\nd,0,\ne,0,\n")
    fields = [grid(4), grid(1), grid(2) + grid(4, 2, start=2), [], [], []]
    truth = truth_of(fields, ("parasite", "wbc"), sample_id="abcdee", annotated=[True] * 3 + [False] * 3)
    return save("truth.json", truth)


def test_diagnoses_are_found_though_a_spreadsheet_has_changed_their_ids():
    save("samples.csv", "sample_id,label\n98,1\n99,0\n100,0\nAB,1\n")
    truth = truth_of([grid(1)] * 5, sample_id=["098", "099", "100", "ab", "Ab"])
    rows = [row(image, [1, 1, 9, 9], score) for image, score in enumerate([0.9, 0.8, 0.1, 0.5], 1)]
    assert report_of(truth, rows)["clinical"]["auc"] == 3 / 4


def test_clinical_measures_from_boxes(clinic):
    parasites = found(1, 5) + found(2, 1, 0.4) + found(3, 2, 0.7) + found(5, 2, 0.7) + found(6, 1, 0.6)
    white_cells = found(1, 2, category=2, start=9) + found(3, 3, category=2, start=2) + found(4, 1, 1.0, 2)
    clinical = evaluate(save("rows.json", parasites + white_cells), clinic)["clinical"]
    assert clinical["auc"] == pytest.approx((2 + 1 + 1.5) / 6)
    assert clinical["auc_by_count"] == pytest.approx((2 + 0.5 + 2) / 6)
    assert (clinical["sensitivity"], clinical["specificity"]) == pytest.approx((2 / 3, 1 / 2))
    assert clinical["false_positives_per_negative_sample"] == 1.5
    assert clinical["low_parasitemia"] == {"positives": 1, "auc": 0.5, "sensitivity": 0, "specificity": 0.5}
    assert np.trapezoid(clinical["roc"]["true_positive_rate"], clinical["roc"]["false_positive_rate"]) == pytest.approx(
        0.75
    )
    assert clinical["density"]["per_sample"] == {
        "a": {"true": 16000, "predicted": 20000},
        "b": {"true": 800, "predicted": None},
        "c": {"true": 4000, "predicted": pytest.approx(8000 * 2 / 3)},
    }
    assert clinical["density"]["within_25_percent"] == pytest.approx(1 / 3)


def test_clinical_measures_are_null_without_diagnoses_or_white_cells():
    truth = truth_of([grid(1), []])
    clinical = report_of(truth, perfect(truth))["clinical"]
    assert clinical["auc"] is clinical["sensitivity"] is clinical["density"]["within_25_percent"] is None


SCORES = {"a": 0.9, "b": 0.3, "c": 0.6, "d": 0.1, "e": 0.4}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("scores.json", SCORES),
        ("scores.json", [{"sample_id": sample, "score": value} for sample, value in SCORES.items()]),
        ("scores.csv", "Patient;Probability\nA;0,9\nB;0,3\nC;0,6\nD;0,1\nE;0,4\n"),
    ],
)
def test_one_score_per_sample(clinic, cli, name, content):
    report = json.loads(cli("eval", save(name, content), "--data", clinic, "--json").out)
    clinical = report["clinical"]
    assert (clinical["auc"], clinical["sensitivity"], clinical["specificity"]) == pytest.approx((5 / 6, 2 / 3, 1))
    assert report["ap50"] is report["count"]["r2"] is report["intervals"]["ap50"] is None
    assert "0.8333" in cli("eval", name, "--data", clinic).out
    assert evaluate(name, clinic, threshold=0.3)["clinical"]["sensitivity"] == 1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("", "no score for 1 .*'e'"),
        ("e,1\ne,0", "line 7.*second score"),
        ("e,", "missing"),
        ("e,1\nz,1", "'z' is not in"),
    ],
)
def test_every_sample_needs_exactly_one_score(clinic, lines, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(save("scores.csv", f"sample_id,score\na,1\nb,1\nc,1\nd,1\n{lines}"), clinic)


def test_the_table_shows_the_figures_of_the_json(cli):
    truth, rows = drawn_case()
    report = report_of(truth, rows)
    assert json.loads(cli("eval", "rows.json", "--data", "truth.json", "--json").out) == report
    lines = cli("eval", "rows.json", "--data", "truth.json").out.splitlines()
    low, high = report["intervals"]["ap50"]
    assert ["AP50", f"{report['ap50']:.4f}", f"{low:.3f}", "to", f"{high:.3f}"] in map(str.split, lines)
    assert any(line.startswith("wbc") and f"{report['per_class']['wbc']['ap50']:.4f}" in line for line in lines)


@pytest.mark.parametrize(
    "truth",
    [truth_of([[], []]), truth_of([[], []], annotated=[False] * 2), truth_of([grid(1), []], ["wbc"])],
    ids=["empty fields", "no annotated field", "white cells alone"],
)
def test_with_no_parasite_to_find_the_headline_is_null(cli, truth):
    report = report_of(truth, found(1, 2))
    assert report["ap50"] is report["intervals"]["ap50"] is report["merged"]["ap"] is report["count"]["r2"] is None
    assert "n/a" in cli("eval", "rows.json", "--data", "truth.json").out
