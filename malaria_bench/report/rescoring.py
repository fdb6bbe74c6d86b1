"""Scores an entry's stored predictions."""

from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.formats.submissions import read_submission
from malaria_bench.formats.submissions.rows import BoxRows
from malaria_bench.report.entries import Entry
from malaria_bench.scoring.intervals import Intervals
from malaria_bench.scoring.result import Scored
from malaria_bench.scoring.scorer import score
from malaria_bench.scoring.truth import Truth
from malaria_bench.scoring.validation import accept_boxes


def rescore(folder: Path, entry: Entry, truth: Truth, intervals: Intervals = "ap50") -> Scored:
    path = folder / entry.predictions_file
    rows = read_submission(path)
    if not isinstance(rows, BoxRows):
        raise InputError(path, "holds no boxes", "Submit it again.")
    detections = accept_boxes(path, rows, truth, {}, written_by_us=True).detections if entry.has_boxes else None
    return score(detections, truth, threshold=entry.threshold, sample_scores=entry.sample_scores, intervals=intervals)
