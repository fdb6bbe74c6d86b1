import json
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from malaria_bench import InputError
from malaria_bench.formats.coco import parse_coco
from malaria_bench.formats.names import export_stems
from malaria_bench.formats.voc import parse_voc
from malaria_bench.formats.yolo import parse_yolo
from tests.building import made

COCO_TEXT = json.dumps(
    {
        "images": [{"id": "a"}, {"id": 0}, {"id": "7"}],
        "annotations": [{"image_id": 7, "category_id": 10, "bbox": ["1", 2, 3.5, 4], "iscrowd": 1}],
        "categories": [{"id": 10, "name": "wbc"}, {"id": 2, "name": "ring"}],
    }
)


def test_coco_is_read_as_pycocotools_reads_it(shared_data):
    path = shared_data / "coco" / "instances_val2014_100.json"
    ours, theirs = parse_coco(path.read_bytes(), path), COCO(path)
    for image, objects in zip(ours.images, ours.objects_by_image(), strict=True):
        rows = theirs.imgToAnns[image.id]
        assert objects.boxes.tolist() == [row["bbox"] for row in rows]
        assert [ours.category_ids[category - 1] for category in objects.categories] == [
            row["category_id"] for row in rows
        ]
        assert objects.crowd.tolist() == [row["iscrowd"] for row in rows]


def test_coco_with_text_ids_gaps_and_nothing_optional():
    coco = parse_coco(COCO_TEXT, "x")
    *empty, last = coco.objects_by_image()
    assert (coco.names, list(map(len, empty))) == (["ring", "wbc"], [0, 0])
    assert (last.boxes.tolist(), last.categories.tolist(), last.crowd.tolist()) == ([[1, 2, 3.5, 4]], [2], [True])


@pytest.mark.parametrize(
    "text",
    ["1 0.5 0.25 0.5 0.25", "\r\n1.0\t.5  .25 5e-1 .25 \r\n\r\n", "1 0,5 0,25 0,5 0,25", "1 .25 .125 .75 .125 .5 .375"],
)
def test_yolo_lines_as_tools_write_them(text):
    categories, boxes, _ = parse_yolo(text, "x")
    assert (categories.tolist(), boxes.tolist()) == ([2], [[0.25, 0.125, 0.5, 0.25]])


@pytest.mark.parametrize(
    "line", ["0 .5 .5 .1 .1", "0 .5 .5 nan .1 .9", "0 .5 .5 -.1 .1 .9", ".5 .5 .1 .1 .9 0", "ring 1 1 1 1 1"]
)
def test_a_bad_scored_yolo_line_is_named(line):
    with pytest.raises(InputError, match="x, line 3: "):
        parse_yolo(f"0 .5 .5 .1 .1 .9\n\n{line}", "x", scored=True)


def test_voc_with_two_sizes_reversed_corners_and_a_difficult_box():
    text = made.voc_text([[20, 20, -10, 5.5]]).replace("</name>", "</name><Difficult>1</Difficult>")
    voc = parse_voc(
        text.replace("<size>", "<size><width>9</width><height>9</height></size><size>").encode("utf-16"), "x"
    )
    assert (voc.boxes.tolist(), voc.difficult.tolist(), voc.size) == ([[20, 20, -10, 5.5]], [True], None)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_coco, COCO_TEXT),
        (parse_yolo, made.yolo_text()),
        (lambda text, where: parse_voc(text.encode(), where), made.voc_text()),
    ],
    ids=["coco", "yolo", "voc"],
)
@settings(max_examples=300)
@given(data=st.data())
def test_damaged_text_gives_finite_boxes_or_a_message(parse, text, data):
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(st.sampled_from(["nan", "1e999", "-", "null", "[" * 5000, "\n"]) | st.text(max_size=3))
    with suppress(InputError):
        parsed = parse(text[:start] + insert + text[start + data.draw(st.integers(0, 6)) :], "x")
        assert np.isfinite(parsed[1] if isinstance(parsed, tuple) else parsed.boxes).all()


@given(st.lists(st.text("aA_./\\:1", min_size=1, max_size=7), max_size=8))
def test_export_stems_are_distinct_and_stay_in_their_folder(names):
    stems = export_stems(names)
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert all(PurePosixPath(f"{stem}.txt").stem == stem and "\\" not in stem for stem in stems)


def test_a_stem_is_the_photo_s_own_unless_it_is_shared():
    assert export_stems(["images/a.1.jpg", "s1/b.tiff", "s2/b.tiff"]) == ["a.1", "s1__b", "s2__b"]
