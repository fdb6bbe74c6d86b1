"""The paired difference between two submissions."""

from collections.abc import Sequence
from typing import Any

from malaria_bench.core.files import PathLike
from malaria_bench.formats.renames import Renames
from malaria_bench.scoring.evaluate import open_truth, score_file
from malaria_bench.scoring.intervals import interval
from malaria_bench.scoring.result import plain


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
        score_file(each, truth, threshold=threshold, classes=classes, ignore_unknown_images=ignore_unknown_images)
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
