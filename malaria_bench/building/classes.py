"""Settles a dataset's classes: the source's own, or those that the user keeps, renames or merges."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from malaria_bench.core.boxes import Ints
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.labels import Classes, Objects
from malaria_bench.data.builder import Builder
from malaria_bench.data.schema import BACKGROUND
from malaria_bench.formats.renames import parse_renames
from malaria_bench.sources.records import Source


def settle_classes(source: Source, builder: Builder, renames: dict[str, str], where: object) -> Classes:
    """Renumbers the source's boxes in place, and notes the map."""
    found = source.classes or builder.classes
    renames = renames or parse_renames(builder.classes) or _without_unused_background(found, source)
    targets = _targets(found, renames) if renames else list(found)
    spellings: dict[str, str] = {}
    for name in renames.values() or found:
        spellings.setdefault(name.casefold(), name)
    names = tuple(spellings.values())
    if not names or spellings.keys() & {"", BACKGROUND}:
        cause = f"has a class with no name or called {BACKGROUND}, which is category 0" if names else "has no classes"
        raise InputError(where, cause, "Name the classes to keep with --classes.")
    numbers = {name: category for category, name in enumerate(spellings, 1)}
    categories = np.array([0, *(numbers[target.casefold()] if target else 0 for target in targets)])
    _note_map(source, found, names, categories)
    if len(names) > 1 and all(map(str.isdecimal, names)) and not builder.white_cells:
        source.notes.append("The classes have no names, so all count as parasites. Name them with --classes.")
    source.fields = [replace(field, objects=_renumber(field.objects, categories)) for field in source.fields]

    new_names = {old.casefold(): target for old, target in zip(found, targets, strict=True)} | spellings

    def now_called(old_names: Iterable[str]) -> tuple[str, ...]:
        for name in old_names:
            if name.casefold() not in new_names:
                raise InputError(where, f"has no class {name!r}", suggest(name, names))
        return tuple(dict.fromkeys(filter(None, (new_names[name.casefold()] for name in old_names))))

    return Classes(names, now_called(builder.white_cells), now_called(builder.partly_labelled))


def _without_unused_background(found: Sequence[str], source: Source) -> dict[str, str]:
    """Class lists often start with the background, which has no boxes. Empty where there is nothing to leave out."""
    used = {category for field in source.fields for category in field.objects.categories.tolist()}
    kept = [name for at, name in enumerate(found, 1) if at in used or name.strip("_").casefold() != BACKGROUND]
    return {name: name for name in kept} if len(kept) < len(found) else {}


def _targets(found: Sequence[str], renames: dict[str, str]) -> Sequence[str | None]:
    """Each found class's new name, or None. Classes that only have numbers can be named in order."""
    if all(map(str.isdecimal, found)) and not any(map(str.isdecimal, renames)):
        if len(renames) < len(found):
            cause = f"names {len(renames)} classes, and the files number {len(found)}"
            raise InputError("--classes", cause, "Name them all in order, or pick by number: 0=parasite,4=wbc.")
        return list(renames.values())[: len(found)]
    known = {name.casefold() for name in found}
    for old in renames:
        if old.casefold() not in known:
            raise InputError("--classes", f"the source has no class {old!r}", suggest(old, found))
    by_old_name = {old.casefold(): new for old, new in renames.items()}
    return [by_old_name.get(name.casefold()) for name in found]


def _renumber(objects: Objects, categories: Ints) -> Objects:
    kept = Objects(objects.boxes, categories[objects.categories], objects.crowd)
    kept = kept[kept.categories > 0]
    if kept.crowd.sum() < 2:
        return kept
    # A region that several classes ignored is one region once they are merged.
    is_first = np.zeros(len(kept), bool)
    is_first[np.unique(np.column_stack([kept.boxes, kept.categories, kept.crowd]), axis=0, return_index=True)[1]] = True
    return kept[is_first | ~kept.crowd]


def _note_map(source: Source, found: Sequence[str], names: Sequence[str], categories: Ints) -> None:
    own_ids = [source.class_ids.get(name, str(category)) for category, name in enumerate(found, 1)]
    if tuple(found) == tuple(names) and own_ids == [str(category) for category in categories[1:]]:
        return
    used = np.concatenate([field.objects.categories for field in source.fields])
    counts = np.bincount(used, minlength=len(categories))
    steps = [
        f"{own_id if own_id == old else f'{own_id} ({old})'} → "
        + (f"{category} ({names[category - 1]})" if category else f"left out, with its {count:,} boxes")
        for own_id, old, category, count in zip(own_ids, found, categories[1:], counts[1:], strict=True)
    ]
    source.notes.append(f"The source's classes map to categories as follows: {'; '.join(steps)}.")
