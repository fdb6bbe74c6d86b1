"""`stored_v1/` was written by the first release, and must open in every later one. Never regenerate it.

`whole` is a tiny network trained on the stored dataset, beside what it predicted then. `shapes` stands for a run with
the default backbone, whose weights are too large to keep.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import malaria_bench
from malaria_bench.training.recipes import resolve_recipe

STORED = Path(__file__).with_name("stored_v1")
DATASET = STORED.parents[1] / "data" / "stored_v1"


def confident(submission):
    rows = [row for row in json.loads(Path(submission).read_text()) if row["score"] > 0.3]
    return sorted([row["category_id"], *row["bbox"]] for row in rows)


def test_a_version_1_run_finds_what_it_found_then(cli):
    cli("predict", STORED / "whole", "--data", DATASET, "--out", "now.json")
    then = confident(STORED / "predictions.json")
    assert len(then) == 6  # each of three squares, as either class
    assert confident("now.json") == [pytest.approx(row, abs=1) for row in then]
    assert malaria_bench.evaluate("now.json", DATASET)["count"]["threshold"] == 0.54425


def test_its_recipe_and_the_record_beside_its_predictions_still_open():
    assert resolve_recipe(STORED / "whole" / "recipe.toml").settings.steps == 150
    assert malaria_bench.evaluate(STORED / "predictions.json", DATASET)["count"]["threshold"] == 0.54425


def test_a_version_1_run_with_the_default_backbone_predicts(tmp_path):
    run = shutil.copytree(STORED / "shapes", tmp_path / "run")
    weights = {name: torch.zeros(shape) for name, shape in json.loads((run / "weight_shapes.json").read_text()).items()}
    weights["backbone.std"] += 1
    save_file(weights, run / "weights.safetensors")

    out = malaria_bench.predict(run, data=DATASET, out="test.json", object_size=40)
    assert malaria_bench.evaluate(out, DATASET)["count"]["threshold"] == 0.50325
    assert {row["score"] for row in json.loads(out.read_text())} == {0.5}
