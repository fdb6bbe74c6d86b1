"""What an entry must satisfy, when it is submitted and whenever it is read."""

from collections.abc import Iterator

from malaria_bench.core.detections import DEFAULT_THRESHOLD
from malaria_bench.core.errors import InputError
from malaria_bench.data.budgets import check_budget
from malaria_bench.formats.escaping import plain
from malaria_bench.report.entries import TIME_LIMIT, Entry

LONGEST_NAME = 80


def breaches(entry: Entry) -> Iterator[tuple[str, str]]:
    """The cause and the fix of each broken rule."""
    run, test = entry.provenance, entry.tested_on
    for name in (run.method, run.detector, run.preset, entry.extra_data, *run.supervision):
        if name is not None and not (0 < len(name) <= LONGEST_NAME and plain(name).strip() == name):
            cause = f"{name[:LONGEST_NAME]!r} is not a name of one line and 1 to {LONGEST_NAME} characters"
            yield cause, "Choose another, with no space at either end."
    try:
        check_budget(run.budget, run.draw)
    except InputError as error:
        yield error.cause, error.fix
    if abs(run.seed or 0) >= 2**64:
        yield "the seed does not fit in 64 bits", "Give the seed that the run used."
    limit = run.settings.get(TIME_LIMIT)
    if limit is not None and not (isinstance(limit, int | float) and limit > 0):
        yield f"the time limit is {limit!r}", "Give --max-time a positive number of seconds."
    if test.fingerprint in {data.fingerprint for data in (*run.trained_on, run.target) if data}:
        yield f"the model was trained on the {test.split} split that it is scored on", "Predict with --split test."
    if test.fingerprint in {data.fingerprint for data in entry.threshold_fitted_on}:
        yield f"the threshold was fitted on the {test.split} split that is scored", "Predict with --split test."
    if run.budget < 100 and entry.threshold != DEFAULT_THRESHOLD:
        cause = f"the threshold is {entry.threshold:g}, but a budget under 100% leaves no labels to fit one on"
        yield cause, f"Pass --threshold {DEFAULT_THRESHOLD}."
