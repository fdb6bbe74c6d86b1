import math
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import malaria_bench
from malaria_bench.core.catalog import SHIPPED
from malaria_bench.core.errors import InputError
from malaria_bench.report.rendering import as_markdown
from malaria_bench.report.reported import reported_tables
from malaria_bench.report.standings import fold
from malaria_bench.report.tabulation import measured_tables
from tests.report import made_up
from tests.report.made_up import entry, split


def frames(entries, section="results"):
    return [table.frame() for table in measured_tables(fold(entries)) if table.section == section]


def test_draws_and_seeds_fold_into_mean_and_sample_sd():
    runs = [entry(ap50=0.4, seed=0), entry(ap50=0.5, seed=1), entry(ap50=0.9, draw=1, train_seconds=3.0)]
    (row,) = frames(runs)[0].to_dict("records")
    assert row["Runs"] == 3
    assert row["AP50"] == pytest.approx(0.6)
    assert row["AP50 sd"] == pytest.approx(math.sqrt((0.04 + 0.01 + 0.09) / 2))
    assert (row["95% interval low"], row["95% interval high"]) == pytest.approx((0.55, 0.64))
    assert "| 0.600 (0.265) | 0.550–0.640 |" in as_markdown(list(measured_tables(fold(runs))), [])


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"settings": {"max_time": 90}}, "90"),
        ({"settings": {"max_time": 180, "optimiser": {"rate": 0.1}}}, "optimiser.rate=0.1"),
        ({"preset": "paper"}, "paper preset"),
        ({"detector": "fcos"}, "fcos"),
        ({"hardware": "H100"}, "H100"),
        ({"supervision": ("boxes", "pairing")}, "boxes, pairing"),
    ],
)
def test_other_settings_make_another_row_that_says_how_it_differs(change, shown):
    (table,) = frames([entry(ap50=0.4, seed=0), entry(ap50=0.6, seed=1, **change)])
    assert list(table["Runs"]) == [1, 1]
    assert list(table["Rank"]) == [1, 2]
    assert shown in table.iloc[0].to_string()
    assert shown not in table.iloc[1].to_string()


def test_a_drawn_run_does_not_rename_a_real_one():
    real, drawn = frames(
        [entry(settings={"steps": 3000}), entry(test="demo", origin="synthetic", settings={"steps": 9})]
    )
    assert [*real["Method"], *drawn["Method"]] == ["vanilla", "vanilla"]


def test_labels_name_only_what_differs_among_comparable_rows():
    one, two = ({"hardware": f"x86_64 CPU, {threads} threads, bfloat16"} for threads in (1, 2))
    runs = [
        entry("milca", settings={"max_time": 180, "steps": None, "box_size": 78.0, "rounds": 4}, **two),
        entry("milca", settings={"max_time": None, "steps": 900, "box_size": 78, "rounds": 4}, **one),
        entry("milca", settings={"max_time": 60, "box_size": 40}, test="lacuna", **one),
        entry(settings={"max_time": 1200, "momentum": 0.5}, detector="fcos", **one),
        entry(**two),
    ]
    assert sorted(frames(runs)[0]["Method"]) == ["milca", "milca", "milca (steps=900)", "vanilla", "vanilla"]
    labels = frames([entry("milca", **two), entry(**one)])[0]["Method"]
    assert sorted(labels) == ["milca (2 threads)", "vanilla (1 thread)"]


def test_hardware_does_not_matter_without_a_time_limit():
    runs = [entry(seed=0, settings={}, hardware="A100"), entry(seed=1, settings={}, hardware="H100")]
    assert list(frames(runs)[0]["Runs"]) == [2]


@pytest.mark.parametrize(
    "change",
    [
        {"budget": 5},
        {"train": "lacuna"},
        {"train": ["iml", "lacuna"]},
        {"target": "lacuna"},
        {"test": split("iml", fingerprint="0" * 64)},
        {"test": split("iml", partial=True)},
        {"train": [split("iml", "train", partial=True)]},
        {"train": [split("iml", "train", fingerprint="1" * 64)]},
    ],
)
def test_rows_rank_together_only_with_the_same_data_and_budget(change):
    (table,) = frames([entry("a", 0.4), entry("b", 0.5), entry("c", 0.9, **change)])
    assert dict(zip(table["Method"], table["Rank"], strict=True)) == {"a": 2, "b": 1, "c": 1}
    assert len(table[["Tested on", "Trained on", "Budget"]].drop_duplicates()) == 2


def test_the_oracle_is_shown_and_not_ranked():
    (table,) = frames([entry("oracle", 0.9, target="lacuna"), entry("fourier", 0.5, target="lacuna")])
    assert table["Rank"].fillna(-1).tolist() == [-1, 1]


def test_an_oracle_is_known_by_its_supervision():
    runs = [entry("mine", 0.9, target="lacuna", supervision=("target boxes",)), entry("fourier", 0.5, target="lacuna")]
    assert frames(runs)[0]["Rank"].fillna(-1).tolist() == [-1, 1]


def test_a_whole_number_is_the_same_setting_however_it_is_written():
    assert list(frames([entry(seed=0), entry(seed=1, settings={"max_time": 180.0})])[0]["Runs"]) == [2]


def test_ties_share_a_rank():
    assert list(frames([entry("a", 0.5), entry("b", 0.5), entry("c", 0.4)])[0]["Rank"]) == [1, 1, 3]


def test_drawn_simulated_and_partial_data_are_labelled():
    runs = [entry(test="demo", origin="synthetic"), entry(test="sim", origin="simulated")]
    runs.append(entry(test=split("m5", partial=True), train=[split("demo", "train", origin="synthetic")]))
    real, simulated, drawn = frames(runs)
    assert real.loc[0, ["Tested on", "Trained on"]].tolist() == ["m5 (partial)", "demo (drawn)"]
    assert [simulated["Tested on"][0], drawn["Tested on"][0]] == ["sim (simulated)", "demo (drawn)"]


GRIDS = made_up.label_efficiency(["ibadan"])[::4] + made_up.magnification(["fcos"]) + made_up.adaptation()[::2]


@given(st.permutations(GRIDS))
def test_the_order_of_entries_changes_nothing(shuffled):
    assert list(measured_tables(fold(shuffled))) == list(measured_tables(fold(GRIDS)))


def test_label_efficiency_is_method_by_budget_by_dataset():
    runs = [entry("milca", 0.3, budget=5), entry("milca", 0.2, budget=5, train="iml", test="lacuna")]
    (table,) = frames([*runs, entry("vanilla", 0.1, budget=5), entry("vanilla", 0.7)], "label-efficiency")
    assert table[["Budget", "Method", "AP50 on iml", "AP50 on lacuna"]].fillna(-1).to_numpy().tolist() == [
        [5, "milca", 0.3, 0.2],
        [5, "vanilla", 0.1, -1],
        [100, "vanilla", 0.7, -1],
    ]


def test_no_boxes_start_a_methods_curve_and_seeds_fold_with_draws():
    runs = [entry("milca", 0.2 + 0.1 * seed, budget=0, seed=seed, supervision=("diagnoses",)) for seed in range(3)]
    boxed = {"budget": 5, "supervision": ("boxes", "diagnoses")}
    runs += [entry("milca", 0.5 + 0.2 * seed, draw=draw, seed=seed, **boxed) for draw in range(3) for seed in range(2)]
    (table,) = frames(runs, "label-efficiency")
    assert table[["Budget", "Supervision", "Runs"]].to_numpy().tolist() == [
        [0, "diagnoses", 3],
        [5, "boxes, diagnoses", 6],
    ]
    (curve,) = malaria_bench.plot("budget", made_up.store(Path("board"), runs)).axes[0].containers
    assert curve.lines[0].get_xydata().ravel() == pytest.approx([0, 0.3, 5, 0.6])


def test_magnification_is_trained_by_tested_from_the_highest_power_down():
    (table,) = frames(made_up.magnification(["fcos"]), "magnification")
    assert list(table["Trained at"]) == ["hcm-1000x", "hcm-400x", "hcm-100x"]
    assert table.loc[1, ["AP50 at hcm-1000x", "AP50 at hcm-400x"]].tolist() == pytest.approx([0.35, 0.55])
    assert table.loc[0, "AP50 at hcm-400x"] == pytest.approx(0.4)


def test_each_detector_closes_its_own_gap():
    (table,) = frames(made_up.adaptation(), "adaptation")
    gaps = table.set_index(["Detector", "Method"])["Gap closed"]
    assert gaps["fast"].to_dict() == pytest.approx(
        {"source-only": 0, "fourier": -0.1, "mean-teacher": 0.625, "registered": 0.95, "oracle": 1}
    )
    assert gaps["faster-rcnn", "fake-target"] == pytest.approx(0.5)
    assert table.set_index("Method").loc["registered", "Supervision"] == "boxes, pairing"


@pytest.mark.parametrize(
    "oracle", [{"ap50": 0.2}, {"ap50": 0.8, "settings": {"max_time": 900}}, {"ap50": 0.8, "detector": "fcos"}]
)
def test_there_is_no_gap_without_an_equal_oracle_above_source_only(oracle):
    data = {"target": "lacuna", "test": "lacuna", "train": "iml"}
    runs = [entry("source-only", 0.3, **data), entry("fourier", 0.5, **data), entry("oracle", **oracle, **data)]
    assert frames(runs, "adaptation")[0]["Gap closed"].isna().all()


def test_the_gap_is_measured_from_references_trained_as_long():
    data = {"target": "lacuna", "test": "lacuna", "train": "iml"}
    scores = {100: (0.1, 0.2, 0.5), 2500: (0.4, 0.7, 0.8)}
    runs = [
        entry(method, ap50, settings={"steps": steps}, **data)
        for steps in scores
        for method, ap50 in zip(("source-only", "fourier", "oracle"), scores[steps], strict=True)
    ]
    gaps = frames(runs, "adaptation")[0].set_index("Method")["Gap closed"]
    assert [gaps["fourier (steps=100)"], gaps["fourier (steps=2500)"]] == pytest.approx([0.25, 0.75])


def test_rows_say_who_used_the_pairing_and_who_is_favoured_by_registration():
    data = {"target": "m5:lcm-400x", "test": "m5:lcm-400x", "train": "m5:hcm-400x"}
    runs = [entry("fourier", **data), entry("triplet", supervision=("boxes", "pairing"), **data)]
    assert not any("†" in table.note for table in measured_tables(fold(runs)))
    runs.append(entry("registered", supervision=("boxes", "pairing"), **data))
    runs.append(entry("theirs", supervision=("pairing", "registered boxes"), **data))
    results, adaptation, _ = measured_tables(fold(runs))
    for table in (results, adaptation):
        pairing = table.frame().set_index("Method")["Pairing"].to_dict()
        assert pairing == {"fourier": "no", "triplet": "yes", "registered": "yes †", "theirs": "yes †"}
        assert "† Trains on boxes moved by registration" in table.note


def test_several_shifts_of_one_dataset_share_a_table():
    shifts = {(1000, 400): 0.1, (400, 400): 0.2, (1000, 1000): 0.3}
    runs = [
        entry(method, ap50 + more, train=f"m5:hcm-{source}x", target=f"m5:lcm-{target}x", test=f"m5:lcm-{target}x")
        for (source, target), ap50 in shifts.items()
        for method, more in {"oracle": 0.5, "fourier": -0.05, "source-only": 0}.items()
    ]
    *each_shift, table = frames(runs[:1] + runs[2:], "adaptation")
    assert len(each_shift) == 3
    assert list(table["Method"]) == ["source-only", "fourier", "oracle"]
    figures = table[["hcm-1000x → lcm-1000x", "hcm-400x → lcm-400x", "hcm-1000x → lcm-400x"]].fillna(-1)
    assert figures.to_numpy().ravel() == pytest.approx([0.3, 0.2, 0.1, 0.25, 0.15, -1, 0.8, 0.7, 0.6])


def test_plain_results_make_no_track():
    assert {table.section for table in measured_tables(fold([entry(), entry(test="lacuna")]))} == {"results", "data"}


def test_the_papers_numbers_are_found_from_any_folder_and_never_ranked(tmp_path):
    tables = {table.key: table for table in reported_tables(tmp_path)}
    for path in (SHIPPED / "leaderboards" / "reported").glob("*.toml"):
        assert len(tables[path.stem].lines) == len(tomllib.loads(path.read_text("utf-8"))["rows"])
    assert all("as reported" in table.title and "Rank" not in table.columns for table in tables.values())
    assert tables["milca-label-efficiency"].lines[2]["Ibadan"].text == "0.49 (0.04)"
    assert tables["m5-adaptation"].lines[1]["1000x → 400x"].text == "–"


def test_a_reported_row_of_the_wrong_length_is_refused(tmp_path):
    (tmp_path / "reported").mkdir()
    shipped = (SHIPPED / "leaderboards" / "reported" / "m5-magnification.toml").read_text("utf-8")
    (tmp_path / "reported" / "mine.toml").write_text(shipped.replace("0.368, ", ""), "utf-8")
    with pytest.raises(InputError, match=r"mine.toml.*FCOS"):
        reported_tables(tmp_path)
