"""Places every field: its split, id, fold and budgets. Needs no pixels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from malaria_bench.core.errors import InputError
from malaria_bench.data.budgets import DRAWS, draw_budgets
from malaria_bench.data.builder import Builder
from malaria_bench.data.fingerprint import photo_digest
from malaria_bench.data.manifest import SPLITS
from malaria_bench.data.splits import fold_patients, split_patients
from malaria_bench.sources.own_splits import folders_that_differ
from malaria_bench.sources.records import RawField, Source


@dataclass(frozen=True)
class Placed:
    raw: RawField
    image_id: int
    fold: int
    budget: tuple[int | None, ...]


def tell_names_apart(source: Source) -> None:
    """Different photos of one name get their folders before it. Copies of one photo are refused once placed."""
    namesakes = defaultdict(list)
    for index, field in enumerate(source.fields):
        namesakes[field.config, field.split, field.file_name].append(index)
    for indices in (indices for indices in namesakes.values() if len(indices) > 1):
        photos = [source.fields[index].photo for index in indices]
        if len({photo_digest(photo.read_bytes()) for photo in photos}) == len(photos):
            folders = folders_that_differ(photos)
            for index, photo in zip(indices, photos, strict=True):
                name = "/".join([*folders(photo), photo.path.name])
                source.fields[index] = replace(source.fields[index], file_name=name)


def place(source: Source, builder: Builder) -> dict[tuple[str, str], list[Placed]]:
    """The rows of each config and split, in order of their ids."""
    configs = list(dict.fromkeys([*builder.configs, *sorted({field.config for field in source.fields})]))
    fields = _with_splits(source, builder)
    fields.sort(key=lambda field: (configs.index(field.config), field.file_name, str(field.split)))
    patients = _by_patient(fields)
    folds = fold_patients(
        {name: (min(str(each.split) for each in own), *_stratum(own)) for name, own in patients.items()}
    )
    if not any(field.split == "test" for field in fields):
        fix = (
            "Score with --split validation, or build with --resplit."
            if any(each.split for each in source.fields)
            else "It takes two patients of one kind."
        )
        source.notes.append(f"There is no test split. {fix}")
    numbered = defaultdict(list)
    for number, field in enumerate(fields, 1):
        numbered[field.config, field.split].append((number, field))
    return {
        (config, split): _rows(numbered[config, split], folds, source)
        for config in configs
        for split in SPLITS
        if (config, split) in numbered
    }


def _patient(field: RawField) -> str:
    return field.patient or field.sample_id


def _by_patient(fields: Sequence[RawField]) -> dict[str, list[RawField]]:
    patients = defaultdict(list)
    for field in fields:
        patients[_patient(field)].append(field)
    return patients


def _stratum(fields: Sequence[RawField]) -> tuple[int | None, bool]:
    """A patient's diagnosis, and whether they have boxes."""
    label = max((field.label for field in fields if field.label is not None), default=None)
    return label, any(field.annotated and len(field.objects) > 0 for field in fields)


def _with_splits(source: Source, builder: Builder) -> list[RawField]:
    listed = {sample: split for split, samples in builder.split_samples.items() for sample in samples}
    fields = [replace(field, split=listed.get(field.sample_id, field.split)) for field in source.fields]
    published = {
        _patient(field): field.split for field in sorted(fields, key=lambda each: str(each.split)) if field.split
    }
    ours = split_patients({name: _stratum(own) for name, own in _by_patient(fields).items() if name not in published})
    splits = ours | published
    return [replace(field, split=field.split or splits[_patient(field)]) for field in fields]


def _rows(numbered: list[tuple[int, RawField]], folds: dict[str, int], source: Source) -> list[Placed]:
    fields = [field for _, field in numbered]
    by_name: dict[str, RawField] = {}
    for field in fields:
        if by_name.setdefault(field.file_name, field) is not field:
            cause = f"has the name of another {field.split} field, {by_name[field.file_name].photo}"
            raise InputError(field.photo, cause, "List each photo once, and keep one copy of the download in --raw.")
    ids = [field.image_id for field in fields if field.image_id is not None]
    if len(set(ids)) < len(fields):
        if ids:
            source.notes.append(
                f"The {fields[0].split} split's image ids are not distinct integers, and were replaced."
            )
        ids = [number for number, _ in numbered]
    keys = _budget_keys([field for field in fields if field.annotated and field.split == "train"])
    drawn = draw_budgets(keys.values())
    budgets = {file_name: drawn[key] for file_name, key in keys.items()}
    rows = [
        Placed(field, image_id, folds[_patient(field)], budgets.get(field.file_name, (None,) * DRAWS))
        for field, image_id in zip(fields, ids, strict=True)
    ]
    return sorted(rows, key=lambda row: row.image_id)


def _budget_keys(fields: Sequence[RawField]) -> dict[str, str]:
    """Views of one region share a key, so that a budget holds the same regions in every config."""
    return {field.file_name: field.region_id or field.file_name for field in fields}
