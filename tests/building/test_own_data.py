"""Users' COCO, VOC and YOLO folders, as their tools really write them."""

import shutil
from pathlib import Path

import pytest

from malaria_bench import InputError, build
from malaria_bench.data.store import open_dataset
from tests.building import made


def names_by_split(dataset):
    return {split: [field.file_name for field in fields] for split, fields in made.splits_of(dataset).items()}


def test_coco_split_files_keep_their_split_and_ids_and_are_matched_by_class_name():
    made.coco(samples=2, fields=1, file="train.json")
    test = made.coco(samples=1, fields=1, first=2, file="annotations/instances_Test2024.json")
    test["categories"] = [{"id": 7, "name": "WBC"}, {"id": 9, "name": "Parasite"}]
    for row in test["annotations"]:
        row["category_id"] = {1: 9, 2: "7"}[row["category_id"]]
    made.rewrite(test, "raw/annotations/instances_Test2024.json")
    made.write("raw/predictions_test.json", "[]")

    splits = made.splits_of(build("own", "raw", format="coco"))
    assert {split: [field.image_id for field in fields] for split, fields in splits.items()} == {
        "train": [100, 101],
        "test": [102],
    }
    assert splits["test"][0].objects.categories.tolist() == [1, 1, 2]


def test_roboflow_coco_has_a_placeholder_class_and_the_same_names_in_each_folder():
    for seed, folder in enumerate(("train", "valid", "test")):
        made.save(f"raw/{folder}/a.jpg", made.film(seed=seed))
        document = {
            "images": [{"id": 0, "file_name": "a.jpg", "label": "P. falciparum"}],
            "annotations": [{"id": 0, "image_id": 0, "category_id": 1, "bbox": made.BOXES[0]}],
            "categories": [{"id": 0, "name": "cells"}, {"id": 1, "name": "parasite"}],
        }
        made.rewrite(document, f"raw/{folder}/_annotations.coco.json")
    built = build("own", "raw", format="coco")
    assert (built.manifest.classes, built.findings) == (("parasite",), {})
    assert open_dataset(built).split("validation").photo(0) == Path("raw/valid/a.jpg").read_bytes()


def test_coco_ids_that_are_text_or_have_gaps_are_renumbered_and_the_card_gives_the_map():
    document = made.coco(samples=1)
    document["categories"] = [{"id": 30, "name": "wbc"}, {"id": 4, "name": "parasite"}]
    for image in document["images"]:
        image["id"] = f"img-{image['id']}"
    for row in document["annotations"]:
        row |= {"image_id": f"img-{row['image_id']}", "category_id": {1: 4, 2: 30}[row["category_id"]]}
    made.rewrite(document | {"info": {"origin": "synthetic"}})
    built = build("own", "raw", format="coco")

    assert [(field.image_id, field.objects.categories.tolist()) for field in made.fields_of()] == [
        (1, [1, 1, 2]),
        (2, [1, 1, 2]),
    ]
    card = (built.folder / "README.md").read_text(encoding="utf-8")
    assert "4 (parasite) → 1 (parasite); 30 (wbc) → 2 (wbc)" in card
    assert built.manifest.origin == "synthetic"
    assert "drawn, not real" in card


def test_patients_are_split_within_diagnoses_and_unannotated_fields_are_outside_the_budgets():
    document = made.coco(samples=20, file="train.json")
    for image in document["images"][20:]:
        image["annotated"] = False
    document["annotations"] = document["annotations"][:60]
    made.rewrite(document, "raw/train.json")
    rows = "".join(f"P{n:02d};{'Positive;1,5' if n < 10 else 'neg;'}\r\n" for n in range(20))
    made.write("raw/Samples.CSV", f"\ufeffOur slides\r\nSample ID;Label;Parasitaemia (per µL)\r\n{rows}\r\n")

    splits = made.splits_of(build("own", "raw", format="coco"))
    for split, patients in {"train": 6, "validation": 1, "test": 3}.items():
        assert (
            sorted({field.sample_id: field.label for field in splits[split]}.values())
            == [0] * patients + [1] * patients
        )
    assert {(field.label, field.parasitemia) for field in made.fields_of()} == {(1, 1.5), (0, None)}
    assert all((field.budget[0] is not None) == field.annotated for field in splits["train"])
    assert sorted({field.sample_id: field.fold for field in splits["train"] if field.label}.values()) == [
        0,
        0,
        1,
        1,
        2,
        2,
    ]


@pytest.mark.parametrize(
    ("classes", "names", "categories"),
    [
        ("wbc,parasite", ("wbc", "parasite"), [2, 2, 1]),
        ("Parasite=ring", ("ring",), [1, 1]),
        (["parasite=cell", "WBC = cell"], ("cell",), [1, 1, 1]),
    ],
)
def test_classes_are_kept_renamed_or_merged(classes, names, categories):
    made.coco(samples=1)
    built = build("own", "raw", format="coco", classes=classes)
    assert (built.manifest.classes, made.fields_of()[0].objects.categories.tolist()) == (names, categories)
    assert ("left out, with its 2 boxes" in built.summary) == (len(categories) == 2)


def test_white_cells_and_object_size_are_stored(cli):
    made.coco(samples=1)
    options = ("--classes", "parasite,wbc=leukocyte", "--white-cells", "Leukocyte", "--object-size", 14)
    cli("build", "own", "--raw", "raw", "--format", "coco", *options)
    split = open_dataset("own").split("train")
    assert (split.classes.parasites, split.object_size) == ([1], 14)


LAYOUTS = {
    "ultralytics": ("images/{split}/{stem}.jpg", "labels/{split}/{stem}.txt"),
    "roboflow": ("{split}/images/{stem}.jpg", "{split}/labels/{stem}.txt"),
    "side by side": ("test set/{split}/{stem}.JPG", "test set/{split}/{stem}.TXT"),
    "named folders": ("{split}_images/{stem}.png", "{split}_xml/{stem}.png.xml"),
    "devkit": ("VOC/JPEGImages/{stem}.jpg", "VOC/Annotations/{stem}.xml"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_voc_and_yolo_layouts(layout):
    photo, annotation = LAYOUTS[layout]
    format = "voc" if annotation.endswith("xml") else "yolo"
    for seed, (split, stem) in enumerate({"train": "a.1", "val": "b.1", "test": "c.1"}.items()):
        made.save(Path("raw", photo.format(split=split, stem=stem)), made.film(seed=seed))
        made.write(Path("raw", annotation.format(split=split, stem=stem)), getattr(made, f"{format}_text")())
        if layout == "devkit":
            made.write(f"raw/VOC/ImageSets/Main/{split}.txt", f"{stem}\r\n\r\n")
    made.write("raw/data.yaml", "nc: 2\nnames: ['parasite', 'wbc']\n")
    made.write("raw/README.txt", "Our films")
    built = build("own", "raw", format=format)

    suffix = Path(photo).suffix
    assert names_by_split(built) == {
        "train": [f"a.1{suffix}"],
        "validation": [f"b.1{suffix}"],
        "test": [f"c.1{suffix}"],
    }
    assert (built.manifest.classes, built.findings) == (("parasite", "wbc"), {})
    for field in made.fields_of():
        assert (field.objects.boxes.tolist(), field.objects.categories.tolist()) == (made.BOXES, [1, 1, 2])


@pytest.fixture
def slides():
    """Ten patients' folders, with the same file names in each."""
    for number in range(20):
        made.save(f"raw/images/slide-{number // 2}/field{number % 2}.jpg", made.film(seed=number))
        made.write(
            f"raw/labels/slide-{number // 2}/field{number % 2}.txt", made.yolo_text(made.BOXES[: 1 + number // 2 % 3])
        )


@pytest.mark.parametrize("patient", ["folder", r"(slide-\d+)/"])
def test_the_patient_comes_from_the_path(slides, patient):
    splits = made.splits_of(build("own", "raw", format="yolo", patient=patient, classes="parasite,wbc"))
    assert [len({field.sample_id for field in fields}) for fields in splits.values()] == [6, 1, 3]
    for field in made.fields_of():
        assert field.file_name.startswith(f"{field.sample_id}/")
        assert len(field.objects) == 1 + int(field.sample_id[-1]) % 3


def test_the_patient_comes_from_the_name_or_a_table_and_its_absence_is_said():
    for seed, stem in enumerate(["a_1", "a_2", "b_1_jpg.rf.01", "b_1_jpg.rf.02"]):
        made.save(f"raw/{stem}.jpg", made.film(seed=seed))
        made.write(f"raw/{stem}.txt", made.yolo_text())

    def samples(**options):
        built = build("own", "raw", format="yolo", **options)
        return [field.sample_id for field in made.fields_of(built)], "Nothing names the patient" in built.summary

    assert samples() == (["a_1", "a_2", "b_1", "b_1"], True)
    assert samples(patient="^([^_]+)_") == (["a", "a", "b", "b"], False)
    made.write("raw/fields.csv", "Image,Patient\na_1.jpg,x\nA_2,y\nb_1_jpg.rf.01.jpg,y\nb_1_jpg.rf.02.jpg,y")
    assert samples() == (["x", "y", "y", "y"], False)


def test_a_missing_annotation_file_is_not_an_empty_field(slides):
    Path("raw/labels/slide-0/field0.txt").rename("raw/labels/slide-0/other.txt")
    made.write("raw/labels/slide-0/field1.txt", "\n")
    built = build("own", "raw", format="yolo")
    assert [(field.annotated, len(field.objects)) for field in made.fields_of()[:2]] == [(False, 0), (True, 0)]
    assert built.findings == {
        "Annotation files without a photo, left out": ["labels/slide-0/other.txt"],
        "Photos without an annotation file, kept as unannotated": ["images/slide-0/field0.jpg"],
    }


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.txt", "0 .5 .5 .1 .1\n0 .5 .5 .1", "a.txt, line 2: has 4 numbers"),
        ("a.txt", "0 50 30 10 10", "holds pixels"),
        ("a.txt", "2 .5 .5 .1 .1", "uses class 2, and 2 classes are named"),
        ("a.xml", made.voc_text()[:-30], "a.xml: is not well-formed XML"),
        ("a.xml", made.voc_text().replace("<xmin>50", "<xmin>"), "object 2 lacks"),
        ("b.xml", made.voc_text(), "none share a name"),
    ],
)
def test_a_parse_failure_is_not_an_empty_field(file, text, message):
    made.save("raw/a.jpg", made.film())
    made.write("raw/classes.txt", "parasite\nwbc\n")
    made.write(f"raw/{file}", text)
    with pytest.raises(InputError, match=message):
        build("own", "raw", format="voc" if file.endswith("xml") else "yolo")


def test_two_photos_for_one_annotation_file_are_refused():
    for name in ("a.jpg", "a.png"):
        made.save(f"raw/{name}", made.film())
    made.write("raw/a.txt", made.yolo_text())
    with pytest.raises(InputError, match="cannot be paired"):
        build("own", "raw", format="yolo")


def test_voc_names_that_differ_in_case_are_one_class():
    made.save("raw/a.jpg", made.film())
    made.write("raw/a.xml", made.voc_text(names=("Ring", "ring", " WBC ")))
    assert build("own", "raw", format="voc").manifest.classes == ("ring", "WBC")
    assert made.fields_of()[0].objects.categories.tolist() == [1, 1, 2]


@pytest.mark.parametrize("unpacked", [[], ["train"], ["train", "val", "test"]])
def test_zips_whose_files_share_names_and_sizes_lose_none_of_them(unpacked):
    for seed, split in enumerate(("train", "val", "test")):
        made.save(f"{split}/images/1.tiff", made.film(seed=seed))
        made.write(f"{split}/labels/1.txt", made.yolo_text())
        shutil.make_archive(f"raw/{split}", "zip", split)
    shutil.copy("raw/val.zip", "raw/val_again.zip")
    for split in unpacked:
        shutil.unpack_archive(f"raw/{split}.zip", f"raw/{split}")
    built = build("own", "raw", format="yolo")
    assert names_by_split(built) == {split: ["1.tiff"] for split in ("train", "validation", "test")}
    assert built.findings == {}
