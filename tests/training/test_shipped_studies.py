"""Each shipped study runs to its tables on drawn data. The scores of such short runs mean nothing."""

from pathlib import Path

import pandas as pd
import pytest

import malaria_bench
from malaria_bench.core.catalog import shipped_names
from malaria_bench.synthetic.chittagong import draw_chittagong_1, draw_chittagong_2
from malaria_bench.synthetic.ibadan import draw_ibadan
from tests.training.quick import QUICK

SETTINGS = QUICK | {"steps": 2, "min_score": 0.1}
ON_ANY_DETECTOR = ["source-only", "fourier", "fake-target", "contrastive", "mean-teacher", "registered", "oracle"]
OF_THE_PAPER = ["source-only", "prototype-alignment", "strong-weak", "da-faster", "fake-target", "ranking", "triplet"]
OF_THE_PAPER += ["ranking-triplet", "oracle"]


def without_hashes(names):
    return sorted(name.rpartition("-")[0] for name in names)


def run(name, root, **only):
    """Also checks that a cluster would be sent one job for each stage that the first part of a study makes."""
    options, is_first = {"root": root, "settings": SETTINGS, "only": only}, not Path("studies").exists()
    foreseen = malaria_bench.study(name, **options, slurm=True, dry_run=True).stages
    outcome = malaria_bench.study(name, **options, jobs=0)
    assert outcome.failures == {}
    made = [folder.name for folder in Path().glob("studies/stages/*")]
    assert not is_first or without_hashes(foreseen) == without_hashes(made)
    return outcome


def table(pattern):
    (path,) = Path("leaderboards/tables").glob(f"{pattern}.csv")
    return pd.read_csv(path)


@pytest.mark.parametrize(
    ("name", "preset", "runs"),
    [
        # Three draws of five budgets, one run with every box, and one with none for the two that can.
        ("milca", "fast", 4 * (3 * 5 + 1) + 2),
        ("milca", "paper", 4 * (3 * 5 + 1) + 2),
        ("m5-magnification", "fast", 4 * 3),
        ("m5-magnification", "paper", 4 * 3),
        ("m5-adaptation", "fast", 3 * (len(OF_THE_PAPER) + len(ON_ANY_DETECTOR))),
        ("m5-adaptation", "paper", 3 * len({*OF_THE_PAPER, *ON_ANY_DETECTOR})),
    ],
)
def test_the_whole_grid_is_planned_before_any_data_is_built(cli, name, preset, runs):
    assert f"Runs: {runs} lacks data." in cli("study", name, "--preset", preset, "--dry-run").out


def test_list_shows_every_recipe_and_study(cli):
    first_words = {line.split()[0] for line in cli("list").out.splitlines() if line}
    assert {*shipped_names("baselines"), "milca", "m5-adaptation", "m5-magnification"} <= first_words


def test_milca(tmp_path):
    draw_ibadan("ibadan", samples=8, size=(224, 192))
    draw_chittagong_1("chittagong-1", positives=8, negatives=4, fields_per_sample=2, size=(256, 192), traps=False)
    draw_chittagong_2("chittagong-2", size=(320, 240))
    for name in ("ibadan", "chittagong-1", "chittagong-2"):
        malaria_bench.build(name, name)
    run("milca", tmp_path, budget=[0, 5], draw=[0])
    stages = set(Path("studies/stages").iterdir())
    outcome = run("milca", tmp_path, recipe=["vanilla", "milca"], budget=[50], draw=[0, 1])
    assert stages == set(Path("studies/stages").iterdir())

    found = table("label-efficiency-*")
    assert found[["Budget", "Method", "Runs"]].to_numpy().tolist() == [
        *([0, method, 1] for method in ("milca", "milca-raw")),
        *([5, method, 1] for method in ("milca", "milca-raw", "semisl", "vanilla")),
        *([50, method, 2] for method in ("milca", "vanilla")),
    ]
    assert set(found[found["Budget"] == 0]["Supervision"]) == {"diagnoses"}
    tests = [f"AP50 on {name} (drawn)" for name in ("ibadan", "chittagong-1", "chittagong-2")]
    assert found[tests].notna().all(axis=None)
    assert [path.stem for path in outcome.figures] == ["budget", "roc", "iou-without-boxes", "iou", "counts", "overlay"]


def test_m5_magnification(m5_root):
    outcome = run("m5-magnification", m5_root)
    found = table("magnification-*")
    views = [f"hcm-{power}x (drawn)" for power in (1000, 400, 100)]
    assert found[["Method", "Detector", "Trained at"]].to_numpy().tolist() == [
        ["vanilla", detector, view] for detector in ("faster-rcnn", "fcos", "retinanet", "yolov3") for view in views
    ]
    assert found[[f"AP50 at {view}" for view in views]].notna().all(axis=None)
    assert [path.name for path in outcome.figures] == ["magnification.pdf"]


def test_m5_adaptation(m5_root):
    run("m5-adaptation", m5_root, data="m5:hcm-1000x", target="m5:lcm-400x")
    outcome = run("m5-adaptation", m5_root, recipe=["source-only", "oracle"], detector="fast")
    found = table("adaptation-m5-??????")
    for detector, methods in {"fast": ON_ANY_DETECTOR, "faster-rcnn": OF_THE_PAPER}.items():
        group = list(found[found["Detector"] == detector]["Method"])
        assert sorted(group) == sorted(methods)
        assert (group[0], group[-1]) == ("source-only", "oracle")
    paired = found[found["Pairing"] != "no"].set_index("Method")["Pairing"].to_dict()
    assert paired == {"registered": "yes †"} | dict.fromkeys(
        ["contrastive", "ranking", "triplet", "ranking-triplet"], "yes"
    )
    shifts = ["hcm-1000x → lcm-1000x", "hcm-400x → lcm-400x", "hcm-1000x → lcm-400x"]
    assert found[shifts].count().tolist() == [2, 2, 16]
    assert [path.name for path in outcome.figures] == ["adaptation.pdf"]
