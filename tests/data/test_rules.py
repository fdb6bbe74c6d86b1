"""The rules for splits, folds, budgets and fingerprints."""

import hashlib
from collections import Counter
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench.core.labels import Field, Objects
from malaria_bench.data.budgets import BUDGETS, draw_budgets
from malaria_bench.data.fingerprint import field_digest
from malaria_bench.data.splits import fold_patients, split_patients

GROUPS = st.dictionaries(st.text(min_size=1, max_size=4), st.sampled_from([None, 0, 1]), max_size=60)


def test_patients_go_60_10_30_in_the_order_of_their_hash():
    patients = sorted(
        (f"p{number}" for number in range(150)), key=lambda name: hashlib.sha256(name.encode()).hexdigest()
    )
    splits = split_patients(dict.fromkeys(sorted(patients)))
    assert [splits[patient] for patient in patients] == ["train"] * 90 + ["validation"] * 15 + ["test"] * 45


@given(GROUPS)
def test_each_group_is_split_and_folded_evenly_in_any_order(groups):
    backwards, splits, folds = dict(reversed(groups.items())), split_patients(groups), fold_patients(groups)
    assert (splits, folds) == (split_patients(backwards), fold_patients(backwards))
    for group, size in Counter(groups.values()).items():
        members = [patient for patient in groups if groups[patient] == group]
        counts, turns = Counter(map(splits.get, members)), Counter(map(folds.get, members))
        assert counts["train"] > 0
        assert abs(counts["test"] - 0.3 * size) <= 0.5
        assert abs(counts["validation"] - 0.1 * size) < 1
        assert all(abs(turns[fold] - size / 3) < 1 for fold in range(3))


@given(st.integers(1, 400))
def test_budgets_are_their_share_of_the_fields_and_never_empty(count):
    ids = [f"{number}.jpg" for number in range(count)]
    smallest = draw_budgets(ids)
    assert smallest == draw_budgets(reversed(ids))
    for draw in zip(*smallest.values(), strict=True):
        for budget in BUDGETS:
            assert abs(sum(needed <= budget for needed in draw) - max(1, count * budget / 100)) <= 0.5
    assert count < 20 or len(set(zip(*smallest.values(), strict=True))) == 3


def test_every_label_counts_in_a_fingerprint():
    objects = Objects(np.array([[1.0, 2, 3, 4]]), np.array([1]), np.array([False]))
    field = Field(image_id=1, file_name="a.jpg", width=9, height=9, sample_id="s", objects=objects)
    changes = {
        "image_id": 2,
        "file_name": "b",
        "sample_id": "t",
        "label": 0,
        "parasitemia": 0,
        "annotated": False,
        "fold": 1,
    }
    changes |= {"budget": (5, 5, 5), "region_id": "r", "box_source": "corrected"}
    variants = [field, *(replace(field, **{key: value}) for key, value in changes.items())]
    for change in ({"boxes": objects.boxes + 0.001}, {"categories": np.array([2])}, {"crowd": np.array([True])}):
        variants.append(replace(field, objects=replace(objects, **change)))
    assert len({field_digest(variant, "photo") for variant in variants}) == len(variants)
