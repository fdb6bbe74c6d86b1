"""The rules that place patients in splits and folds.

Every order comes from SHA-256 of an id, so that no machine, library or file order changes the outcome.
"""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

FOLDS = 3


def in_hash_order(ids: Iterable[str], salt: str = "") -> list[str]:
    return sorted(ids, key=lambda each: hashlib.sha256(f"{salt}{each}".encode()).digest())


def share(count: int, percent: int) -> int:
    return (count * percent + 50) // 100


def _by_group(groups: Mapping[str, Hashable]) -> list[list[str]]:
    members = defaultdict(list)
    for patient, group in groups.items():
        members[group].append(patient)
    return [members[group] for group in sorted(members, key=repr)]


def split_patients(groups: Mapping[str, Hashable]) -> dict[str, str]:
    """60 / 10 / 30 within each group. A group of two reaches the test split, and one of four the validation split."""
    splits: dict[str, str] = {}
    for patients in _by_group(groups):
        count = len(patients)
        test, validation = share(count, 30), max(share(count, 10), count >= 4)
        names = ["train"] * (count - validation - test) + ["validation"] * validation + ["test"] * test
        splits |= zip(in_hash_order(patients), names, strict=True)
    return splits


def fold_patients(groups: Mapping[str, Hashable]) -> dict[str, int]:
    """Deal the patients of each group out in turn."""
    dealt = [patient for patients in _by_group(groups) for patient in in_hash_order(patients, "fold:")]
    return {patient: turn % FOLDS for turn, patient in enumerate(dealt)}
