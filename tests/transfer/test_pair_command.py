import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

from malaria_bench.formats.photos import read_photo
from malaria_bench.formats.voc import parse_voc
from tests.transfer.films import film, save

BOXES = {"ring": [200, 100, 40, 40], "schizont": [80, 300, 40, 60], "gametocyte": [10, 10, 30, 30]}
MOVED = [[100, 50, 40, 40], [0, 250, 20, 60]]


@pytest.fixture(autouse=True)
def files(tmp_path):
    save(tmp_path / "a.png", film().pixels)
    save(tmp_path / "b.png", film().pixels[50:450, 100:600])
    cells = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
        "</bndbox></object>"
        for name, (x, y, w, h) in BOXES.items()
    )
    (tmp_path / "a.xml").write_text(f"<annotation>{cells}</annotation>")
    lines = [
        f"{k} {(x + w / 2) / 640} {(y + h / 2) / 480} {w / 640} {h / 480}"
        for k, (x, y, w, h) in enumerate(BOXES.values())
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    coco = {
        "images": [
            {"id": 1, "file_name": "other.png"},
            {"id": 2, "file_name": "photos/a.png", "width": 640, "height": 480},
        ],
        "categories": [{"id": 10 + k, "name": name} for k, name in enumerate(BOXES)],
        "annotations": [{"image_id": 2, "category_id": 10 + k, "bbox": box} for k, box in enumerate(BOXES.values())],
    }
    (tmp_path / "a.json").write_text(json.dumps(coco))


def read_back(path):
    if path.suffix == ".json":
        coco = COCO(path)
        return [coco.cats[row["category_id"]]["name"] for row in coco.anns.values()], [
            row["bbox"] for row in coco.anns.values()
        ]
    if path.suffix == ".xml":
        voc = parse_voc(path.read_bytes(), path)
        return voc.names, voc.boxes
    rows = np.loadtxt(path) * [1, 500, 400, 500, 400]
    return [list(BOXES)[int(k)] for k in rows[:, 0]], np.c_[rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 3:]]


@pytest.mark.parametrize("written", ["b.json", "b.xml", "b.txt"])
@pytest.mark.parametrize("given", ["a.json", "a.xml", "a.txt"])
def test_boxes_move_between_any_two_formats(cli, given, written):
    done = cli("transfer", "pair", "a.png", "b.png", "--boxes", given, "--out", written, "--classes", ",".join(BOXES))
    names, boxes = read_back(Path(written))
    assert names == ["ring", "schizont"]
    np.testing.assert_allclose(boxes, MOVED, atol=0.2)
    assert "cut by the edge: schizont" in done.out
    assert "left the view: gametocyte" in done.out


def test_the_result_says_how_it_was_found(cli):
    done = cli(
        "transfer", "pair", "a.png", "b.png", "--boxes", "a.xml", "--method", "surf", "--json", "--overlay", "o.jpg"
    )
    result = json.loads(done.out)
    assert (result["found"], result["method"], result["model"]) == (True, "surf", "similarity")
    np.testing.assert_allclose(result["matrix"], [[1, 0, -100], [0, 1, -50], [0, 0, 1]], atol=0.2)
    assert result["lost"] == [{"class": "gametocyte", "bbox": BOXES["gametocyte"]}]
    assert read_photo("o.jpg").shape == (720, 960 + 900, 3)


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [(np.full((90, 90, 3), 9, np.uint8), "blank"), (film().pixels[:8, :8], "too small"), (film(1).pixels, "different")],
)
def test_no_map_gives_the_reason_and_no_boxes(cli, pixels, reason):
    done = cli("transfer", "pair", "a.png", save(Path("c.png"), pixels), "--boxes", "a.xml", "--out", "c.xml", code=1)
    assert done.out.startswith("no map: ")
    assert reason in done.out
    assert not Path("c.xml").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.png a.xml", "a.xml: is not a readable"),
        ("a.png b.png --out b.xml", "--boxes"),
        ("a.png b.png --boxes a.xml --out a.xml", "holds the source's boxes"),
        ("a.png b.png --boxes a.xml --out b.csv", "no known annotation format"),
        ("a.png b.png --boxes a.xml --out b.txt", "--classes"),
        ("a.png b.png --boxes a.xml --classes ring", "unknown class 'schizont'"),
        ("a.png b.png --boxes a.txt --classes ring", "uses class 2"),
        ("a.png b.png --boxes gone.xml", "gone.xml"),
        ("b.png a.png --boxes a.json", "exactly one annotated image called b.png"),
        ("a.png b.png --overlay b.png", "cannot take the overlay"),
    ],
)
def test_bad_input_is_refused(cli, arguments, cause):
    assert cause in cli("transfer", "pair", *arguments.split(), code=2).err


def test_boxes_for_a_photo_of_another_size_are_refused(cli):
    save(Path("a.png"), film().pixels[::2, ::2])
    assert "640×480" in cli("transfer", "pair", "a.png", "b.png", "--boxes", "a.json", code=2).err
