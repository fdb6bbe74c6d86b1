import json

import numpy as np
import pytest

from malaria_bench import compare
from malaria_bench.scoring import intervals
from malaria_bench.scoring.evaluate import open_truth, score_file
from tests.scoring.cases import drawn_case, grid, perfect, reference_precision, report_of, save, truth_of


def scored(truth, rows):
    return score_file(save("rows.json", rows), open_truth(save("truth.json", truth)))


def repeated(truth, rows, times):
    """The data set that a resample stands for: each sample's fields, as many times as it was drawn."""
    copies = [(image["id"], 1000 * copy) for image in truth["images"] for copy in range(times[image["sample_id"]])]

    def copied(items, key):
        return [each | {key: old + shift} for old, shift in copies for each in items if each[key] == old]

    annotations = [each | {"id": number} for number, each in enumerate(copied(truth["annotations"], "image_id"), 1)]
    return truth | {"images": copied(truth["images"], "id"), "annotations": annotations}, copied(rows, "image_id")


@pytest.mark.parametrize("resample", [1, 2, 1000])
def test_a_resample_is_the_score_of_the_samples_drawn(resample):
    truth, rows = drawn_case(fields=12, names=("ring", "schizont"), per_field=4)
    for each in truth["annotations"][::9]:
        each["iscrowd"] = 1
    result = scored(truth, rows)
    drawn = intervals.resample_weights(6, 1000)[resample].astype(int)
    assert drawn.sum() == 6
    truth, rows = repeated(truth, rows, dict(zip(result.truth.samples, drawn, strict=True)))
    precision = reference_precision(truth, rows)
    assert result.resampled["ap50"][resample] == pytest.approx(precision[0].mean(), abs=1e-6)
    assert result.resampled["ap"][resample] == pytest.approx(precision.mean(), abs=1e-6)
    assert result.resampled["count.r2"][resample] == pytest.approx(report_of(truth, rows)["count"]["r2"])


def test_asking_for_fewer_intervals_changes_no_figure_and_no_bound():
    full = scored(*drawn_case(fields=12, names=("ring", "schizont"), per_field=4)).report
    for wanted, kept in ("ap50", {"ap50": full["intervals"]["ap50"]}), ("none", {}):
        brief = score_file("rows.json", open_truth("truth.json"), intervals=wanted).report
        assert {key: bounds for key, bounds in brief["intervals"].items() if bounds} == kept
        assert all(brief[key] == full[key] for key in ("ap50", "ap_by_iou", "per_class", "count", "clinical"))


@pytest.mark.parametrize(("fields", "per_sample"), [(160, 1), (80, 2), (80, 10), (81, 27)])
def test_binning_moves_no_bound_by_0_002(monkeypatch, fields, per_sample):
    case = drawn_case(1, fields, ("parasite",), per_field=30, per_sample=per_sample)
    binned = scored(*case).report["intervals"]
    monkeypatch.setattr(intervals, "_STEPS", 10**9)
    exact = scored(*case).report["intervals"]
    assert binned["ap50"] != exact["ap50"]
    for key in "ap50", "ap75", "ap":
        assert binned[key] == pytest.approx(exact[key], abs=0.002)


def test_samples_are_resampled_not_fields():
    fields = [grid(2)] * 40
    rows = perfect(truth_of(fields[:20]))
    by_field = report_of(truth_of(fields), rows)["intervals"]["ap50"]
    assert by_field == pytest.approx([0.35, 0.65], abs=0.04)  # a binomial's 2.5% and 97.5% points
    assert report_of(truth_of(fields, sample_id="a" * 20 + "b" * 20), rows)["intervals"]["ap50"] == [0, 1]
    assert report_of(truth_of(fields, sample_id="a" * 40), rows)["intervals"]["ap50"] is None


def test_a_resampled_auc_counts_every_pair_of_drawn_samples():
    random = np.random.default_rng(0)
    labels, scores = np.arange(20) % 2, random.integers(0, 6, 20) / 5
    names = [f"s{number:02}" for number in range(20)]
    result = scored(truth_of([[]] * 20, sample_id=names, label=labels.tolist()), dict(zip(names, scores, strict=True)))
    drawn = np.repeat(np.arange(20), intervals.resample_weights(20, 1000)[7].astype(int))
    margins = scores[drawn][labels[drawn] == 1][:, None] - scores[drawn][labels[drawn] == 0]
    assert result.resampled["clinical.auc"][7] == pytest.approx((np.sign(margins).mean() + 1) / 2)
    expected = np.nanpercentile(result.resampled["clinical.auc"][1:], [2.5, 97.5])
    assert result.report["intervals"]["clinical.auc"] == pytest.approx(expected)


def test_compare_is_paired(cli):
    truth, rows = drawn_case(fields=40)
    worse = [each for number, each in enumerate(rows) if number % 25]
    first, second = report_of(truth, rows), report_of(truth, worse)
    command = "compare", save("a.json", rows), save("b.json", worse), "--data", "truth.json"
    ap50 = json.loads(cli(*command, "--json").out)["ap50"]
    assert (ap50["a"], ap50["b"], ap50["difference"]) == (first["ap50"], second["ap50"], first["ap50"] - second["ap50"])
    assert second["intervals"]["ap50"][1] > first["intervals"]["ap50"][0]  # apart, they cannot be told apart
    assert 0 < ap50["interval"][0] < ap50["difference"] < ap50["interval"][1]
    assert f"{ap50['difference']:+.4f}" in cli(*command).out
    assert compare("a.json", "a.json", "truth.json")["ap50"]["interval"] == [0, 0]
