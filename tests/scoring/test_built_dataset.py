"""Scoring against a built dataset, and the record that `predict` leaves beside a submission."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from malaria_bench import InputError, build, evaluate
from malaria_bench.core.detections import Sidecar, write_sidecar
from malaria_bench.data.store import open_dataset
from tests.scoring.cases import drawn_case, grid, report_of, row, save, truth_of

TRUTH, ROWS = drawn_case(fields=12)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root, raw = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("raw")
    others = {
        name: truth_of(
            [grid(2)], ("ring", "trophozoite", "wbc"), id=[number], file_name=[f"{name}.jpg"], sample_id=[name]
        )
        for name, number in (("train", 50), ("val", 60))
    }
    for name, truth in (others | {"test": TRUTH}).items():
        save(raw / f"{name}.json", truth)
        for image in truth["images"]:
            Image.new("RGB", (1000, 800), (4 * image["id"], 0, 0)).save(raw / image["file_name"])
    save(raw / "samples.csv", "sample_id,label\n" + "".join(f"p{number},{number % 2}\n" for number in range(6)))
    build("films", raw, root=root, format="coco")
    return open_dataset("films", root)


def report_with(dataset, **record):
    write_sidecar(save("rows.json", ROWS), Sidecar(**record))
    return evaluate("rows.json", dataset.folder)


def test_a_dataset_scores_like_its_coco_file(dataset):
    built, plain = evaluate(save("rows.json", ROWS), dataset.folder), report_of(TRUTH, ROWS)
    for key in "ap_by_iou", "count", "errors":
        assert built[key] == pytest.approx(plain[key], abs=1e-9)
    assert built["intervals"]["ap50"] == pytest.approx(plain["intervals"]["ap50"])
    assert built["data"]["fingerprint"] == dataset.split("test").used.fingerprint


def test_scoring_reads_no_image_bytes(dataset):
    expected = evaluate(save("rows.json", ROWS), dataset.folder)
    copy = Path(shutil.copytree(dataset.folder, "copy"))
    for shard in open_dataset(copy).split("test").shards:
        layout, content = pq.read_metadata(shard), bytearray(shard.read_bytes())
        for group in range(layout.num_row_groups):
            columns = map(layout.row_group(group).column, range(layout.num_columns))
            (photos,) = (column for column in columns if column.path_in_schema == "image.bytes")
            start = photos.dictionary_page_offset or photos.data_page_offset
            content[start : start + photos.total_compressed_size] = b"\xff" * photos.total_compressed_size
        shard.write_bytes(content)
    assert evaluate("rows.json", copy) == expected


def test_a_submission_for_another_split_is_refused(dataset, cli):
    command = "eval", save("rows.json", [row(60, box) for _, box in grid(2)]), "--data", dataset.folder
    assert "row 1: image 60 is in the validation split, not test" in cli(*command, code=2).err
    assert json.loads(cli(*command, "--split", "validation", "--json").out)["ap50"] == 1


def test_the_threshold_fitted_on_validation_is_used_unless_one_is_given(dataset):
    count = report_with(dataset, threshold=0.3, threshold_fitted_on=(dataset.split("validation").used,))["count"]
    given = evaluate(save("bare.json", ROWS), dataset.folder, threshold=0.3)["count"]
    assert count == given | {"threshold_source": "validation"}
    assert evaluate("rows.json", dataset.folder, threshold=0.7)["count"]["threshold"] == 0.7


def test_a_threshold_fitted_on_the_tested_split_is_not_used(dataset):
    report = report_with(dataset, threshold=0.3, threshold_fitted_on=(dataset.split("test").used,))
    assert report["count"]["threshold"] == 0.5
    assert "fitted on the test split" in report["warnings"][0]


def test_predictions_for_other_photos_with_the_same_ids_are_refused(dataset):
    rebuilt = msgspec.structs.replace(dataset.split("test").used, fingerprint="other")
    assert "rebuilt" in report_with(dataset, predicted_on=rebuilt)["warnings"][0]
    with pytest.raises(InputError, match="predicted on the test split of films:lcm"):
        report_with(dataset, predicted_on=msgspec.structs.replace(rebuilt, name="films:lcm"))


def test_a_models_own_sample_scores_decide_the_diagnosis(dataset):
    scores = {f"p{number}": 0.4 + 0.2 * (number % 2) for number in range(6)}
    clinical = report_with(dataset, threshold=0.9, sample_scores=scores)["clinical"]
    assert (clinical["sample_score"], clinical["auc"], clinical["sensitivity"]) == ("submitted", 1, 1)


def test_eval_imports_no_slow_library(dataset):
    pq.write_table(pa.Table.from_pylist(ROWS), "rows.parquet")
    command = ["-X", "importtime", "-m", "malaria_bench", "eval", "rows.parquet", "--data", dataset.folder]
    log = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"torch", "pandas", "PIL", "cv2", "rich", "datasets", "matplotlib", "pyarrow.compute"}
