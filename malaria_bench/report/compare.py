"""The paired difference between two submissions or entries."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.formats.renames import Renames
from malaria_bench.report.entries import ENTRY_FILE, read_entry
from malaria_bench.report.rescoring import rescore
from malaria_bench.scoring.evaluate import open_truth, score_file
from malaria_bench.scoring.intervals import interval
from malaria_bench.scoring.result import Scored, plain
from malaria_bench.scoring.truth import Truth


def compare(
    a: PathLike,
    b: PathLike,
    data: PathLike,
    *,
    split: str = "test",
    root: PathLike | None = None,
    threshold: float | None = None,
    classes: Renames | None = None,
    white_cells: str | Sequence[str] = (),
    ignore_unknown_images: bool = False,
) -> dict[str, Any]:
    """Each figure of `a` and of `b`, a − b, and its 95% interval, with both scored on the same resampled samples."""
    truth = open_truth(data, split, root, white_cells)
    first, second = (
        _score_entry(Path(each), truth, threshold)
        or score_file(each, truth, threshold=threshold, classes=classes, ignore_unknown_images=ignore_unknown_images)
        for each in (a, b)
    )
    comparison: dict[str, Any] = {}
    for key, figure in first.resampled.items():
        if key in second.resampled:
            other = second.resampled[key]
            comparison[key] = {
                "a": figure,
                "b": other,
                "difference": figure - other,
                "interval": interval(figure - other),
            }
    warnings = [f"{path}: {text}" for path, each in ((a, first), (b, second)) for text in each.report["warnings"]]
    return plain(comparison) | {"a": str(a), "b": str(b), "data": first.report["data"], "warnings": warnings}


def _score_entry(path: Path, truth: Truth, threshold: float | None) -> Scored | None:
    """An entry's folder or its Parquet file, with the entry's own threshold and sample scores."""
    folder = path if path.is_dir() else path.parent
    if not (folder / ENTRY_FILE).is_file():
        return None
    entry = read_entry(folder)
    if path not in (folder, folder / entry.predictions_file):
        return None
    if not truth.used or truth.used.fingerprint != entry.tested_on.fingerprint:
        cause = f"was scored on the {entry.tested_on.split} split of {entry.tested_on.name}, which {truth} is not"
        raise InputError(path, cause, "Pass that build as --data.")
    return rescore(folder, entry if threshold is None else replace(entry, threshold=threshold), truth, "all")
