"""A dataset as the folders that other tools read. `build --format` reads each of them back."""

import filecmp
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike, write_bytes, write_json
from malaria_bench.core.folders import check_ours, staged_entries
from malaria_bench.core.labels import Field
from malaria_bench.core.progress import note, track
from malaria_bench.data.budgets import check_budget, in_budget
from malaria_bench.data.builder import DEFAULT_CONFIG, DRAWN_MARK_FILE, EXPORT_MARK_FILE
from malaria_bench.data.store import StoredDataset, StoredSplit, open_dataset
from malaria_bench.formats.coco import format_coco
from malaria_bench.formats.names import export_stems
from malaria_bench.formats.photos import suffix_of
from malaria_bench.formats.samples import FIELDS_FILE, SAMPLES_FILE
from malaria_bench.formats.tables import format_table
from malaria_bench.formats.voc import format_voc
from malaria_bench.formats.yolo import format_yolo_labels

_SHORT_NAMES = {"train": "train", "validation": "val", "test": "test"}
Splits = dict[str, list[Field]]  # by short name; each field's `file_name` is its photo's path in the export


@dataclass(frozen=True)
class _Format:
    photos: str  # the folder of a split's photos
    write: Callable[[Path, Splits, StoredDataset], None]


def export(
    dataset: PathLike,
    out: PathLike,
    *,
    format: str = "coco",
    budget: int = 100,
    draw: int = 0,
    unannotated: bool = False,
    root: PathLike | None = None,
) -> Path:
    """Write every split into `out`, with the training split cut to the budget. No other export is overwritten.

    Fields that nobody boxed are left out of training and validation unless asked for, because other tools take them
    for negative ones. The test split is whole: a negative sample that is not predicted would count as found clean.
    """
    if format not in _FORMATS:
        raise InputError("--format", f"{format!r} is not a format", suggest(format, _FORMATS))
    check_budget(budget, draw)
    stored = open_dataset(dataset, root)
    with staged_entries(Path(out)) as folder:
        check_ours(Path(out), EXPORT_MARK_FILE, "an export")
        chosen = {}
        for name in stored.split_names:
            split = stored.split(name)
            boxed = [name != "train" or in_budget(field, budget, draw) for field in split.fields]
            whole = unannotated or name == "test"
            rows = [row for row, field in enumerate(split.fields) if (boxed[row] if field.annotated else whole)]
            chosen[_SHORT_NAMES[name]] = split, rows
            if not whole and (skipped := sum(not field.annotated for field in split.fields)):
                note(f"{skipped:,} unannotated {name} fields are left out. --unannotated keeps them.")
        splits = _write_photos(folder, chosen, _FORMATS[format].photos)
        _FORMATS[format].write(folder, splits, stored)
        _write_samples(folder, splits, stored)
        write_bytes(folder / EXPORT_MARK_FILE, b"")
        if Path(out, EXPORT_MARK_FILE).exists():
            _keep_earlier(Path(out), folder)
    return Path(out)


def _keep_earlier(out: Path, new: Path) -> None:
    """Nothing is overwritten, but a job that is run again must not fail for having finished the first time."""
    files = [path.relative_to(new) for path in new.rglob("*") if path.is_file()]
    if len(filecmp.cmpfiles(out, new, files, shallow=False)[0]) < len(files):
        raise InputError(
            out, "is not empty: it holds another export, or an edited one", "Choose a new or empty folder."
        )
    shutil.rmtree(new)
    new.mkdir()


def _write_photos(folder: Path, chosen: dict[str, tuple[StoredSplit, list[int]]], photos: str) -> Splits:
    stems = {name: export_stems([field.file_name for field in split.fields]) for name, (split, _) in chosen.items()}
    uses = Counter((photos.format(split=name), stem.casefold()) for name in stems for stem in stems[name])
    splits: Splits = {}
    for name, (split, rows) in chosen.items():
        splits[name], place = [], photos.format(split=name)
        for row, content in track(zip(rows, split.photos(rows), strict=True), f"Exporting {name}", len(rows)):
            stem = stems[name][row] if uses[place, stems[name][row].casefold()] == 1 else f"{name}__{stems[name][row]}"
            splits[name].append(
                replace(split.fields[row], file_name=f"{place}/{stem}{_suffix(split.fields[row], content)}")
            )
            write_bytes(folder / splits[name][-1].file_name, content)
    return splits


def _suffix(field: Field, content: bytes) -> str:
    """The source's own spelling, such as `.JPG`, where the photo is still of that kind."""
    own, fitting = Path(field.file_name).suffix, suffix_of(content)
    return own if {".jpeg": ".jpg", ".tif": ".tiff"}.get(own.lower(), own.lower()) == fitting else fitting


def _write_coco(folder: Path, splits: Splits, stored: StoredDataset) -> None:
    info = {"description": stored.name, "version": stored.manifest.version, "origin": stored.manifest.origin}
    for name, fields in splits.items():
        write_bytes(folder / f"{name}.json", format_coco(fields, stored.classes.names, info))


def _write_voc(folder: Path, splits: Splits, stored: StoredDataset) -> None:
    for name, fields in splits.items():
        _write_lines(folder / "ImageSets" / "Main" / f"{name}.txt", [Path(field.file_name).stem for field in fields])
        for field in (field for field in fields if field.annotated):
            write_bytes(
                folder / "Annotations" / f"{Path(field.file_name).stem}.xml", format_voc(field, stored.classes.names)
            )
    _write_lines(folder / "classes.txt", stored.classes.names)
    _write_fields(folder, splits)


def _write_yolo(folder: Path, splits: Splits, stored: StoredDataset) -> None:
    for name, fields in splits.items():
        for field in (field for field in fields if field.annotated):
            write_bytes(folder / "labels" / name / f"{Path(field.file_name).stem}.txt", format_yolo_labels(field))
    folders = {name: f"images/{name}" if splits.get(name) else None for name in _SHORT_NAMES.values()}
    settings = folders | {"nc": len(stored.classes.names), "names": dict(enumerate(stored.classes.names))}
    write_bytes(folder / "data.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode())
    _write_fields(folder, splits)
    if ignoring := sum(field.objects.crowd.any() for fields in splits.values() for field in fields):
        note(f"YOLO has no regions to ignore, so those of {ignoring:,} fields are left out.")


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


def _write_fields(folder: Path, splits: Splits) -> None:
    rows = [(field.file_name, field.sample_id, field.image_id) for fields in splits.values() for field in fields]
    write_bytes(folder / FIELDS_FILE, format_table(("file_name", "sample_id", "image_id"), rows))


def _write_samples(folder: Path, splits: Splits, stored: StoredDataset) -> None:
    rows = {
        field.sample_id: (field.sample_id, field.label, field.parasitemia) for each in splits.values() for field in each
    }
    if any(row[1:] != (None, None) for row in rows.values()):
        write_bytes(folder / SAMPLES_FILE, format_table(("sample_id", "label", "parasitemia"), rows.values()))
    if (origin := stored.manifest.origin) != "real":
        size = stored.manifest.configs[stored.config].object_size
        write_json(folder / DRAWN_MARK_FILE, {"origin": origin, "object_size": {DEFAULT_CONFIG: size} if size else {}})


_FORMATS = {
    "coco": _Format("images/{split}", _write_coco),
    "voc": _Format("JPEGImages", _write_voc),
    "yolo": _Format("images/{split}", _write_yolo),
}
