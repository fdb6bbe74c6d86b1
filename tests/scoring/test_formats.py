import gzip
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pycocotools.coco import COCO

from malaria_bench import InputError, evaluate
from malaria_bench.core import limits
from malaria_bench.formats.submissions import write_submission
from malaria_bench.scoring.evaluate import open_truth, score_file
from tests.scoring.cases import drawn_case, grid, perfect, report_of, row, save, truth_of

BOX = [60, 55, 30, 24]


@pytest.fixture
def scored():
    truth, rows = drawn_case(fields=6)
    return score_file(save("rows.json", rows), open_truth(save("truth.json", truth)))


def write(name, scored):
    write_submission(Path(name), scored.detections, scored.truth.fields, scored.truth.classes)


@pytest.mark.parametrize("suffix", [".json", ".JSONL", ".csv", ".tsv", ".parquet"])
@pytest.mark.parametrize("packed", ["", ".gz"])
def test_every_format_gives_the_same_report(scored, suffix, packed):
    write(f"out{suffix}{packed}", scored)
    assert evaluate(f"out{suffix}{packed}", "truth.json") == scored.report


@pytest.mark.parametrize("name", ["out.json", "out.jsonl", "out.csv", "out.parquet", "out"])
def test_no_detections_in_every_format(scored, name):
    write_submission(
        Path(name), scored.detections[scored.detections.scores > 1], scored.truth.fields, scored.truth.classes
    )
    assert evaluate(name, "truth.json")["ap50"] == 0


def test_pycocotools_reads_our_json(scored):
    write("out.json", scored)
    assert len(COCO("truth.json").loadRes("out.json").anns) == len(scored.detections)


def test_a_yolo_folder_is_replaced_whole_but_other_folders_are_not(scored):
    write("yolo", scored)
    save("yolo/stale.txt", "0 0.5 0.5 0.1 0.1 0.9")
    write("yolo", scored)
    assert evaluate("yolo", "truth.json")["ap50"] == pytest.approx(scored.report["ap50"])
    Path("labels").mkdir()
    save("labels/f1.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(InputError, match="not a folder of YOLO predictions"):
        write("labels", scored)
    assert Path("labels/f1.txt").read_text() == "0 0.5 0.5 0.1 0.1"


def yolo_report(lines, **files):
    Path("yolo/labels").mkdir(parents=True)
    for name, text in ({"f1": lines} | files).items():
        save(f"yolo/labels/{name}.txt", text)
    return evaluate("yolo", save("truth.json", truth_of([[(2, [450, 360, 100, 80])], []], ("ring", "schizont"))))


def test_yolo_counts_classes_from_zero_and_has_the_score_last():
    assert yolo_report("1 0.5 0.5 0.1 0.1 0.8\n")["ap"] == 1


def test_yolo_follows_its_class_list():
    assert yolo_report("0 0.5 0.5 0.1 0.1 0.8\n", classes="Schizont\nRing\n")["ap"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 0.5 0.5 0.1 0.1", "line 1.*no score"),
        ("1 0.8 0.5 0.5 0.1 0.1", "score before the box"),
        ("1 500 400 100 80 0.8", "pixels"),
        ("2 0.5 0.5 0.1 0.1 0.8", "off by one"),
    ],
)
def test_other_yolo_dialects_are_refused(line, cause):
    with pytest.raises(InputError, match=cause):
        yolo_report(line)


@pytest.mark.parametrize(
    "text",
    [
        "Image_ID,class,confidence,ymin,xmin,ymax,xmax\nf1.jpg,Parasite,0.9,55,60,79.5,90\nf2.jpg,NEG,1.0,0,0,0,0\n",
        "\ufeffFILE NAME;Class;Score;X;Y;Width;Height\r\nF1.JPG;PARASITE;0,9;60;55;30;24,5\r\n;;;;;;\r\nf2;;;;;;\r\n",
        'sep=,\nMy results\n\nimage_id,category_id,bbox,score\n1.0,1.0,"[60, 55, 30, 24.5]",.9\n',
        'image,labels,box,scores\nf1,1,"[np.float32(60.0), np.float32(55.0), np.int64(30), np.float64(24.5)]",0.9',
        "filename\twidth\theight\tlabel\txmin\tymin\txmax\tymax\tconf\nC:\\photos\\f1.jpg\t1000\t800\t1\t60\t55\t90\t79.5\t0.9",
        "image, x_center (px), y_center (px), w, h, score,\n/data/f1.png, 75, 67.25, 30, 24.5, 9e-1,\n# the end\n",
    ],
)
def test_csv_is_read_by_column_name(text):
    truth = open_truth(save("truth.json", truth_of([grid(1), []])))
    found = score_file(save("rows.csv", text), truth).detections
    assert (found.image_ids.tolist(), found.categories.tolist()) == ([1], [1])
    assert (found.boxes.tolist(), found.scores.tolist()) == ([[60, 55, 30, 24.5]], [0.9])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,1,60,55,30,24,", "score that is missing"),
        ("1,1,60,nan,30,24,0.5", "NaN"),
        ("1,1,60,55,30,24,0,5", "8 cells"),
        ("1,1,60,55,thirty,24,0.5", "'thirty' is not a number"),
        ("1,,60,55,30,24,0.5", "class ''"),
        (",1,60,55,30,24,0.5", "image ''"),
    ],
)
def test_a_bad_csv_line_is_named(line, cause):
    text = f"image_id,category_id,x,y,w,h,score\n\n1,1,60,55,30,24,0.9\n{line}\n"
    with pytest.raises(InputError, match=f"line 4: .*{cause}"):
        evaluate(save("rows.csv", text), save("truth.json", truth_of([grid(1)])))


@pytest.mark.parametrize(
    "types",
    [
        {"bbox": pa.list_(pa.float32(), 4), "image_id": pa.int32(), "score": pa.float32()},
        {"bbox": pa.large_list(pa.int64()), "image_id": pa.string(), "category_id": pa.float64()},
        {"image_id": pa.uint8(), "score": pa.string(), "category_id": pa.large_string()},
    ],
)
def test_parquet_of_any_numeric_type_in_several_row_groups(types):
    truth = truth_of([grid(3), grid(4)])
    table = pa.Table.from_pylist(perfect(truth))
    table = pa.table({name: table[name].cast(types.get(name, table[name].type)) for name in table.column_names})
    pq.write_table(table, "rows.parquet", row_group_size=2)
    assert evaluate("rows.parquet", save("truth.json", truth))["ap"] == 1


@pytest.mark.parametrize(
    "change", [{"bbox": None}, {"bbox": [1, 2, 3]}, {"bbox": [1, None, 3, 4]}, {"score": None}, {"image_id": None}]
)
def test_a_bad_parquet_row_is_named(change):
    pd.DataFrame([row(1, BOX), row(1, BOX) | change]).to_parquet("rows.parquet")
    with pytest.raises(InputError, match="row 2"):
        evaluate("rows.parquet", save("truth.json", truth_of([grid(1)])))


def test_a_parquet_footer_that_contradicts_itself_is_refused_and_does_not_abort(scored):
    write("out.parquet", scored)
    optional, required = (b"\x25" + repetition + b"\x18\x05score" for repetition in (b"\x02", b"\x00"))
    Path("out.parquet").write_bytes(Path("out.parquet").read_bytes().replace(optional, required))
    command = [sys.executable, "-m", "malaria_bench", "eval", "out.parquet", "--data", "truth.json"]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    assert outcome.returncode == 2
    assert "out.parquet: is not a readable Parquet" in outcome.stderr


@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.parquet", "out"])
def test_too_many_rows_are_refused(scored, monkeypatch, name):
    write(name, scored)
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(InputError, match="limit of 10 rows"):
        evaluate(name, "truth.json")


def test_json_with_other_names_and_numbers_as_text():
    rows = [{"File_Name": "f1", "Class": "Parasite", "Confidence": "0.9", "bbox": list(map(str, BOX)), "extra": {}}]
    Path("rows.json.gz").write_bytes(gzip.compress(json.dumps(rows, indent=2).encode("utf-8-sig")))
    assert evaluate("rows.json.gz", save("truth.json", truth_of([grid(1)])))["ap"] == 1


def test_ids_that_are_not_1_to_k_are_the_files_own():
    truth = truth_of([[(0, BOX), (7, [300, 300, 20, 20])]], id=[0])
    truth["categories"] = [{"id": 7, "name": "ring"}, {"id": 0, "name": "schizont"}]
    per_class = report_of(truth, [row(0, BOX, category=0)])["per_class"]
    assert (per_class["schizont"]["ap"], per_class["ring"]["ap"]) == (1, 0)


@pytest.mark.parametrize("heading", ["malaria", "parasite", "_background_"])
def test_roboflow_s_heading_and_the_background_are_no_classes(heading):
    truth = truth_of([[(1, BOX)]])
    truth["categories"][0]["supercategory"] = heading.strip("_")
    truth["categories"].append({"id": 0, "name": heading, "supercategory": "none"})
    Path("yolo").mkdir()
    save("yolo/f1.txt", f"0 {75 / 1000} {67 / 800} {30 / 1000} {24 / 800} 0.9")
    for report in (report_of(truth, [row(1, BOX)]), evaluate("yolo", save("truth.json", truth))):
        assert (report["ap50"], list(report["per_class"])) == (1, ["parasite"])


def one_class_as(column, value, suffix):
    frame = pd.DataFrame([{"image_id": 1, column: value, "bbox": BOX, "score": 0.9}])
    savers = {".json": partial(frame.to_json, orient="records"), ".csv": frame.to_csv, ".parquet": frame.to_parquet}
    savers[suffix](f"out{suffix}")
    return f"out{suffix}"


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
@pytest.mark.parametrize("kind", [int, str, float])
def test_classes_that_are_named_by_numbers(suffix, kind):
    truth = save("truth.json", truth_of([[(1, BOX), (2, BOX)]], ("0", "1")))

    def found(column, number, **options):
        per_class = evaluate(one_class_as(column, kind(number), suffix), truth, **options)["per_class"]
        return [name for name, figures in per_class.items() if figures["ap"]]

    assert found("category_id", 1) == found("Class ID", 1) == found("class", 0) == found("category_id", 0) == ["0"]
    assert found("category_name", 1) == found("class", 2) == found("class", 1, classes="1=1") == ["1"]
    with pytest.raises(InputError, match="both the ids and the names"):
        found("class", 1)


@pytest.mark.parametrize("names", [("0", "1", "2"), ("2", "1", "0"), ("3", "1", "ring")])
@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.parquet", "out"])
def test_what_we_write_for_classes_named_by_numbers_is_read_back(names, name):
    truth = truth_of([grid(2) + grid(3, 2, start=2) + grid(4, 3, start=5)], names)
    scored = score_file(save("rows.json", perfect(truth)), open_truth(save("truth.json", truth)))
    write(name, scored)
    assert evaluate(name, "truth.json")["ap50"] == 1
    some = scored.detections[scored.detections.categories > 1]
    write_submission(Path(name), some, scored.truth.fields, scored.truth.classes, by_name=True)
    assert [each["ap50"] for each in evaluate(name, "truth.json")["per_class"].values()] == [0, 1, 1]


def test_dropping_a_class_that_is_named_by_a_number_does_not_shift_the_others():
    truth = truth_of([grid(1) + grid(1, 2, start=1) + grid(1, 3, start=2)], ("0", "1", "2"))
    rows = [each | {"category_id": each["category_id"] - 1} for each in perfect(truth)]
    assert [each["ap50"] for each in report_of(truth, rows, classes="0=background")["per_class"].values()] == [0, 1, 1]


def test_classes_can_be_merged_and_dropped():
    rows = [row(1, box, category=name) for (_, box), name in zip(grid(3), ["PF", "pv", "artefact"], strict=True)]
    report = report_of(truth_of([grid(2)]), rows, classes="PF=parasite,PV=Parasite,artefact=background")
    assert (report["ap"], report["submission"]["detections"]) == (1, 2)


@pytest.mark.parametrize(
    ("column", "key", "image_id"),
    [
        ("image_id", 2, 2),
        ("image_id", "2.jpg", 1),
        ("file_name", "2", 1),
        ("image_id", "0001", 3),
        ("file_name", 1, 3),
        ("image_id", "p1/a_1.5_x", 4),
        ("image_id", "/data/p2/a_1.5_x.jpg", 5),
        ("image_id", "p2__a_1.5_x", 5),
    ],
)
def test_an_image_is_found_by_id_name_or_stem(column, key, image_id):
    names = ["2.jpg", "b.jpg", "0001.jpg", "p1/a_1.5_x.jpg", "p2/a_1.5_x.jpg"]
    truth = open_truth(save("truth.json", truth_of([[]] * 5, file_name=names)))
    rows = [{column: key, "category_id": 1, "bbox": BOX, "score": 1}]
    assert score_file(save("rows.json", rows), truth).detections.image_ids.tolist() == [image_id]


def test_a_name_is_never_guessed_onto_another_patients_photo():
    truth = truth_of([grid(1), [], []], file_name=["p1/1.jpg", "p1/a.jpg", "p2/a.jpg"])
    with pytest.raises(InputError, match="several images"):
        report_of(truth, [row("a.jpg", BOX)], ignore_unknown_images=True)
    report = report_of(truth, [row("p1/1.jpg", BOX), row("p9/1.jpg", BOX)], ignore_unknown_images=True)
    assert report["submission"]["ignored_rows"] == 1


@pytest.mark.parametrize("name", ["out.json", "out.jsonl", "out.csv", "out.parquet"])
def test_names_can_be_written_in_place_of_ids_and_stay_text(name):
    truth = truth_of([grid(1, 2), grid(2)], ("=1+1", "ring, early"), file_name=["@a.jpg", "b.jpg"])
    scored = score_file(save("rows.json", perfect(truth)), open_truth(save("truth.json", truth)))
    write_submission(Path(name), scored.detections, scored.truth.fields, scored.truth.classes, by_name=True)
    assert evaluate(name, "truth.json") == scored.report
    if name.endswith(".csv"):
        assert Path(name).read_text().splitlines()[1:3] == [
            """'@a.jpg,"ring, early",60.0,55.0,30.0,24.0,0.9""",
            "b.jpg,'=1+1,60.0,55.0,30.0,24.0,0.9",
        ]


def test_two_folders_of_rows_for_the_same_photos_are_refused():
    truth = truth_of([grid(1)])
    with pytest.raises(InputError, match=r"'test/f1\.jpg' and 'val/f1\.jpg' both fit one image"):
        report_of(truth, [row("test/f1.jpg", BOX), row("val/f1.jpg", BOX)], ignore_unknown_images=True)
    assert report_of(truth, [row(name, BOX) for name in ("f1", "test/f1.jpg", "/data/test/f1.jpg")])["ap50"] == 1


def test_classes_in_another_order_and_a_mapping_of_nothing_are_pointed_out():
    truth = truth_of([grid(5) + grid(5, 2, start=5) + grid(5, 3, start=10)], ("ring", "schizont", "wbc"))
    swapped = [each | {"category_id": [0, 1, 3, 2][each["category_id"]]} for each in perfect(truth)]
    (warning,) = report_of(truth, swapped)["warnings"]
    assert "schizont on wbc; wbc on schizont" in warning
    assert report_of(truth, swapped, classes="2=wbc,3=schizont")["warnings"] == []
    (warning,) = report_of(truth, perfect(truth), classes="rnig=background")["warnings"]
    assert "maps rnig, but no row" in warning
