"""Scores a submission file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from malaria_bench.core.detections import DEFAULT_THRESHOLD, Sidecar, read_sidecar, sidecar_path
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike
from malaria_bench.formats.renames import Renames, parse_renames
from malaria_bench.formats.submissions import read_submission
from malaria_bench.formats.submissions.rows import Keys, SampleRows
from malaria_bench.scoring.coco_truth import is_coco_file, read_coco_truth
from malaria_bench.scoring.intervals import Intervals
from malaria_bench.scoring.result import Scored
from malaria_bench.scoring.scorer import score
from malaria_bench.scoring.truth import Truth
from malaria_bench.scoring.validation import Accepted, accept_boxes, accept_sample_scores


def evaluate(
    submission: PathLike,
    data: PathLike,
    *,
    split: str = "test",
    root: PathLike | None = None,
    threshold: float | None = None,
    classes: Renames | None = None,
    white_cells: str | Sequence[str] = (),
    ignore_unknown_images: bool = False,
    radius: float | None = None,
) -> dict[str, Any]:
    """The report on a submission, as `malaria-bench eval --json` prints it. `data` is a dataset or a COCO file."""
    truth = open_truth(data, split, root, white_cells)
    return score_file(
        submission,
        truth,
        threshold=threshold,
        classes=classes,
        ignore_unknown_images=ignore_unknown_images,
        radius=radius,
    ).report


def open_truth(
    data: PathLike, split: str = "test", root: PathLike | None = None, white_cells: str | Sequence[str] = ()
) -> Truth:
    """A split of a built dataset, or a plain COCO file."""
    if is_coco_file(data):
        truth = read_coco_truth(Path(data))
    else:
        from malaria_bench.data.store import open_dataset  # pyarrow takes a tenth of a second to import

        dataset = open_dataset(data, root)
        truth = replace(Truth.of_split(dataset.split(split)), dataset=dataset)
    if not truth.fields:
        raise InputError(truth, "has no fields", "Score against a split or file that has images.")
    names = truth.classes.names
    white_cells = list(parse_renames(white_cells))
    for name in white_cells:
        if name.casefold() not in map(str.casefold, names):
            raise InputError("--white-cells", f"{truth} has no class {name!r}", suggest(name, names))
    return replace(truth, classes=replace(truth.classes, white_cells=(*truth.classes.white_cells, *white_cells)))


def score_file(
    submission: PathLike,
    truth: Truth,
    *,
    threshold: float | None = None,
    classes: Renames | None = None,
    ignore_unknown_images: bool = False,
    radius: float | None = None,
    intervals: Intervals = "all",
) -> Scored:
    """Read, check and score a submission, with the threshold and sample scores of the file beside it."""
    path = Path(submission)
    path = path if path.name else path.resolve()
    sidecar = read_sidecar(path)
    warnings = _check_predicted_on(path, sidecar, truth)
    accepted = _accept(path, sidecar, truth, parse_renames(classes) if classes else {}, ignore_unknown_images)
    source = "given"
    if threshold is None:
        threshold, source = _stored_threshold(sidecar, truth, warnings)
    sample_scores = accepted.sample_scores or _stored_sample_scores(path, sidecar, truth)

    scored = score(
        accepted.detections, truth, threshold=threshold, sample_scores=sample_scores, radius=radius, intervals=intervals
    )
    scored.report["count"]["threshold_source"] = source
    scored.report["submission"] |= {"ignored_rows": accepted.ignored_rows, "ignored_images": accepted.ignored_images}
    scored.report["warnings"] += warnings + accepted.warnings
    return scored


def _accept(path: Path, sidecar: Sidecar, truth: Truth, renames: Mapping[str, str], ignore_unknown: bool) -> Accepted:
    rows = read_submission(path)
    if not sidecar.describes(rows.scores):
        fix = "If `predict` was cut short, run it again. If the boxes are your own, remove that file."
        raise InputError(path, f"does not hold the boxes that {sidecar_path(path).name} was written for", fix)
    if isinstance(rows, SampleRows):
        return accept_sample_scores(path, rows, truth, ignore_unknown)
    return accept_boxes(path, rows, truth, renames, ignore_unknown_images=ignore_unknown)


def _check_predicted_on(path: Path, sidecar: Sidecar, truth: Truth) -> list[str]:
    """Views of one region can share image ids, so the rows alone may not show that they are for other photos."""
    predicted, tested = sidecar.predicted_on, truth.used
    if predicted is None or tested is None or predicted.fingerprint == tested.fingerprint:
        return []
    if (predicted.name, predicted.split) == (tested.name, tested.split):
        return [f"{tested.name} was rebuilt with other photos or labels after these predictions were made."]
    cause = f"was predicted on the {predicted.split} split of {predicted.name}, not on {truth}"
    fix = (
        f"Pass --data {predicted.name} --split {predicted.split}, or predict again. "
        f"If the photos and their ids are the same, remove {sidecar_path(path).name}."
    )
    raise InputError(path, cause, fix)


def _stored_threshold(sidecar: Sidecar, truth: Truth, warnings: list[str]) -> tuple[float, str]:
    tested = [used for used in (truth.used, sidecar.predicted_on) if used]
    for fitted in sidecar.threshold_fitted_on:
        if fitted.split == "test" or any(fitted.fingerprint == used.fingerprint for used in tested):
            warnings.append(
                f"The stored threshold was fitted on the {fitted.split} split of {fitted.name}, "
                f"which would flatter the counts. They use {DEFAULT_THRESHOLD}."
            )
            return DEFAULT_THRESHOLD, "default"
    if sidecar.threshold_fitted_on:
        return sidecar.threshold, "validation"
    return sidecar.threshold, "default" if sidecar.threshold == DEFAULT_THRESHOLD else "given"


def _stored_sample_scores(path: Path, sidecar: Sidecar, truth: Truth) -> dict[str, float]:
    if not sidecar.sample_scores or np.isnan(truth.labels).all():
        return {}
    where, scores = str(sidecar_path(path)), sidecar.sample_scores
    rows = SampleRows(Keys.of(list(scores)), np.array(list(scores.values())), lambda _: where)
    return accept_sample_scores(where, rows, truth, ignore_unknown=True).sample_scores
