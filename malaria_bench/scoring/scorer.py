"""Scores detections that are already in memory."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.core.detections import DEFAULT_THRESHOLD, NO_DETECTIONS, DataUsed, Detections
from malaria_bench.core.errors import InputError
from malaria_bench.scoring.box_scoring import BoxScoring
from malaria_bench.scoring.clinical import density_figures, diagnosis_figures
from malaria_bench.scoring.counts import Counts, count_figures
from malaria_bench.scoring.intervals import RESAMPLES, Intervals, interval, resample_weights
from malaria_bench.scoring.matching import AT_50
from malaria_bench.scoring.overlaps import Placed
from malaria_bench.scoring.result import Scored, plain, resampled_figures
from malaria_bench.scoring.truth import Truth


def score(
    detections: Detections | None,
    truth: Truth,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    sample_scores: Mapping[str, float] | None = None,
    radius: float | None = None,
    intervals: Intervals = "all",
) -> Scored:
    """Every figure of the report. `detections` is None for a submission of sample scores alone."""
    _check_settings(threshold, radius)
    resamples = RESAMPLES if intervals == "all" else 0
    given = NO_DETECTIONS if detections is None else detections
    everywhere = Placed(truth.rows_of(given.image_ids), given.categories, given.boxes)
    scored = truth.annotated[everywhere.rows] & truth.is_scored[everywhere.categories]
    found = everywhere.where(scored)
    boxes = BoxScoring(found, given.scores[scored], truth, threshold, radius)

    confident = everywhere.where(given.scores >= threshold)

    def counted(wanted: Flags) -> Ints:
        return np.bincount(confident.rows[wanted[confident.categories]], minlength=len(truth.fields))

    # AP and counts resample the samples that have an annotated field.
    has_boxes = truth.sum_per_sample(truth.annotated) > 0
    columns = (has_boxes.cumsum() - 1)[truth.sample_of]
    weights = resample_weights(has_boxes.sum(), resamples)
    parasites = counted(truth.is_parasite)
    field_counts, sample_counts = _counts(truth, parasites, has_boxes)
    figures = boxes.figures(columns, weights)
    if intervals == "ap50":
        (figures["ap50"],) = boxes.resampled_aps([AT_50], columns, resample_weights(has_boxes.sum(), RESAMPLES))
    figures["count"] = count_figures(field_counts, columns[truth.annotated], weights) | {"threshold": threshold}
    figures["count_per_sample"] = count_figures(sample_counts, np.arange(has_boxes.sum()), weights)
    if detections is None:
        figures = _undefined(figures)

    if sample_scores:
        source, per_sample = "submitted", np.array([sample_scores.get(sample, np.nan) for sample in truth.samples])
        cut = threshold if detections is None else DEFAULT_THRESHOLD
    else:
        source, per_sample, cut = "highest detection", _highest_scores(everywhere, given.scores, truth), threshold
    in_samples = None if detections is None else truth.sum_per_sample(parasites)
    figures["clinical"] = {
        "sample_score": source,
        **diagnosis_figures(truth, per_sample, cut, in_samples, resamples),
        "density": density_figures(truth, parasites, counted(truth.is_white_cell), resamples),
    }

    resampled = resampled_figures(figures)
    report = plain(figures) | {
        "intervals": {key: interval(figure) for key, figure in resampled.items()},
        "data": _describe(truth),
        "submission": {"detections": len(given), "ignored_rows": 0, "ignored_images": 0},
        "warnings": [],
    }
    return Scored(
        report=report,
        resampled=resampled,
        truth=truth,
        detections=detections,
        threshold=threshold,
        sample_scores=dict(sample_scores or {}),
        field_counts=field_counts,
        counted=found[boxes.counted],
        outcomes=boxes.outcomes,
    )


def _check_settings(threshold: float, radius: float | None) -> None:
    if not np.isfinite(threshold):
        raise InputError("--threshold", f"is {threshold}", "Give a score, such as 0.5.")
    if radius is not None and not 0 < radius < np.inf:
        raise InputError("--radius", f"is {radius}", "Give a positive number of pixels.")


def _counts(truth: Truth, predicted: Ints, has_boxes: Flags) -> tuple[Counts, Counts]:
    """Per annotated field, and summed over those of each sample."""
    true, annotated = truth.count_per_field(truth.is_parasite), truth.annotated
    sums = (truth.sum_per_sample(counts * annotated)[has_boxes] for counts in (true, predicted))
    return Counts(true[annotated], predicted[annotated]), Counts(*sums)


def _highest_scores(found: Placed, scores: Floats, truth: Truth) -> Floats:
    highest = np.full(len(truth.samples), -np.inf)
    np.maximum.at(highest, truth.sample_of[found.rows], np.where(truth.is_parasite[found.categories], scores, -np.inf))
    return highest


def _undefined(figure: Any) -> Any:
    if isinstance(figure, dict):
        return {key: _undefined(each) for key, each in figure.items()}
    return np.full_like(figure, np.nan) if isinstance(figure, np.ndarray) else None


def _describe(truth: Truth) -> dict[str, Any]:
    used = msgspec.structs.asdict(truth.used) if truth.used else dict.fromkeys(DataUsed.__struct_fields__)
    return used | {
        "name": truth.name,
        "origin": truth.origin,
        "fields": len(truth.fields),
        "annotated_fields": int(truth.annotated.sum()),
        "samples": len(truth.samples),
        "parasites": int(truth.count_per_field(truth.is_parasite).sum()),
    }
