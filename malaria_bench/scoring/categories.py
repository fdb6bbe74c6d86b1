"""Works out which class a submission's ids and names mean."""

from collections.abc import Mapping, Sequence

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
    categories = _look_up(where, rows, keys.values, truth, renames)[keys.codes]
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


def are_own_numbers(rows: BoxRows, renames: Mapping[str, str]) -> bool:
    """Whether the classes are numbers that stand for the data's ids: none is a name, or is mapped to another class."""
    if rows.classes is None or rows.class_numbers == "names":
        return False
    mapped = {as_id(old) for old, new in renames.items() if new != BACKGROUND}
    return all(as_id(key).isdecimal() and as_id(key) not in mapped for key in rows.classes.values)


def unused_renames(rows: BoxRows, renames: Mapping[str, str]) -> list[str]:
    given = {folded(as_id(key)) for key in rows.classes.values} if rows.classes else set()
    unused = [old for old in renames if folded(as_id(old)) not in given]
    return [f"--classes maps {', '.join(unused)}, but no row gives its class so."] if unused else []


def _look_up(where: object, rows: BoxRows, keys: list[Key], truth: Truth, renames: Mapping[str, str]) -> Ints:
    """A category, UNKNOWN or DROPPED for each key."""
    names, ids = truth.classes.names, _class_ids(truth, yolo=rows.yolo)
    renamed = {folded(as_id(old)): new for old, new in renames.items()}
    targets = [renamed.get(folded(as_id(key))) for key in keys]
    labels = [key if target is None else target for key, target in zip(keys, targets, strict=True)]
    by_name = _positions(labels, names)
    categories = np.where(by_name == UNKNOWN, _positions(labels, ids), by_name)
    # The numbers of one column are all ids or all names: a mix would merge classes.
    numbers = [place for place, key in enumerate(keys) if as_id(key).isdecimal()]
    unmapped = [place for place in numbers if targets[place] is None]
    readings = [_positions(keys, known) for known in ((names, ids) if rows.class_numbers == "names" else (ids, names))]
    fitting = [each for each in readings if UNKNOWN not in each[numbers]]
    fitting = fitting or [each for each in readings if UNKNOWN not in each[unmapped]] or readings[:1]
    if not rows.class_numbers and (fitting[0] != fitting[-1])[unmapped].any():
        cause = f"gives classes by numbers that are both the ids and the names of classes in {truth}"
        raise InputError(where, cause, "Call the column `category_id` or `category_name`.")
    categories[unmapped] = fitting[0][unmapped]
    return np.where([target == BACKGROUND for target in targets], DROPPED, categories)


def _positions(labels: list[Key], known: Sequence[str]) -> Ints:
    """From 1. The exact spelling comes first, since two classes may differ only in case."""
    exact = {each: position for position, each in enumerate(known, 1)}
    loose = {folded(as_id(each)): position for each, position in exact.items()}
    return np.array([exact.get(str(each)) or loose.get(folded(as_id(each)), UNKNOWN) for each in labels], np.int64)
