"""Every parser, given sound files with a few edits, under a cap on memory. It answers soundly or raises InputError.

MALARIA_BENCH_TEST_EFFORT=50 makes this fifty times as long.
"""

import json
import math
import shutil
import warnings
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from PIL import Image

import malaria_bench
from malaria_bench import InputError
from malaria_bench.core.catalog import SHIPPED
from malaria_bench.core.detections import Detections
from malaria_bench.data.store import open_dataset
from malaria_bench.formats.numerals import decimal_marks, parse_number
from malaria_bench.formats.photos import bare_photo, decode, read_photo
from malaria_bench.formats.submissions import write_submission
from malaria_bench.synthetic.chittagong import draw_chittagong_1, draw_chittagong_2
from malaria_bench.synthetic.ibadan import draw_ibadan
from malaria_bench.synthetic.iml import draw_iml
from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.studies.grid import points, read_study
from malaria_bench.transfer.annotations import read_boxes, tidy
from malaria_bench.transfer.corrections import carry_corrections
from tests.building import made
from tests.formats.test_photos import KINDS, ODD, sample
from tests.reliability.fuzzing import chances, mutate
from tests.reliability.harness import EFFORT, memory_cap, run

TESTS = Path(__file__).parents[1]
DATASET = TESTS / "data/stored_v1"
TARGETS = {}


def target(tries, *variants):
    """The function writes sound files, and returns them with a function that reads them and checks the result."""

    def register(prepare):
        for variant in [(each,) for each in variants] or [()]:
            TARGETS[" ".join([prepare.__name__, *variant])] = tries, prepare, variant

    return register


def files_in(folder, *suffixes):
    return sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in suffixes)


def copied(source, name):
    return Path(shutil.copytree(source, name) if source.is_dir() else shutil.copy(source, name))


def building(name, **options):
    def check():
        dataset = open_dataset(malaria_bench.build(name, "raw", allow_partial=True, **options).folder)
        for field in (field for split in dataset.split_names for field in dataset.split(split).fields):
            boxes, categories = field.objects.boxes, field.objects.categories
            assert (boxes[:, :2] >= 0).all()
            assert (boxes[:, 2:] > 0).all()
            assert (boxes[:, :2] + boxes[:, 2:] < [field.width + 0.1, field.height + 0.1]).all()
            assert set(categories) <= set(range(1, len(dataset.classes.names) + 1))

    return check


def scoring(submission, truth):
    def check():
        report = malaria_bench.evaluate(submission, truth)
        assert report["ap50"] is None or 0 <= report["ap50"] <= 1
        json.dumps(report, allow_nan=False)

    return check


@target(12, "coco", "voc", "yolo")
def own_data(format):
    malaria_bench.export(DATASET, "raw", format=format)
    return files_in("raw", ".json", ".xml", ".txt", ".csv", ".yaml"), building("own", format=format)


@target(20)
def archive():
    malaria_bench.export(DATASET, "unpacked", format="yolo")
    return [Path(shutil.make_archive("raw/all", "zip", "unpacked"))], building("own", format="yolo")


def draw_small_m5(folder):
    for split in ("train", "val", "test"):
        made.save(f"{folder}/Images/HCM/{split}/1000x/Malaria_CM1_{split}_1000x.png", made.film(seed=len(split)))
        text = made.voc_text(names=("ring", "schizont", "ring"))
        made.write(f"{folder}/Annotations/HCM/{split}/1000x/Malaria_CM1_{split}_1000x.xml", text)
    made.write(f"{folder}/SYNTHETIC.json", '{"origin": "synthetic", "object_size": {"hcm-1000x": 12}}')


LAYOUTS = {
    "iml": lambda folder: draw_iml(folder, fields=3),
    "ibadan": lambda folder: draw_ibadan(folder, samples=2, films=2, size=(160, 128)),
    "chittagong-1": lambda folder: draw_chittagong_1(
        folder, positives=2, negatives=1, fields_per_sample=1, traps=False
    ),
    "chittagong-2": lambda folder: draw_chittagong_2(folder, size=(256, 192)),
    "m5": draw_small_m5,
}


@target(8, *LAYOUTS)
def layout(name):
    LAYOUTS[name]("raw")
    return files_in("raw", ".json", ".xml", ".txt", ".csv"), building(name)


@target(12)
def builder():
    made.coco(samples=3, fields=1)
    text = """reader = "coco"
version = "1.0.0"
title = "Mine"
classes = ["parasite", "wbc"]
white_cells = ["wbc"]
partly_labelled = ["wbc"]
patient = "(p..)_"
configs = { default = { object_size = 12 } }
split_samples = { train = ["p00"], validation = ["p01"], test = ["p02"] }
expect = { fields = 3, samples = 3, boxes = { parasite = 6 } }
reported = { fields = 4, boxes = { wbc = 3 } }
"""
    made.write("own.toml", text)
    return [Path("own.toml")], building("own.toml")


@target(30, "rows.json", "rows.jsonl", "rows.csv", "rows.parquet", "rows.json.gz", "yolo")
def submission(name):
    split = open_dataset(DATASET).split("test")
    found = Detections(np.full(3, 100), np.array([1, 1, 2]), np.array(made.BOXES, float), np.array([0.9, 0.6, 0.3]))
    write_submission(Path("in", name), found, split.fields, split.classes)
    return files_in("in", ".json", ".jsonl", ".csv", ".parquet", ".gz", ".txt"), scoring(Path("in", name), DATASET)


@target(40)
def truth():
    made.coco(samples=2, fields=1)
    made.write("raw/samples.csv", "sample_id;label;parasitemia\np00;1;1.200,5\np01;0;\n")
    made.write("rows.json", json.dumps([{"image_id": 100, "category_id": 1, "bbox": made.BOXES[0], "score": 0.9}]))
    return files_in("raw", ".json", ".csv"), scoring("rows.json", "raw/annotations.json")


@target(20, *KINDS, "16-bit colour", "12-bit grey", "float grey", "palette", "bmp")
def photo(kind):
    path = Path("photo")
    path.write_bytes(sample(kind, orientation=6) if kind in KINDS else ODD[kind][0])

    def check():
        bare = bare_photo(path.read_bytes(), path)
        image = Image.open(BytesIO(bare.content))
        assert (image.size, image.mode) == ((bare.width, bare.height), "RGB")
        assert decode(bare.content).shape == (bare.height, bare.width, 3)
        assert read_photo(path).size == bare.height * bare.width * 3

    return [path], check


@target(30, "vanilla", "milca", "mean-teacher")
def recipe(name):
    path = copied(SHIPPED / f"baselines/{name}.toml", "recipe.toml")

    def check():
        resolved = resolve_recipe(path)
        Path("again.toml").write_bytes(resolved.to_toml())
        assert resolve_recipe("again.toml").settings == resolved.settings

    return [path], check


@target(40)
def study():
    path = copied(SHIPPED / "baselines/studies/milca.toml", "study.toml")
    return [path], lambda: list(points(path, read_study(path)))


@target(25)
def dataset():
    files = [copied(DATASET, "squares") / "manifest.json", *Path("squares").glob("*/test-*")]
    made.write("rows.json", json.dumps([{"image_id": 100, "category_id": 1, "bbox": made.BOXES[1], "score": 0.9}]))
    return files, scoring("rows.json", "squares")


@target(20)
def entry():
    copied(DATASET, "malaria_bench/squares")
    board = copied(TESTS / "report/stored_v1", "board")
    return files_in(board, ".json"), lambda: malaria_bench.leaderboard(board, check=True).results()


@target(15)
def sidecar():
    names = ["predictions.json", "predictions.json.meta.json"]
    rows, record = (copied(TESTS / "training/stored_v1" / name, name) for name in names)
    return [record], lambda: malaria_bench.submit(rows, DATASET, replace=True)


@target(8)
def run_record():
    folder = copied(TESTS / "training/stored_v1/whole", "run")
    return [folder / "run.json"], lambda: scoring(malaria_bench.predict(folder, data=DATASET, out="o.json"), DATASET)()


@target(40)
def corrections():
    field = {"region": "r", "view": "v", "decision": "correct", "boxes": [{"class": "ring", "bbox": made.BOXES[0]}]}
    path = Path("corrections.json")
    path.write_text(json.dumps({"format_version": 1, "fields": [field]}))

    def check():
        for each in carry_corrections(None, Path(), Path(), [("r", "v")], ["ring"]).values():
            assert all(0 < box.bbox[2] * box.bbox[3] < math.inf for box in each.boxes or ())

    return [path], check


@target(40, "boxes.json", "boxes.xml", "boxes.txt")
def boxes_to_transfer(name):
    texts = {".json": json.dumps(made.coco(samples=1, fields=1)), ".xml": made.voc_text(), ".txt": made.yolo_text()}
    path, size = Path(name), (made.WIDTH, made.HEIGHT)
    path.write_text(texts[path.suffix])

    def check():
        objects, names = read_boxes(path, Path("p00_0.jpg"), size)
        assert np.isfinite(tidy(objects, size).boxes).all()
        assert set(objects.categories) <= set(range(1, len(names) + 1))

    return [path], check


def attempt(path, content, check):
    sound = path.read_bytes()
    path.write_bytes(content)
    try:
        with suppress(InputError), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # arithmetic that overflowed has no right result
            check()
    finally:
        path.write_bytes(sound)


@pytest.mark.parametrize("name", TARGETS)
def test_an_edited_file_is_read_soundly_or_refused(name):
    tries, prepare, variant = TARGETS[name]
    files, check = prepare(*variant)
    check()

    @settings(max_examples=tries * EFFORT, phases=[Phase.generate])
    @given(chances)
    def fuzz(chance):
        path = chance.choice(files)
        content = mutate(path.read_bytes(), chance)
        note(f"{path}: {content[:2000]!r}")
        attempt(path, content, check)

    outcome = run(fuzz, memory_cap(2000))
    assert outcome.code == 0, outcome.err[-6000:]


@settings(max_examples=100 * EFFORT)
@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]), st.text("0159.,-+e '−²n"))
def test_a_numeral_has_its_value_in_any_spelling_and_other_text_is_a_number_or_refused(cents, marks, text):
    cell = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(cell, {marks[1]}) == cents / 100
    with suppress(ValueError):
        assert isinstance(parse_number(text, decimal_marks([text])), float)
