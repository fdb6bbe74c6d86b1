"""Turns a submission into an entry."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from malaria_bench.core.arguments import with_plain_numbers
from malaria_bench.core.detections import NO_DETECTIONS, Detections, read_sidecar
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many, write_bytes
from malaria_bench.core.folders import scratch_folder
from malaria_bench.core.progress import note
from malaria_bench.data.store import open_dataset
from malaria_bench.formats.escaping import plain
from malaria_bench.formats.renames import Renames
from malaria_bench.formats.submissions.parquet_rows import format_parquet_rows
from malaria_bench.report.entries import DEFAULT_LEADERBOARD, TIME_LIMIT, Entry, add_entry, one_writer
from malaria_bench.report.rescoring import rescore
from malaria_bench.report.rules import breaches
from malaria_bench.report.scores import scores_of
from malaria_bench.report.statement import Settings, Words, as_settings, combine, words
from malaria_bench.report.tables import interval_cell, number_cell
from malaria_bench.report.truths import keep_labels
from malaria_bench.scoring.coco_truth import is_coco_file
from malaria_bench.scoring.evaluate import score_file
from malaria_bench.scoring.truth import Truth


@with_plain_numbers
def submit(
    submission: PathLike,
    data: PathLike,
    *,
    leaderboard: PathLike = DEFAULT_LEADERBOARD,
    root: PathLike | None = None,
    split: str | None = None,
    method: str | None = None,
    trained_on: str | Path | Sequence[PathLike] | None = None,
    extra_data: str | None = None,
    supervision: Words | None = None,
    target: PathLike | None = None,
    detector: str | None = None,
    budget: int | None = None,
    draw: int | None = None,
    seed: int | None = None,
    settings: Settings | None = None,
    max_time: float | None = None,
    hardware: str | None = None,
    code_version: str | None = None,
    url: str | None = None,
    threshold: float | None = None,
    classes: Renames | None = None,
    ignore_unknown_images: bool = False,
    replace: bool = False,
    keep_truth: bool = False,
) -> Path:
    """Score a submission, add it to a leaderboard, and return the entry's folder. The options are the command's."""
    path = Path(submission).absolute()
    if not path.exists():
        raise InputError(submission, "does not exist", "Check the path.")
    if is_coco_file(data):
        fix = "Run `malaria-bench build NAME --raw DIR --format coco`, and pass --data NAME."
        raise InputError(data, "has no fingerprint for an entry to record", fix)
    sidecar = read_sidecar(path)
    predicted_on = sidecar.predicted_on
    test = open_dataset(data, root).split(split or (predicted_on.split if predicted_on else "test"))
    if predicted_on and predicted_on.fingerprint != test.used.fingerprint:
        cause = (
            f"was predicted on the {predicted_on.split} split of {predicted_on.name} ({predicted_on.fingerprint[:8]}), "
            f"not on the {test.used.split} split of {test.used.name} ({test.used.fingerprint[:8]})"
        )
        raise InputError(submission, cause, "Name that data, or predict again on this.")
    if keep_truth and test.used.origin != "synthetic":
        raise InputError(data, "is not drawn data, so its labels are not ours to publish", "Leave out --keep-truth.")

    sources = one_or_many(trained_on)
    stated = {
        "method": method,
        "detector": detector,
        "supervision": words(supervision),
        "trained_on": tuple(dict.fromkeys(open_dataset(each, root).split("train").used for each in sources)),
        "target": target and open_dataset(target, root).split("train").used,
        "budget": budget,
        "draw": draw,
        "seed": seed,
        "settings": as_settings(settings) | ({} if max_time is None else {TIME_LIMIT: float(max_time)}),
        "hardware": hardware,
        "code_version": code_version,
    }
    provenance = combine(Path(submission), sidecar.provenance, stated, bool(extra_data))

    truth = Truth.of_split(test)
    scored = score_file(
        path, truth, threshold=threshold, classes=classes, ignore_unknown_images=ignore_unknown_images, intervals="none"
    )
    predictions = format_parquet_rows(_in_order(scored.detections or NO_DETECTIONS))
    was_fitted = scored.report["count"]["threshold_source"] == "validation"
    entry = Entry(
        provenance=provenance,
        extra_data=extra_data,
        url=url,
        tested_on=test.used,
        threshold=float(scored.threshold),
        threshold_fitted_on=sidecar.threshold_fitted_on if was_fitted else (),
        sample_scores=scored.sample_scores,
        has_boxes=scored.detections is not None,
        predictions_sha256=hashlib.sha256(predictions).hexdigest(),
    )
    for cause, fix in breaches(entry):
        raise InputError(submission, f"cannot be entered: {cause}", fix)
    entry = _scored_as_stored(entry, predictions, truth, Path(leaderboard))
    folder = add_entry(Path(leaderboard), entry, predictions, replace=replace)
    if keep_truth:
        keep_labels(Path(leaderboard), test)
    for warning in scored.report["warnings"]:
        note(plain(f"warning: {warning}"))
    note(plain(f"Entered {provenance.method} on {test.used.name}: {_headline(entry)}."))
    return folder


def _in_order(detections: Detections) -> Detections:
    """So that the same boxes make the same file, in whatever order they came."""
    return detections[
        np.lexsort((*detections.boxes.T, -detections.scores, detections.categories, detections.image_ids))
    ]


def _scored_as_stored(entry: Entry, predictions: bytes, truth: Truth, leaderboard: Path) -> Entry:
    """By the very road that a check takes, so that no entry is added that would fail one."""
    with one_writer(leaderboard), scratch_folder(leaderboard / "submission") as scratch:
        write_bytes(scratch / entry.predictions_file, predictions)
        return entry.with_scores(scores_of(rescore(scratch, entry, truth)))


def _headline(entry: Entry) -> str:
    scores = entry.scores
    if scores.ap50 is None:
        return f"sample AUC {number_cell(scores.sample_auc, '{:.3f}').text}"
    return f"AP50 {scores.ap50:.3f}, 95% interval {interval_cell(scores.ap50_low, scores.ap50_high).text}"
