"""Users' splits are kept however they are written down, and no labelled photo is lost or given another's boxes."""

import shutil
from pathlib import Path

import pytest

from malaria_bench import InputError, build
from tests.building import made


def lay_out(*stems, format="yolo"):
    for seed, stem in enumerate(stems):
        made.save(f"raw/{stem}.jpg", made.film(seed=seed))
        made.write(f"raw/{stem}.{'txt' if format == 'yolo' else 'xml'}", getattr(made, f"{format}_text")())


def stems_by_split(dataset):
    return {split: [Path(field.file_name).stem for field in rows] for split, rows in made.splits_of(dataset).items()}


def test_voc_with_only_trainval_and_test_keeps_its_training_photos():
    lay_out("a", "b", "c", format="voc")
    made.write("raw/ImageSets/Main/trainval.txt", "a\nb\n")
    made.write("raw/ImageSets/Main/test.txt", "c\ngone\n")
    built = build("own", "raw", format="voc")
    assert stems_by_split(built) == {"train": ["a", "b"], "test": ["c"]}
    assert built.findings == {"Listed photos that are missing, left out": ["gone"]}


@pytest.mark.parametrize(("file", "samples"), [("trainval.json", 2), ("all.json", 3)])
def test_a_coco_file_beside_the_test_file_gives_the_training_photos(file, samples):
    made.coco(samples=samples, fields=1, file=file)
    made.coco(samples=1, fields=1, first=2, file="test.json")
    assert stems_by_split(build("own", "raw", format="coco")) == {"train": ["p00_0", "p01_0"], "test": ["p02_0"]}


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "train: [fold1/images]\nval: ../fold2/images\ntest: 'C:\\films\\holdout\\images'\n"},
        {
            "data.yaml": "train: lists/first.txt\nval: second.txt\ntest: holdout\n",
            "lists/first.txt": "../fold1/images/a.jpg",
            "second.txt": "./fold2/images/b.jpg",
        },
        {f"autosplit_{split}.txt": f"{stem}.jpg" for split, stem in {"train": "a", "val": "b", "test": "c"}.items()},
    ],
)
def test_a_yolo_split_is_kept_where_no_folder_is_named_after_it(files):
    lay_out("fold1/images/a", "fold2/images/b", "holdout/images/c")
    for name, text in files.items():
        made.write(f"raw/{name}", text)
    built = build("own", "raw", format="yolo")
    assert (stems_by_split(built), built.findings) == ({"train": ["a"], "validation": ["b"], "test": ["c"]}, {})


def test_a_folder_gives_the_split_that_has_no_list():
    lay_out("train/a", "train/unlisted", "test/c")
    made.write("raw/train.txt", "train/a.jpg")
    built = build("own", "raw", format="yolo")
    assert stems_by_split(built) == {"train": ["a"], "test": ["c"]}
    assert built.findings == {"Photos in none of the source's splits, left out": ["train/unlisted.jpg"]}


@pytest.mark.parametrize("listed", ["images/{split}/1.jpg", "1.jpg"])
def test_a_missing_coco_photo_is_not_replaced_by_another_of_its_name(listed):
    for split in ("train", "test"):
        document = made.coco(samples=1, fields=1, file=f"{split}.json")
        document["images"][0]["file_name"] = listed.format(split=split)
        made.rewrite(document, f"raw/{split}.json")
    made.save("raw/images/train/1.jpg", made.film())
    with pytest.raises(InputError, match=r"test\.json lists 1 photos that are not there"):
        build("own", "raw", format="coco")


def test_coco_ids_from_1_are_kept_though_the_training_file_lacks_a_class():
    made.coco(samples=1, first=1, file="test.json")
    train = made.coco(samples=1, file="train.json")
    made.rewrite(
        train | {"categories": train["categories"][1:], "annotations": train["annotations"][2::3]}, "raw/train.json"
    )
    assert build("own", "raw", format="coco").manifest.classes == ("parasite", "wbc")


def test_a_stray_annotation_file_is_not_given_to_another_patient_s_photo():
    lay_out("a/1", "b/1", "c/1")
    Path("raw/a/1.txt").unlink()
    Path("raw/b/1.jpg").unlink()
    fields = made.fields_of(build("own", "raw", format="yolo"))
    assert [(field.file_name, field.annotated) for field in fields] == [("a/1.jpg", False), ("c/1.jpg", True)]


@pytest.mark.parametrize(
    ("photo", "annotation", "raw"),
    [("raw/{}_images/1.jpg", "raw/{} labels/1.txt", "raw"), ("{}/images/1.jpg", "{}/labels/1.txt", ["train", "test"])],
)
def test_splits_whose_files_share_names_are_told_apart_by_their_folders(photo, annotation, raw):
    for boxes, split in enumerate(("train", "test"), 1):
        made.save(photo.format(split), made.film(seed=boxes))
        made.write(annotation.format(split), made.yolo_text(made.BOXES[:boxes]))
    splits = made.splits_of(build("own", raw, format="yolo"))
    assert {split: len(field.objects) for split, (field,) in splits.items()} == {"train": 1, "test": 2}


@pytest.mark.parametrize(("name", "form"), [("classes.txt", "{}\n{}\n"), ("data.yaml", "names: [{}, {}]")])
def test_each_folder_s_yolo_files_follow_its_own_class_list(name, form):
    lay_out("monday/a", "tuesday/b")
    made.write(f"raw/monday/{name}", form.format("parasite", "wbc"))
    made.write(f"raw/tuesday/{name}", form.format("WBC", "parasite"))
    built = build("own", "raw", format="yolo")
    assert built.manifest.classes == ("parasite", "wbc")
    assert [field.objects.categories.tolist() for field in made.fields_of()] == [[1, 1, 2], [2, 2, 1]]


@pytest.mark.parametrize("name", ["background", "__background__"])
def test_an_unused_background_class_is_no_class(name):
    lay_out("a", format="voc")
    made.write("raw/labels.txt", f"{name}\nparasite\nwbc\n")
    assert build("own", "raw", format="voc").manifest.classes == ("parasite", "wbc")
    assert made.fields_of()[0].objects.categories.tolist() == [1, 1, 2]


def test_the_patient_s_folder_is_not_the_one_called_images():
    lay_out("P1/images/a", "P1/images/b", "P2/obj_train_data/c")
    built = build("own", "raw", format="yolo", patient="folder")
    assert [field.sample_id for field in made.fields_of(built)] == ["P1", "P1", "P2"]


def test_every_folder_s_tables_are_read():
    lay_out("train/a", "test/b")
    for split, stem, label in (("train", "a", 1), ("test", "b", 0)):
        made.write(f"raw/{split}/fields.csv", f"file_name,sample_id\n{stem}.jpg,P{stem}")
        made.write(f"raw/{split}/samples.csv", f"sample_id,label\nP{stem},{label}")
    build("own", "raw", format="yolo")
    assert [(field.sample_id, field.label) for field in made.fields_of()] == [("Pa", 1), ("Pb", 0)]
    made.write("raw/samples.csv", "sample_id,label\nPa,0")
    with pytest.raises(InputError, match="contradicts"):
        build("own", "raw", format="yolo")


def test_a_link_that_leads_nowhere_is_listed():
    lay_out("a")
    Path("raw/patient-7").symlink_to("/no/such/disk")
    assert build("own", "raw", format="yolo").findings == {"Links that lead nowhere, left out": ["patient-7"]}


def test_an_export_and_a_contact_sheet_among_the_photos_do_not_change_the_next_build(cli, monkeypatch):
    lay_out("a", "b", "c", "d")
    monkeypatch.chdir("raw")
    first = made.fingerprints(build("own", ".", format="yolo"))
    cli("inspect", "own")
    cli("export", "own", "--format", "yolo", "--out", "copies/half", "--budget", 50)
    built = build("own", ".", format="yolo")
    assert made.fingerprints(built) == first
    assert built.findings == {"Folders that `export` wrote, left out": ["copies/half"]}
    assert len(made.fields_of(build("copy", "copies", format="yolo"))) == 3


@pytest.mark.parametrize("folder", ["raw", "raw/films", "raw/renamed"])
def test_a_label_that_was_edited_after_unpacking_wins_over_its_zip(folder):
    lay_out("a", "b")
    shutil.make_archive("films", "zip", Path("raw").rename("first"))
    shutil.unpack_archive("films.zip", folder)
    shutil.move("films.zip", "raw")
    made.write(f"{folder}/a.txt", made.yolo_text(made.BOXES[:1]))
    built = build("own", "raw", format="yolo")
    assert [len(field.objects) for field in made.fields_of()] == [1, 3]
    assert built.findings == {"Zipped files whose unpacked copy was edited, left out": ["films/a.txt"]}


@pytest.mark.parametrize("folders", [("north", "south"), ("test", "train")])
def test_different_photos_of_one_name_can_share_a_split(folders):
    for seed, folder in enumerate(folders):
        made.coco(f"raw/{folder}", samples=1, fields=1)
        made.save(f"raw/{folder}/images/p00_0.jpg", made.film(seed=seed))
    fields = made.fields_of(build("own", "raw", format="coco", resplit=True))
    assert [field.file_name for field in fields] == [f"{folder}/images/p00_0.jpg" for folder in folders]


@pytest.mark.parametrize("packed", [False, True])
def test_two_raw_folders_of_one_name_keep_their_own_class_lists(packed):
    lay_out("one/films/a", "two/films/b")
    made.write("raw/one/films/classes.txt", "parasite\nwbc\n")
    made.write("raw/two/films/classes.txt", "wbc\nparasite\n")
    roots = ["raw/one/films", "raw/two/films"]
    roots = [shutil.make_archive(root, "zip", root) for root in roots] if packed else roots
    build("own", [*roots, roots[0]], format="yolo")
    assert [field.objects.categories.tolist() for field in made.fields_of()] == [[1, 1, 2], [2, 2, 1]]


def test_a_class_list_that_is_nearer_than_the_yaml_file_is_followed():
    lay_out("a", "tuesday/b")
    made.write("raw/data.yaml", "names: [parasite, wbc]")
    made.write("raw/classes.txt", "dog\ncat\n")
    made.write("raw/tuesday/classes.txt", "wbc\nparasite\n")
    assert build("own", "raw", format="yolo").manifest.classes == ("parasite", "wbc")
    assert [field.objects.categories.tolist() for field in made.fields_of()] == [[1, 1, 2], [2, 2, 1]]


def test_a_class_list_that_the_yaml_file_renames_is_passed_over_unless_they_disagree():
    lay_out("tuesday/b")
    made.write("raw/data.yaml", "names: [parasite, wbc]")
    for earlier in ("PF\nWBC\n", "parasite\n"):
        made.write("raw/tuesday/classes.txt", earlier)
        assert build("own", "raw", format="yolo").manifest.classes == ("parasite", "wbc")
    made.write("raw/tuesday/classes.txt", "WBC\nPF\n")
    with pytest.raises(InputError, match=r"classes\.txt: names and numbers the classes otherwise than .*data\.yaml"):
        build("own", "raw", format="yolo")


def test_two_raw_folders_of_one_patient_s_name_are_one_patient():
    lay_out("monday/P1/a", "tuesday/P1/b")
    built = build("own", ["raw/monday/P1", "raw/tuesday/P1"], format="yolo", patient="folder")
    assert [field.sample_id for field in made.fields_of(built)] == ["P1", "P1"]


@pytest.mark.parametrize("first", ["train", "trainval"])
def test_lists_outrank_the_folders_that_they_and_their_photos_lie_in(first):
    lay_out("RDT test positive/a", "controls/b", "RDT test positive/c")
    made.write(f"raw/cross_validation/{first}.txt", "a\nb\n")
    made.write("raw/cross_validation/test.txt", "c\n")
    found = stems_by_split(build("own", "raw", format="yolo"))
    assert (sorted(found["train"]), found["test"]) == (["a", "b"], ["c"])


def test_a_labelling_tool_s_train_list_in_a_test_folder_lists_test_photos():
    lay_out("train/obj_train_data/1", "train/obj_train_data/2", "test/obj_train_data/1")
    made.write("raw/train/train.txt", "data/obj_train_data/1.jpg\ndata/obj_train_data/2.jpg\n")
    made.write("raw/test/train.txt", "data/obj_train_data/1.jpg\n")
    assert stems_by_split(build("own", "raw", format="yolo")) == {"train": ["1", "2"], "test": ["1"]}


def test_a_labelling_tool_s_train_file_in_a_test_folder_holds_test_photos():
    for first, split in enumerate(("train", "test")):
        made.coco(f"raw/{split}", samples=1, fields=1, first=first, file="annotations/instances_Train.json")
    assert stems_by_split(build("own", "raw", format="coco")) == {"train": ["p00_0"], "test": ["p01_0"]}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("train: train\nval: test\ntest: holdout", {"train": ["a"], "validation": ["b"], "test": ["c"]}),
        ("train: raw\ntest: test", {"train": ["a", "c"], "test": ["b"]}),
    ],
)
def test_the_yaml_file_outranks_a_folder_s_name(settings, expected):
    lay_out("train/a", "test/b", "holdout/c")
    made.write("raw/data.yaml", settings)
    found = stems_by_split(build("own", "raw", format="yolo"))
    assert {split: sorted(stems) for split, stems in found.items()} == expected


@pytest.mark.parametrize(("format", "file"), [("yolo", "all.json"), ("coco", "all.json"), ("coco", "train.json")])
def test_a_folder_that_only_mentions_a_test_is_not_taken_for_the_test_split(format, file):
    for first, folder in enumerate(("RDT test positive", "controls")):
        made.coco(f"raw/{folder}", samples=1, fields=1, first=first, file=file)
        made.write(f"raw/{folder}/images/p0{first}_0.txt", made.yolo_text())
    with pytest.raises(InputError, match=r"'RDT test positive' that may be .* --resplit"):
        build("own", "raw", format=format)
    assert len(made.fields_of(build("own", "raw", format=format, resplit=True))) == 2
    Path("raw/RDT test positive").rename("raw/Test set")
    assert stems_by_split(build("own", "raw", format=format)) == {"train": ["p01_0"], "test": ["p00_0"]}


@pytest.mark.parametrize(("rows", "samples"), [("p1,1\n", ["P1", "P1"]), ("p1,1\nP1,1\n", ["P1", "p1"])])
def test_letter_case_does_not_make_two_patients_unless_both_have_a_diagnosis(rows, samples):
    lay_out("P1_a", "p1_b")
    made.write("raw/samples.csv", f"sample_id,label\n{rows}")
    fields = made.fields_of(build("own", "raw", format="yolo", patient="^([^_]+)_"))
    assert [(field.sample_id, field.label) for field in fields] == [(sample, 1) for sample in samples]


def test_a_class_list_beside_the_labels_is_followed_unless_two_could_be():
    lay_out("one/films/a", "two/films/b")
    made.write("raw/one/cfg/obj.names", "parasite\nwbc\n")
    made.write("raw/two/cfg/obj.names", "wbc\nparasite\n")
    build("own", "raw", format="yolo")
    assert [field.objects.categories.tolist() for field in made.fields_of()] == [[1, 1, 2], [2, 2, 1]]
    lay_out("three/c")
    with pytest.raises(InputError, match=r"c\.txt: could follow"):
        build("own", "raw", format="yolo")


def test_a_list_speaks_only_of_its_own_export():
    lay_out("one/JPEGImages/1", "one/JPEGImages/unlisted", "test/1", "two/train/2", format="voc")
    made.write("raw/one/ImageSets/Main/train.txt", "1\n")
    built = build("own", "raw", format="voc")
    assert stems_by_split(built) == {"train": ["1", "2"], "test": ["1"]}
    assert built.findings == {"Photos in none of the source's splits, left out": ["one/JPEGImages/unlisted.jpg"]}


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_one_export_that_calls_itself_train_leaves_no_other_out(format):
    for first, (folder, file) in enumerate({"one": "instances_Train.json", "two": "result.json"}.items()):
        made.coco(f"raw/{folder}", samples=1, fields=1, first=first, file=file)
        made.write(f"raw/{folder}/images/p0{first}_0.txt", made.yolo_text())
    made.write("raw/one/train.txt", "p00_0.jpg")
    assert len(made.fields_of(build("own", "raw", format=format))) == 2


def test_two_coco_exports_may_use_the_same_names():
    for folder in ("one", "two"):
        made.coco(f"raw/{folder}", samples=1, fields=1, file="annotations/instances_default.json")
    made.save("raw/two/images/p00_0.jpg", made.film(seed=9))
    assert len(made.fields_of(build("own", "raw", format="coco"))) == 2


def test_a_stray_annotation_file_in_a_labels_folder_is_not_given_to_another_patient_s_photo():
    for seed, name in enumerate(["P1/data/1", "P1/data/5", "P2/data/1"]):
        made.save(f"raw/{name}.jpg", made.film(seed=seed))
    for name in ("P1/labels/1", "P2/labels/1", "P2/labels/5"):
        made.write(f"raw/{name}.txt", made.yolo_text())
    assert [field.annotated for field in made.fields_of(build("own", "raw", format="yolo"))] == [True, False, True]


def test_a_patient_s_slides_stay_in_one_split():
    slides = [f"P{patient}{slide}" for patient in range(10) for slide in ("", "-b", "-c")]
    lay_out(*slides)
    made.write("raw/fields.csv", "file_name,patient_id,sample_id\n" + "".join(f"{s},{s[:2]},{s}\n" for s in slides))
    splits = made.splits_of(build("own", "raw", format="yolo"))
    assert [len({field.sample_id[:2] for field in fields}) for fields in splits.values()] == [6, 1, 3]
    made.write("raw/fields.csv", "file_name,patient_id,sample_id\n" + "".join(f"{s},NA,{s}\n" for s in slides))
    assert list(map(len, made.splits_of(build("own", "raw", format="yolo")).values())) == [18, 3, 9]


def test_a_pattern_that_groups_no_photos_is_pointed_out():
    lay_out("a1b2-P1_1", "c3d4-P1_2")
    built = build("own", "raw", format="yolo", patient="^([^_]+)_")
    assert "a patient of its own, such as 'a1b2-P1'" in Path(built, "README.md").read_text().replace("\\", "")


def test_parasitemia_in_percent_is_refused():
    lay_out("a")
    made.write("raw/samples.csv", "sample_id,label,Parasitaemia (%)\na,1,2.5\n")
    with pytest.raises(InputError, match="as a percentage"):
        build("own", "raw", format="yolo")


def test_a_pattern_sees_the_path_below_each_of_two_raw_folders_of_one_name():
    lay_out("one/films/P1/a", "two/films/P2/b")
    built = build("own", ["raw/one/films", "raw/two/films"], format="yolo", patient="^([^/]+)/")
    assert [field.sample_id for field in made.fields_of(built)] == ["P1", "P2"]


def test_a_photo_that_was_moved_to_another_split_keeps_its_boxes():
    for seed, name in enumerate(["train/a", "val/b", "val/moved"]):
        made.save(f"raw/images/{name}.jpg", made.film(seed=seed))
    for name in ("train/a", "val/b", "train/moved"):
        made.write(f"raw/labels/{name}.txt", made.yolo_text())
    assert [field.annotated for field in made.fields_of(build("own", "raw", format="yolo"))] == [True] * 3
