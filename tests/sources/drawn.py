"""Builds a drawn download through the real command, and holds the result to what was drawn."""

import html
import shutil
from pathlib import Path

import numpy as np
import pytest

from malaria_bench.data.store import open_dataset
from malaria_bench.formats.photos import decode


def built_rows(name):
    """(config, file name) -> (split, field, photo)"""
    rows = {}
    for config in open_dataset(name).manifest.configs:
        dataset = open_dataset(f"{name}:{config}")
        for split_name in dataset.split_names:
            split = dataset.split(split_name)
            for field, photo in zip(split.fields, split.photos(range(len(split.fields))), strict=True):
                rows[config, field.file_name] = split_name, field, photo
    return rows


def table(objects):
    rows = np.column_stack([objects.categories, objects.crowd, objects.boxes])
    return rows[np.lexsort((objects.boxes[:, 0] + np.pi * objects.boxes[:, 1], objects.categories))]


def assert_built_as_drawn(name, drawn):
    rows = built_rows(name)
    assert sorted(rows) == sorted((each.config, each.file_name) for each in drawn)
    assert open_dataset(name).manifest.origin == "synthetic"
    for truth in drawn:
        split, field, photo = rows[truth.config, truth.file_name]
        assert (field.label, field.annotated, field.region_id) == (truth.label, truth.annotated, truth.region_id)
        assert truth.sample_id in (None, field.sample_id)
        assert truth.split in (None, split)
        assert table(field.objects) == pytest.approx(table(truth.objects), abs=0.02), truth.file_name
        assert np.abs(decode(photo).astype(int) - truth.pixels).mean() < 2.5, truth.file_name


def fingerprints(name):
    configs = open_dataset(name).manifest.configs
    return {(config, split): each.fingerprint for config in configs for split, each in configs[config].splits.items()}


def zip_up(folder, into, *, wrapped=True):
    """Move a folder into a zip of its name."""
    folder = Path(folder)
    where = (folder.parent, folder.name) if wrapped else (folder,)
    archive = shutil.make_archive(str(Path(into).absolute() / folder.name), "zip", *where)
    shutil.rmtree(folder)
    return Path(archive)


def assert_reported(outcome, name, *phrases):
    """Each phrase is both on the screen and on the card."""
    card = html.unescape((open_dataset(name).folder / "README.md").read_text(encoding="utf-8")).replace("\\", "")
    screen = " ".join((outcome.out + outcome.err).split())
    for phrase in phrases:
        assert phrase in screen
        assert phrase in card
