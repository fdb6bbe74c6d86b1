import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from datasets import load_dataset
from pycocotools.coco import COCO

from malaria_bench import build
from malaria_bench.data.store import open_dataset
from malaria_bench.formats.photos import read_photo
from malaria_bench.formats.voc import parse_voc
from malaria_bench.synthetic.microscope_tree import simulate_tree
from malaria_bench.synthetic.thick_coco import draw_thick_coco
from malaria_bench.transfer.chain import PAPER_CHAIN
from tests.transfer.films import film, save, view_of


def photo_of(tree, place):
    return next((tree / "Images" / place).iterdir())


def region_in(tree, split):
    return photo_of(tree, f"HCM/{split}/1000x").name.rpartition("_")[0]


def only_field(view, split="test", name="m5-transferred"):
    (field,) = open_dataset(f"{name}:{view}").split(split).fields
    return field


def write_corrections(*fields):
    Path("mine.json").write_text(json.dumps({"format_version": 1, "fields": fields}))
    return "mine.json"


def test_the_simulated_map_says_where_a_spot_of_light_lands():
    spot = cv2.GaussianBlur(cv2.circle(np.zeros((480, 640, 3), np.uint8), (400, 150), 9, (255,) * 3, -1), (0, 0), 4)
    view, matrix = view_of(spot, scale=0.3, field=0.8, turn=8, shift=(0.05, -0.02), blur=2, noise=0)
    moments = cv2.moments(view[..., 0])
    assert view.shape == (115, 154, 3)
    np.testing.assert_allclose(
        np.array([moments["m10"], moments["m01"], moments["m00"]]) / moments["m00"], matrix @ [400, 150, 1], atol=0.05
    )


def test_the_recorded_maps_lay_each_view_over_the_labelled_one(tree):
    maps = json.loads((tree / "maps.json").read_text())["regions"][region_in(tree, "test")]["maps"]
    assert set(maps) == set(PAPER_CHAIN)
    source = read_photo(photo_of(tree, "HCM/test/1000x"))
    for view, matrix in maps.items():
        seen = read_photo(photo_of(tree, f"{view[:3].upper()}/test/{view[4:]}"))
        laid = cv2.warpPerspective(source, np.array(matrix), seen.shape[1::-1])
        assert np.corrcoef(laid[20:-20, 20:-20, 1].ravel(), seen[20:-20, 20:-20, 1].ravel())[0, 1] > 0.8


@pytest.mark.parametrize(("origin", "expected"), [("real", "simulated"), ("synthetic", "synthetic")])
def test_any_dataset_becomes_a_tree_that_never_builds_as_real(cli, origin, expected):
    raw = draw_thick_coco("raw", samples=10, fields_per_sample=1, size=160)
    labels = json.loads((raw / "annotations.json").read_text())
    (raw / "annotations.json").write_text(json.dumps(labels | {"info": {"origin": origin}}))
    cli("transfer", "simulate", build("thick", raw, format="coco").folder, "--out", "six", "--limit", 1)
    manifest = build("m5", "six").manifest
    assert (manifest.origin, manifest.classes, len(manifest.configs)) == (expected, ("parasite", "wbc"), 6)
    first = (Path("six") / "maps.json").read_bytes()
    simulate_tree("thick", "six", limit=1)
    assert (Path("six") / "maps.json").read_bytes() == first
    assert "is not this command's output" in cli("transfer", "simulate", "thick", "--out", raw, code=2).err


@pytest.mark.parametrize("options", [(), ("--route", "paper", "--method", "surf")])
def test_a_tree_gets_the_boxes_that_the_known_maps_give(cli, tree, options):
    cli("transfer", "tree", tree, "--out", "out", *options)
    written = sorted(Path("out/Annotations").rglob("*.xml"))
    assert len(written) == 15
    for path in written:
        ours, truth = (parse_voc(each.read_bytes(), each) for each in (path, tree / path.relative_to("out")))
        assert (ours.names, ours.size) == (truth.names, truth.size)
        np.testing.assert_allclose(ours.boxes, truth.boxes, atol=1)
    report = json.loads(Path("out/transfer.json").read_text())
    routes = [field["route"] for field in report["fields"] if field["view"] == "lcm-1000x"]
    assert [route == list(PAPER_CHAIN) for route in routes] == [bool(options)] * 3
    assert sum(totals["agreement"]["within_a_tenth"] for totals in report["views"].values()) > 10


def test_a_field_with_no_map_is_unannotated_in_every_format(cli, tree):
    save(photo_of(tree, "LCM/test/400x"), np.full((99, 99, 3), 200, np.uint8))
    assert "1 no map" in cli("transfer", "tree", tree, "--out", "out", "--format", "coco", "--jobs", 2).out
    assert [image["annotated"] for image in COCO("out/Annotations/LCM/test/400x.json").imgs.values()] == [False]
    Path("out/notes.txt").write_text("mine")
    cli("transfer", "tree", tree, "--out", "out", "--format", "yolo")
    assert sorted(path.parent.name for path in Path("out/Annotations/LCM/test").rglob("*.*")) == ["1000x", "100x"]
    assert Path("out/notes.txt").exists()


def test_a_tree_never_writes_over_the_source_or_after_a_failure(cli, tree):
    assert "inside the tree" in cli("transfer", "tree", tree, "--out", tree, code=2).err
    assert "is not this command's output" in cli("transfer", "tree", tree, "--out", tree.parent, code=2).err
    photo = photo_of(tree, "LCM/val/100x")
    photo.write_bytes(photo.read_bytes()[:900])
    assert photo.name in cli("transfer", "tree", tree, "--out", "out", code=2).err
    assert [path.name for path in Path().iterdir()] == ["tree"]


def test_build_transfer_derives_boxes_from_hcm_1000x_alone(cli, tree):
    build("m5", tree)
    wrong = next((tree / "Annotations/LCM/test/400x").iterdir())
    wrong.write_text(wrong.read_text().replace("<ymin>", "<ymin>-"))
    shutil.rmtree(tree / "Annotations/HCM/test/100x")
    save(photo_of(tree, "LCM/test/100x"), film(1, (200, 150)).pixels)
    done = cli("build", "m5", "--raw", tree, "--transfer")

    fields = {view: only_field(view) for view in PAPER_CHAIN}
    assert [field.box_source for field in fields.values()] == [
        "source",
        "transferred",
        "transferred",
        None,
        "transferred",
        "transferred",
    ]
    for view in ("hcm-100x", "lcm-400x"):
        assert len(fields[view].objects)
        np.testing.assert_allclose(fields[view].objects.boxes, only_field(view, name="m5").objects.boxes, atol=1)
    row = load_dataset("malaria_bench/m5-transferred", "lcm-100x", split="test", cache_dir="cache")[0]
    assert (row["annotated"], row["objects"]["bbox"]) == (False, [])
    agreement = json.loads(Path("malaria_bench/m5-transferred/transfer.json").read_text())["views"]["lcm-400x"][
        "agreement"
    ]
    assert agreement["within_a_tenth"] == agreement["published"] - len(fields["lcm-400x"].objects)
    assert "have a transferred partner" in done.out
    assert "have a transferred partner" in Path("malaria_bench/m5-transferred/README.md").read_text()


def test_only_the_labelled_view_needs_annotations_and_the_rest_of_a_wider_view_is_ignored(cli, tree):
    for folder in [*tree.glob("Annotations/LCM"), *tree.glob("Annotations/HCM/*/[14]00x")]:
        shutil.rmtree(folder)
    source = read_photo(photo_of(tree, "HCM/test/1000x"))
    save(photo_of(tree, "HCM/test/400x"), np.hstack([source, film(1, (160, 240)).pixels]))
    assert not build("m5", tree, transfer=True).manifest.partial
    objects = only_field("hcm-400x").objects
    np.testing.assert_allclose(objects.boxes[objects.crowd], [[320, 0, 160, 240]] * 4, atol=0.5)
    assert cli("transfer", "tree", tree, "--out", "out").out.count("where nobody has looked: 1.") == 1
    shutil.rmtree(tree / "Annotations")
    assert "annotations" in cli("build", "m5", "--raw", tree, "--transfer", code=2).err
    assert only_field("hcm-400x").annotated


def test_later_builds_respect_corrections(cli, tree):
    region = region_in(tree, "test")
    save(photo_of(tree, "LCM/test/100x"), np.zeros((99, 99, 3), np.uint8))
    drawn = [{"class": "Schizont", "bbox": [5, 6, 20, 30]}]
    mine = write_corrections(
        {"region": region, "view": "hcm-400x", "decision": "accept"},
        {"region": region, "view": "hcm-100x", "decision": "reject"},
        {"region": region, "view": "lcm-100x", "decision": "correct", "boxes": drawn},
        {"region": region, "view": "LCM-400x", "decision": "correct", "boxes": []},
    )
    cli("build", "m5", "--raw", tree, "--transfer", "--corrections", mine)
    Path(mine).unlink()
    assert "1 accepted" in cli("build", "m5", "--raw", tree, "--transfer").out
    accepted, rejected, corrected, emptied = map(only_field, PAPER_CHAIN[1:5])
    assert (accepted.box_source, accepted.annotated) == ("transferred", True)
    assert (rejected.annotated, len(rejected.objects)) == (False, 0)
    assert (corrected.box_source, corrected.objects.boxes.tolist(), corrected.objects.categories.tolist()) == (
        "corrected",
        [[5, 6, 20, 30]],
        [3],
    )
    assert (emptied.box_source, emptied.annotated, len(emptied.objects)) == ("corrected", True, 0)

    cli("build", "m5", "--raw", tree, "--transfer", "--corrections", write_corrections())
    assert only_field("hcm-100x").annotated
    another = write_corrections({"region": region, "view": "lcm-1000x", "decision": "accept"})
    cli("build", "m5", "--raw", tree, "--transfer", "--corrections", another)
    backups = sorted(Path("malaria_bench/m5-transferred").glob("corrections.replaced-*.json"))
    assert [len(json.loads(path.read_text())["fields"]) for path in backups] == [4, 0]


def test_splits_that_reuse_a_name_hold_different_regions(cli, tree):
    for path in list(tree.rglob("Malaria_*")):
        path.rename(path.with_name("1_" + path.name.rpartition("_")[2]))
    mine = write_corrections({"region": "test/1", "view": "lcm-400x", "decision": "reject"})
    cli("transfer", "tree", tree, "--out", "out")
    assert len(list(Path("out/Annotations").rglob("1_*.xml"))) == 15
    build("m5", tree, transfer=True, corrections=mine)
    fields = [only_field("lcm-400x", split) for split in ("train", "validation", "test")]
    assert [field.box_source for field in fields] == ["transferred", "transferred", None]
    assert fields[0].region_id == only_field("hcm-1000x", "train").region_id


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"region": "elsewhere"}, "names no transferred field"),
        ({"view": "hcm-1000x"}, "names no transferred field"),
        ({"decision": "maybe"}, "maybe"),
        ({"decision": "correct"}, "wrong keys"),
        ({"boxes": []}, "wrong keys"),
        ({"view": "lcm-100x"}, "second time"),
        ({"decision": "correct", "boxes": [{"class": "rng", "bbox": [1, 1, 5, 5]}]}, "Did you mean 'ring'"),
        ({"decision": "correct", "boxes": [{"class": "ring", "bbox": [1, 1, 0, 5]}]}, "no area"),
        ({"decision": "correct", "boxes": [{"class": "ring", "bbox": [900, 1, 5, 5]}]}, "outside the photo"),
    ],
)
def test_a_faulty_correction_is_refused(cli, tree, change, cause):
    good = {"region": region_in(tree, "test"), "view": "lcm-100x", "decision": "accept"}
    mine = write_corrections(good, good | {"view": "lcm-400x"} | change)
    assert cause in cli("transfer", "tree", tree, "--out", "out", "--corrections", mine, code=2).err
