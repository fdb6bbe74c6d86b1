"""Gives each field its sample, and each sample its diagnosis, from what the user supplies beside the photos."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from malaria_bench.core.errors import InputError
from malaria_bench.data.builder import Builder
from malaria_bench.formats.samples import (
    FIELDS_FILE,
    SAMPLE_COLUMN,
    SAMPLES_FILE,
    UNKNOWN_WORDS,
    Diagnosis,
    match_samples,
    other_spellings,
    read_samples,
)
from malaria_bench.formats.tables import read_table
from malaria_bench.sources.layout import ROLE
from malaria_bench.sources.records import RawField, Source
from malaria_bench.sources.tree import RawFile, RawTree, plain_path

_BY_FOLDER = "folder"
_ROBOFLOW_COPY = re.compile(r"_[a-z]+\.rf\.\w+$", re.IGNORECASE)
_FIELD_COLUMNS = {
    "file_name": ("file_name", "image", "photo", "file"),
    "sample_id": SAMPLE_COLUMN,
    "patient": ("patient_id", "patient"),
    "image_id": ("image_id",),
}


def settle_samples(source: Source, tree: RawTree, builder: Builder) -> None:
    if files := tree.named(re.escape(FIELDS_FILE)):
        _apply_fields_tables(source, files)
    if builder.patient:
        patient_of = _patient_finder(builder.patient)
        source.fields = [replace(field, sample_id=patient_of(field.photo), patient=None) for field in source.fields]
        if len({field.sample_id for field in source.fields}) == len(source.fields) > 1:
            source.notes.append(
                f"--patient gives every photo a patient of its own, such as {source.fields[0].sample_id!r}. "
                "If patients have several photos, change the pattern, or scores will be too good."
            )
    tables = tree.named(re.escape(SAMPLES_FILE))
    listed = read_samples(*tables)
    _join_spellings(source, listed)
    _name_the_rest(source, builder)
    if tables:
        _apply_diagnoses(source, listed, tables[0])
    _share_diagnoses(source)


def _patient_finder(pattern: str) -> Callable[[RawFile], str]:
    if pattern == _BY_FOLDER:
        return _own_folder
    fix = f"Give `{_BY_FOLDER}`, or a regular expression whose first group is the patient, such as '^([^_]+)_'."
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError("--patient", f"is not a regular expression ({error})", fix) from error

    def find(photo: RawFile) -> str:
        found = compiled.search(photo.inner_path if "/" in pattern else photo.path.name)
        if not found or not (patient := found[min(1, compiled.groups)]):
            raise InputError(photo, f"gives no patient by the pattern {pattern}", fix)
        return patient

    return find


def _own_folder(photo: RawFile) -> str:
    """`P07` for both `P07/1.jpg` and `P07/images/1.jpg`."""
    return next((name for name in reversed(photo.path.parts[1:-1]) if not ROLE.fullmatch(name)), photo.path.parts[0])


def _read_fields_table(file: RawFile) -> dict[str, tuple[str, str, str]]:
    """Each listed photo's sample, patient and image id."""
    table = read_table(file, _FIELD_COLUMNS, required=("file_name", "sample_id"))
    patients, ids = (table.text(role) if role in table else [""] * len(table) for role in ("patient", "image_id"))
    is_apart = table.headers.get("patient") != table.headers["sample_id"]
    patients = [name * (is_apart and name not in UNKNOWN_WORDS) for name in map(str.casefold, patients)]
    rows: dict[str, tuple[str, str, str]] = {}
    for row, (name, sample) in enumerate(zip(table.text("file_name"), table.text("sample_id"), strict=True)):
        if rows.setdefault(plain_path(name).casefold(), (sample, patients[row], ids[row]))[0] != sample:
            fix = "Write each photo's path, with its folder."
            raise InputError(table.place(row), f"gives {name} a second sample", fix)
    return rows


def _apply_fields_tables(source: Source, files: list[RawFile]) -> None:
    """The table nearest above a photo speaks first."""
    tables = {file: _read_fields_table(file) for file in files}
    by_folder = {file.path.parent: file for file in files}
    for index, field in enumerate(source.fields):
        path = field.photo.path
        above = [by_folder[folder] for folder in path.parents if folder in by_folder]
        parts = str(path).casefold().split("/")
        endings = [*("/".join(parts[start:]) for start in range(len(parts))), path.stem.casefold()]
        rows = (tables[file][ending] for file in above or files for ending in endings if ending in tables[file])
        sample, patient, own_id = next(rows, ("", "", ""))
        if not sample:
            cause = f"gives no sample for {field.photo.inner_path}"
            raise InputError((above or files)[0], cause, "Add a row for each photo.")
        image_id = int(own_id) if re.fullmatch("[0-9]{1,18}", own_id) else field.image_id
        source.fields[index] = replace(field, sample_id=sample, patient=patient or field.patient, image_id=image_id)


def _join_spellings(source: Source, listed: Mapping[str, Diagnosis]) -> None:
    joined = other_spellings({field.sample_id for field in source.fields}, listed.keys())
    for sample, spelling in joined.items():
        source.findings.add("Samples whose ids differ only in letter case, merged", f"{spelling} and {sample}")
    if joined:
        source.fields = [replace(each, sample_id=joined.get(each.sample_id, each.sample_id)) for each in source.fields]


def _name_the_rest(source: Source, builder: Builder) -> None:
    """A photo of no known sample is its own, together with any augmented copies of it."""
    listed = {stem.casefold(): sample for sample, stems in builder.sample_photos.items() for stem in stems}
    uses = Counter(field.photo.path.stem for field in source.fields)
    alone = 0
    for index, field in enumerate(source.fields):
        if not field.sample_id:
            path = field.photo.path
            if not (sample := listed.get(path.stem.casefold())):
                alone += 1
                own_name = path.stem
                if uses[path.stem] > 1:
                    own_name = "/".join(filter(None, [field.split, field.file_name.removesuffix(path.suffix)]))
                sample = _ROBOFLOW_COPY.sub("", own_name)
            source.fields[index] = replace(field, sample_id=sample)
    if alone:
        source.notes.append(
            f"Nothing names the patient of {alone:,} photos, so each is its own sample. If patients have several, "
            f"scores will be too good and intervals too narrow: build again with --patient or a {FIELDS_FILE}."
        )


def _apply_diagnoses(source: Source, listed: Mapping[str, Diagnosis], table: RawFile) -> None:
    samples = {field.sample_id for field in source.fields}
    rows = match_samples(samples, listed.keys())
    if listed and not rows:
        cause = f"lists samples such as {min(listed)!r}, but the photos' samples are named like {min(samples)!r}"
        raise InputError(
            table, cause, "Use the same ids in both, or say how a photo's name gives its sample with --patient."
        )
    for sample in sorted(samples - rows.keys()):
        source.findings.add(f"Samples that {SAMPLES_FILE} does not list", sample)
    for sample in sorted(listed.keys() - set(rows.values())):
        source.findings.add(f"Rows of {SAMPLES_FILE} without a photo, left out", sample)
    source.fields = [
        _diagnosed(field, listed[rows[field.sample_id]]) if field.sample_id in rows else field
        for field in source.fields
    ]


def _share_diagnoses(source: Source) -> None:
    """What one field says of its sample holds for the others."""
    known: dict[str, Diagnosis] = {}
    for field in source.fields:
        known[field.sample_id] = _merged(field, known.get(field.sample_id, Diagnosis()))
    source.fields = [_diagnosed(field, known[field.sample_id]) for field in source.fields]


def _merged(field: RawField, other: Diagnosis) -> Diagnosis:
    for what, own, others in zip(other._fields, (field.label, field.parasitemia), other, strict=True):
        if None not in (own, others) and own != others:
            cause = f"belongs to the sample {field.sample_id!r}, whose {what} is given as both {own} and {others}"
            raise InputError(field.photo, cause, "Correct one, or the way that photos are given their sample.")
    label = other.label if field.label is None else field.label
    return Diagnosis(label, other.parasitemia if field.parasitemia is None else field.parasitemia)


def _diagnosed(field: RawField, diagnosis: Diagnosis) -> RawField:
    label, parasitemia = _merged(field, diagnosis)
    return replace(field, label=label, parasitemia=parasitemia)
