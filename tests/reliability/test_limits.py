"""Input past a limit of docs/limits.md is refused on every road in, with less memory than reading it would take."""

import json
import shutil
import struct
import zlib
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

import malaria_bench.training.predict  # noqa: F401  (before the fork, and so outside the cap)
from malaria_bench import InputError
from malaria_bench.core import limits
from malaria_bench.formats import photos
from tests.building import made
from tests.reliability.harness import command, memory_cap, run

TESTS = Path(__file__).parents[1]
DATASET, RUN = TESTS / "data/stored_v1", TESTS / "training/stored_v1/whole"
TOO_MANY = limits.MAX_BOXES_PER_FIELD + 1


def build(format):
    return "build", "own", "--raw", "raw", "--format", format


def transfer(boxes):
    return "transfer", "pair", "raw/a.png", "raw/a.png", "--boxes", boxes


def submit(file):
    return "submit", file, "--data", DATASET, "--method", "m", "--trained-on", DATASET, "--supervision", "boxes"


def png_header(width, height):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b"")


def holding(name, content):
    return lambda: Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def larger_than(limit, name):
    def make():
        with Path(name).open("wb") as file:
            file.truncate(limit + 1)

    return make


def coco(boxes=1, classes=1, box=(1, 1, 9, 9)):
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": each, "name": f"c{each}"} for each in range(1, classes + 1)],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box}] * boxes,
    }
    return lambda: made.write("raw/train.json", json.dumps(document))


def zipped(name, megabytes=0, method=ZIP_DEFLATED):
    def make():
        with ZipFile("raw/more.zip", "w", method) as archive:
            archive.writestr(name, bytes(megabytes * 2**20 + 1))

    return make


def deep_run():
    record = shutil.copytree(RUN, Path("run")) / "run.json"
    record.write_text(record.read_text().replace('"batch": 4', f'"batch": {"[" * 500}{"]" * 500}'))


PHOTO = [build("yolo"), transfer("raw/a.txt"), ("predict", RUN, "raw/a.png", "--out", "out.json")]
COCO = [build("coco"), transfer("raw/train.json"), ("eval", "rows.json", "--data", "raw/train.json")]
VOC, YOLO = [build("voc"), transfer("raw/a.xml")], [build("yolo"), transfer("raw/a.txt")]
ROWS = {name: [("eval", name, "--data", DATASET), submit(name)] for name in ("rows.json", "rows.csv")}
TOML = [("build", "a.toml"), ("train", "a.toml", "--data", DATASET, "--out", "run"), ("study", "a.toml")]
MERGES = "names: [a]\nm0: &m0 {a: 1}\n" + "".join(f"m{n + 1}: &m{n + 1} {{<<: [*m{n}, *m{n}]}}\n" for n in range(40))
CASES = {
    "pixels": (holding("raw/a.png", png_header(12_000, 10_001)), PHOTO, "120 megapixels"),
    "side": (holding("raw/a.png", png_header(2_000_000, 1)), PHOTO, "65,500"),
    "photo's bytes": (larger_than(limits.MAX_PHOTO_BYTES, "raw/a.png"), PHOTO, "512 MiB"),
    "COCO bytes": (larger_than(limits.MAX_BYTES, "raw/train.json"), COCO, "1,024 MiB"),
    "COCO boxes": (coco(boxes=TOO_MANY), COCO, "100,000 boxes"),
    "COCO classes": (coco(classes=1001), COCO, "1,000 classes"),
    "COCO coordinate": (coco(box=(1, 1, 1e300, 1e300)), COCO, "far outside"),
    "COCO nesting": (holding("raw/train.json", '{"info":' + "[" * 10**6), COCO, "recursion"),
    "VOC bytes": (larger_than(limits.MAX_RECORD_BYTES, "raw/a.xml"), VOC, "64 MiB"),
    "VOC boxes": (holding("raw/a.xml", f"<annotation>{'<object/>' * TOO_MANY}</annotation>"), VOC, "100,000 boxes"),
    "VOC entities": (holding("raw/a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>'), VOC, "entities"),
    "YOLO bytes": (larger_than(limits.MAX_RECORD_BYTES, "raw/a.txt"), YOLO, "64 MiB"),
    "YOLO boxes": (holding("raw/a.txt", "0 .5 .5 .1 .1\n" * TOO_MANY), YOLO, "100,000 boxes"),
    "YAML nesting": (holding("raw/data.yaml", "names: " + "[" * 200_000), YOLO[:1], "100 levels"),
    "YAML aliases": (holding("raw/data.yaml", MERGES), YOLO[:1], "aliases"),
    "zip's expansion": (zipped("b.png", 65), YOLO[:1], "unpacks to more"),
    "zip's folders": (zipped("a/" * 101 + "b.png"), YOLO[:1], "100 levels"),
    "zip's method": (zipped("data.yaml", method=ZIP_BZIP2), YOLO[:1], "Deflate"),
    "folders": (lambda: Path("raw", *"a" * 101).mkdir(parents=True), YOLO[:1], "100 levels"),
    "submission's bytes": (larger_than(limits.MAX_BYTES, "rows.json"), ROWS["rows.json"], "1,024 MiB"),
    "submission's rows": (lambda: made.write("rows.csv", "\n" * (limits.MAX_ROWS + 1)), ROWS["rows.csv"], "20,000,000"),
    "submission's nesting": (holding("rows.json", "[" * 10**6), ROWS["rows.json"], "nested too deeply"),
    "record's bytes": (larger_than(limits.MAX_RECORD_BYTES, "rows.json.meta.json"), ROWS["rows.json"], "64 MiB"),
    "record's nesting": (deep_run, [("predict", "run", "raw/a.png", "--out", "out.json")], "100 levels"),
    "TOML bytes": (larger_than(limits.MAX_SETTINGS_BYTES, "a.toml"), TOML, "1 MiB"),
    "TOML key": (holding("a.toml", 'a."b".' * 50_000 + "c = 1"), TOML, "100 levels"),
    "TOML nesting": (holding("a.toml", f"a = {'[' * 101}{']' * 101}"), TOML, "100 levels"),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_on_every_road_under_a_cap_on_memory(case):
    made.save("raw/a.png", made.film())
    made.write("raw/a.txt", made.yolo_text())
    made.write("rows.json", "[]")
    make, roads, message = CASES[case]
    make()
    for road in roads:
        outcome = run(command(*road), memory_cap(300))
        assert outcome.is_refusal, (road, outcome.err)
        assert message in outcome.err, road


@pytest.mark.filterwarnings("ignore:Image size")
def test_a_stored_photo_is_held_to_the_limit_too():
    with pytest.raises(InputError, match="120 megapixels"):
        photos.decode(png_header(12_000, 10_001))


def test_the_cap_bites_and_running_out_of_memory_is_said_plainly():
    larger_than(limits.MAX_BYTES - 1, "rows.json")()
    outcome = run(command(*ROWS["rows.json"][0]), memory_cap(300))
    assert outcome.is_refusal
    assert "ran out of memory" in outcome.err
