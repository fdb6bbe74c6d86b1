"""Works out which class a submission's ids and names mean."""

from collections.abc import Mapping

import numpy as np

from malaria_bench.core.boxes import Flags, Ints
from malaria_bench.core.errors import InputError
from malaria_bench.formats.submissions.rows import BoxRows, Key
from malaria_bench.scoring.naming import UNKNOWN, as_id, folded
from malaria_bench.scoring.truth import Truth

DROPPED = -3
BACKGROUND = "background"  # a class mapped to this is dropped
# A row of such a class and with no box says that its photo has no detection.
_NOTHING_FOUND = {"neg", "negative", "none", "background", ""}


def find_categories(where: object, rows: BoxRows, wanted: Flags, truth: Truth, renames: Mapping[str, str]) -> Ints:
    """Each row's category, or DROPPED. A `wanted` row of an unknown class is refused."""
    ids = _class_ids(truth, yolo=rows.yolo)
    listed = ", ".join(f"{number} = {name}" for number, name in zip(ids, truth.classes.names, strict=True))
    if rows.classes is None:
        if len(truth.classes.scored) != 1:
            raise InputError(where, "has no class", f"Give each row a `category_id` or a `class`: {listed}.")
        return np.where(np.isnan(rows.boxes).all(axis=1) & np.isnan(rows.scores), DROPPED, truth.classes.scored[0])
    keys = rows.classes
    categories = _look_up(keys.values, truth, renames, yolo=rows.yolo)[keys.codes]
    says_nothing = np.array([folded(key) in _NOTHING_FOUND for key in keys.values], bool)
    if says_nothing.any():
        categories[says_nothing[keys.codes] & ~np.nan_to_num(rows.boxes).any(axis=1)] = DROPPED
    unknown = wanted & (categories == UNKNOWN)
    if unknown.any():
        key = as_id(keys.values[keys.codes[unknown.argmax()]])[:200]
        cause, mapping = f"class {key!r} is not in {truth}", f"{key}=NAME"
        if shifted := _shifted_ids(key, ids):
            cause += ", so the class ids may be off by one"
            mapping = _mapping(shifted, truth)
        fix = f"Expected {listed}. Map classes with --classes {mapping!r}; mapping one to {BACKGROUND} drops it."
        raise InputError(rows.place(int(unknown.argmax())), cause, fix)
    _check_whole_map(where, [as_id(key) for key in keys.values], ids, truth, renames)
    return categories


def _shifted_ids(key: str, ids: list[str]) -> list[str]:
    """Every class's id in a numbering that is off by one, if `key` lies just outside the right one."""
    if not (key.isdecimal() and all(map(str.isdecimal, ids))):
        return []
    numbers = [int(number) for number in ids]
    shift = {min(numbers) - 1: -1, max(numbers) + 1: 1}.get(int(key[:30]))
    return [str(number + shift) for number in numbers] if shift else []


def _mapping(ids: list[str], truth: Truth) -> str:
    return ",".join(f"{number}={name}" for number, name in zip(ids, truth.classes.names, strict=True))


def _check_whole_map(where: object, keys: list[str], ids: list[str], truth: Truth, renames: Mapping[str, str]) -> None:
    """`0=parasite` alone would silently make parasites of a 0-based file's next class too."""
    shifted = _shifted_ids("0", ids) if "0" in keys else []
    mapped = {as_id(old): folded(new) for old, new in renames.items()}
    if shifted and mapped.get("0") in (folded(truth.classes.names[0]), ids[0]):
        for key in sorted(set(keys) & set(shifted) - set(mapped)):
            cause = f"counts classes from 0, and --classes does not say what class {key} is"
            raise InputError(where, cause, f"Map every class, as in --classes {_mapping(shifted, truth)!r}.")


def _class_ids(truth: Truth, *, yolo: bool) -> list[str]:
    """What a submission numbers each class, in the order of the names."""
    count = len(truth.classes.names)
    return [as_id(key) for key in (range(count) if yolo else truth.category_keys or range(1, count + 1))]


def are_own_numbers(keys: list[Key], renames: Mapping[str, str]) -> bool:
    """Whether the classes are numbers that stand for the data's ids: none is a name, or is mapped to another class."""
    mapped = {as_id(old) for old, new in renames.items() if new != BACKGROUND}
    return all(as_id(key).isdecimal() and as_id(key) not in mapped for key in keys)


def _look_up(keys: list[Key], truth: Truth, renames: Mapping[str, str], *, yolo: bool) -> Ints:
    """A category, UNKNOWN or DROPPED for each key."""
    known = {folded(name): category for category, name in enumerate(truth.classes.names, 1)}
    known |= {folded(number): category for category, number in enumerate(_class_ids(truth, yolo=yolo), 1)}
    renamed = {folded(as_id(old)): new for old, new in renames.items()}

    def category(key: Key) -> int:
        new = renamed.get(folded(as_id(key)), key)
        if new == BACKGROUND and new != key:
            return DROPPED
        if new in truth.classes.names:  # the exact spelling, where two classes differ only in case
            return truth.classes.names.index(new) + 1
        return known.get(folded(as_id(new)), UNKNOWN)

    return np.array([category(key) for key in keys], np.int64)
