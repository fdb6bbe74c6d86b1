"""`stored_v1/` was written by the first release, from drawn squares. Never regenerate it."""

import shutil
from pathlib import Path

import pytest

from malaria_bench import InputError, build
from malaria_bench.data.store import open_dataset
from malaria_bench.formats.photos import decode
from tests.building import made

STORED = Path(__file__).parent / "stored_v1"


def test_the_first_format_still_opens():
    split = open_dataset(STORED).split("test")
    (field,) = split.fields
    assert (split.used.fingerprint, split.used.origin, split.object_size) == ("56ecba946b35615c", "synthetic", 12)
    assert (field.image_id, field.sample_id, field.label, field.parasitemia) == (100, "p00", 1, 800)
    assert (field.objects.boxes.tolist(), field.objects.crowd.tolist()) == (made.BOXES, [True, False, False])
    assert made.sit_on_squares(decode(split.photo(0)), made.BOXES)


def test_the_same_source_still_gives_the_same_splits_budgets_and_fingerprints():
    document = made.coco(samples=4, fields=1)
    document["annotations"][0]["iscrowd"] = 1
    made.rewrite(document)
    made.write("raw/samples.csv", "sample_id,label,parasitemia\np00,1,800\np01,1,\np02,1,\np03,1,\n")
    stored = open_dataset(STORED)
    for split in map(stored.split, stored.split_names):
        for row, field in enumerate(split.fields):  # another JPEG library would encode other bytes
            Path("raw", field.file_name).write_bytes(split.photo(row))
    assert made.fingerprints(build("squares", "raw", format="coco")) == made.fingerprints(STORED)


def test_a_newer_format_asks_for_an_upgrade():
    manifest = shutil.copytree(STORED, Path("newer")) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="Upgrade"):
        open_dataset("newer")
