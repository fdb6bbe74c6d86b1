"""What a transfer of many regions came to, and how it agrees with the published boxes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from malaria_bench.core.boxes import Floats, centres, sides
from malaria_bench.core.labels import Objects
from malaria_bench.transfer.annotations import tidy
from malaria_bench.transfer.chain import Route
from malaria_bench.transfer.region import LABELLED_VIEW, Outcome

REPORT_VERSION = 1
_STATUSES = ("transferred", "accepted", "corrected", "rejected", "no map")
_COVERED = 0.9  # of a view's area
_PAIRED, _RIGHT = 0.5, 0.1  # of the published box's side


def centre_errors(moved: Objects, published: Objects) -> Floats:
    """Distances, in sides of the published box, between close boxes of one class that are each other's nearest."""
    if not len(moved) or not len(published):
        return np.empty(0)
    distances = np.linalg.norm(centres(published.boxes)[:, None] - centres(moved.boxes), axis=2)
    distances /= sides(published.boxes)[:, None]
    distances[published.categories[:, None] != moved.categories] = np.inf
    rows, nearest = np.arange(len(published)), distances.argmin(axis=1)
    errors = distances[rows, nearest][distances.argmin(axis=0)[nearest] == rows]
    return errors[errors <= _PAIRED]


def _agreement(outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """Before any correction, over the fields that have both a map and published boxes."""
    compared = [
        (each.moved, tidy(each.view.raw.objects, each.view.size))
        for each in outcomes
        if each.moved is not None and each.view.raw.annotated
    ]
    if not compared:
        return None
    errors = np.concatenate([centre_errors(*both) for both in compared])
    return {
        "fields": len(compared),
        "published": sum(len(published) for _, published in compared),
        "transferred": sum(len(moved) for moved, _ in compared),
        "paired": len(errors),
        "within_a_tenth": int((errors <= _RIGHT).sum()),
        "median_error": float(np.median(errors)) if len(errors) else None,
    }


def _view_totals(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    statuses = Counter(each.status for each in outcomes)
    return {
        "fields": {status: statuses[status] for status in _STATUSES},
        "boxes": sum(len(each.objects or ()) for each in outcomes),
        "cut": sum(len(each.cut) for each in outcomes),
        "lost": sum(len(each.lost) for each in outcomes),
        "partly_seen": sum(each.box_source == "transferred" and (each.coverage or 0) < _COVERED for each in outcomes),
        "agreement": _agreement(outcomes),
    }


def record_of(outcome: Outcome) -> dict[str, Any]:
    raw, route = outcome.view.raw, outcome.route
    record = {"region": raw.region_id, "view": raw.config, "file_name": raw.file_name, "status": outcome.status}
    if not isinstance(route, Route):
        return record | {"certainty": 0.0, "reason": route.reason}
    steps = [step.registration for step in route.steps]
    return record | {
        "certainty": outcome.certainty,
        "route": list(route.views),
        "steps": [f"{step.method}, {step.inliers} matches, {step.model}" for step in steps],
        "matrix": route.matrix.tolist(),
        "loop_error": outcome.loop_error,
        "coverage": outcome.coverage,
        "cut": outcome.cut.boxes.tolist(),
        "lost": outcome.lost.boxes.tolist(),
    }


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    by_view = defaultdict(list)
    for outcome in outcomes:
        by_view[outcome.view.raw.config].append(outcome)
    return {
        "format_version": REPORT_VERSION,
        "views": {view: _view_totals(some) for view, some in sorted(by_view.items())},
        "fields": [record_of(outcome) for outcome in outcomes],
    }


def sentences(report: dict[str, Any]) -> list[str]:
    """One line for each view."""
    lines = []
    for view, totals in report["views"].items():
        fields = ", ".join(f"{count} {status}" for status, count in totals["fields"].items() if count)
        line = f"{view}: {fields}; " + "{boxes} boxes, {cut} cut by the edge, {lost} left the view.".format(**totals)
        if totals["partly_seen"]:
            line += f" Fields that reach well beyond {LABELLED_VIEW}, where nobody has looked: {totals['partly_seen']}."
        if agreement := totals["agreement"]:
            line += (
                f" Of {agreement['published']} published boxes, {agreement['paired']} have a transferred partner,"
                f" {agreement['within_a_tenth']} within a tenth of their side."
            )
        lines.append(line)
    return lines
