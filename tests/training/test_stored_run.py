"""A run of format version 1 must open in every release. Its weights are too large to keep, so only their shapes are."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file

import malaria_bench


def test_a_version_1_run_predicts(root, tmp_path):
    run = shutil.copytree(Path(__file__).with_name("stored_v1"), tmp_path / "run")
    weights = {name: torch.zeros(shape) for name, shape in json.loads((run / "weight_shapes.json").read_text()).items()}
    weights["backbone.std"] += 1
    save_file(weights, run / "weights.safetensors")

    out = malaria_bench.predict(run, data="thick", out="test.json", object_size=40, root=root)
    report = malaria_bench.evaluate(out, "thick", root=root)
    assert report["count"]["threshold"] == 0.50325
    assert {row["score"] for row in json.loads(out.read_text())} == {0.5}
