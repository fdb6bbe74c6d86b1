import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import malaria_bench
from malaria_bench.core.boxes import centres
from malaria_bench.synthetic.thick import Patient, draw_thick
from tests.training.quick import rebuild, record


def ap50(run, data, root, out="test.json", **options):
    return malaria_bench.evaluate(
        malaria_bench.predict(run, data=data, out=out, root=root, **options), data, root=root
    )["ap50"]


def enlarge(factor):
    def change(coco, raw):
        for image in coco["images"]:
            image["width"], image["height"] = image["width"] * factor, image["height"] * factor
            path = raw / "images" / image["file_name"]
            Image.open(path).resize((image["width"], image["height"])).save(path, quality=95)
        for annotation in coco["annotations"]:
            annotation["bbox"] = [value * factor for value in annotation["bbox"]]

    return change


def test_the_detector_learns_drawn_films_and_every_format_scores_alike(trained, root):
    scores = [ap50(trained, "thick", root, out) for out in ("a.json", "a.jsonl", "a.parquet", "a.csv", "yolo")]
    assert scores[0] > 0.6
    assert scores == pytest.approx([scores[0]] * 5, abs=1e-3)


def test_pycocotools_reads_the_json_and_eval_uses_the_runs_threshold(trained, root):
    out = malaria_bench.predict(trained, data="thick", out="test.json", root=root)
    results = COCO(root / "raw/annotations.json").loadRes(str(out))
    assert {each["category_id"] for each in results.anns.values()} == {1, 2}
    assert malaria_bench.evaluate(out, "thick", root=root)["count"]["threshold"] == record(trained)["threshold"]


def test_photos_at_another_scale_need_no_setting_and_their_boxes_are_not_read(trained, root, tmp_path):
    def enlarge_and_scramble(coco, raw):
        enlarge(3)(coco, raw)
        for annotation in coco["annotations"]:
            annotation["bbox"] = [5, 5, 9, 9]

    large = rebuild(root, tmp_path, enlarge(3), "large")
    assert ap50(trained, large, root) > 0.85 * ap50(trained, "thick", root, "own.json")
    malaria_bench.predict(trained, data=rebuild(root, tmp_path, enlarge_and_scramble, "blind"), out="blind.json")
    assert (tmp_path / "blind.json").read_bytes() == (tmp_path / "test.json").read_bytes()


def test_a_stated_object_size_is_used_and_the_option_beats_it(trained, root, tmp_path):
    misstated = rebuild(root, tmp_path, enlarge(3), "large", object_size=240)
    assert ap50(trained, misstated, root) < 0.1
    assert ap50(trained, misstated, root, object_size=60) > 0.6


def test_classes_are_matched_by_name(trained, root, tmp_path, cli):
    def swap(coco, _):
        coco["categories"] = [{"id": 1, "name": "WBC"}, {"id": 2, "name": "Parasite"}]
        for annotation in coco["annotations"]:
            annotation["category_id"] = 3 - annotation["category_id"]

    assert ap50(trained, rebuild(root, tmp_path, swap, "swapped"), root) > 0.6
    rings = rebuild(root, tmp_path, lambda *_: None, "rings", classes="parasite=ring")
    assert "did not learn (ring)" in cli("predict", trained, "--data", rings, "--out", "x.json", code=2).err


@pytest.fixture
def photos(tmp_path):
    """One drawn field, saved upright in one folder and turned with an EXIF tag in another."""
    rng = np.random.default_rng(3)
    film = draw_thick(rng, Patient.random(rng, infected=True), (1100, 400), side=20)
    exif = Image.Exif()
    exif[0x0112] = 6
    for folder in ("a", "b é"):
        (tmp_path / "photos" / folder).mkdir(parents=True)
    Image.fromarray(film.pixels).save(tmp_path / "photos/a/field.PNG")
    Image.fromarray(np.rot90(film.pixels)).save(tmp_path / "photos/b é/field.png", exif=exif)
    return film


def test_loose_photos_get_boxes_counts_and_overlays(trained, photos, cli, tmp_path):
    for _ in range(2):  # the second pass must not take the first one's overlays for photos
        shown = cli("predict", trained, "photos", "--out", "photos/found.json", "--object-size", 20).out
    upright, turned = csv.DictReader(shown.splitlines())
    assert (upright["file_name"], turned["file_name"]) == ("photos/a/field.PNG", "photos/b é/field.png")
    assert upright["parasite"] == turned["parasite"]

    rows = json.loads((tmp_path / "photos/found.json").read_text())
    boxes = [[row["bbox"] for row in rows if row["file_name"] == each["file_name"]] for each in (upright, turned)]
    assert boxes[0] == boxes[1]
    sure = [row for row in rows[: len(boxes[0])] if row["score"] >= record(trained)["threshold"]]
    assert int(upright["parasite"]) + int(upright["wbc"]) == len(sure) > 0
    distances = np.linalg.norm(
        centres(np.array([row["bbox"] for row in sure]))[:, None] - centres(photos.objects.boxes), axis=2
    )
    assert np.median(distances.min(axis=1)) < 5
    assert [Image.open(path).size for path in (tmp_path / "photos/found.json.overlays").iterdir()] == [(1100, 400)] * 2


@pytest.mark.parametrize("size", [(1, 1), (9, 300), (64, 64)])
def test_tiny_and_blank_photos_have_no_parasites(size, trained, cli):
    Image.new("RGB", size, (220, 210, 215)).save("blank.png")
    (row,) = csv.DictReader(cli("predict", trained, "blank.png", "--out", "found.csv").out.splitlines())
    assert row["parasite"] == "0"


def test_bad_input_leaves_earlier_output_intact(trained, photos, cli, tmp_path):
    (tmp_path / "found.json").write_text("earlier")
    (tmp_path / "cut.png").write_bytes((tmp_path / "photos/a/field.PNG").read_bytes()[:5000])
    damaged = shutil.copytree(trained, tmp_path / "damaged")
    (damaged / "weights.safetensors").write_bytes(b"not weights")
    newer = shutil.copytree(trained, tmp_path / "newer")
    (newer / "run.json").write_text('{"format_version": 99}')
    for arguments, cause in [
        ([trained, "photos", "cut.png"], "cut.png: is a damaged image"),
        ([trained, "absent.jpg"], "absent.jpg: cannot be read"),
        ([trained], "either --data or photos"),
        ([trained, "--data=absent"], "not a built dataset"),
        ([trained, "photos", "--object-size=1"], "would enlarge"),
        (["photos", "photos"], "is not a run"),
        ([damaged, "photos"], "does not hold this run's weights"),
        ([newer, "photos"], "Upgrade malaria-bench"),
    ]:
        assert cause in cli("predict", *arguments, "--out=found.json", code=2).err
    assert [path.read_text() for path in tmp_path.glob("found*")] == ["earlier"]


def test_a_run_s_record_is_not_applied_to_other_boxes(trained, root):
    out = malaria_bench.predict(trained, data="thick", out="found.json", root=root)
    report, rows = malaria_bench.evaluate(out, "thick", root=root), json.loads(out.read_text())
    out.write_text(json.dumps(rows[::-1], indent=2))
    assert malaria_bench.evaluate(out, "thick", root=root) == report
    for others in (rows[1:], [row | {"score": 0.9} for row in rows]):
        out.write_text(json.dumps(others))
        for operation in (malaria_bench.evaluate, malaria_bench.submit):
            with pytest.raises(malaria_bench.InputError, match=r"does not hold the boxes that found\.json\.meta\.json"):
                operation(out, data="thick", root=root)


def test_linked_folders_are_followed_and_unreadable_pictures_named(trained, cli, tmp_path):
    for name in ("films/a.jfif", "elsewhere/b.jpg", "films/c.HEIC"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 64), "white").save(name, "JPEG")
    (tmp_path / "films/linked").symlink_to(tmp_path / "elsewhere")
    outcome = cli("predict", trained, "films", "--out=found.csv", "--object-size=14")
    counted = [row["file_name"] for row in csv.DictReader(outcome.out.splitlines())]
    assert counted == ["films/a.jfif", "films/linked/b.jpg"]
    assert "c.HEIC" in outcome.err
    assert "current folder" in cli("predict", trained, "films", "--out=.", code=2).err
