"""Reports as plain-text tables."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from malaria_bench.formats.text_tables import aligned

_LABELS = {
    "ap50": "AP50",
    "ap75": "AP75",
    "ap": "AP (IoU 0.50 to 0.95)",
    "merged.ap50": "AP50, parasite classes merged",
    "centre.ap": "AP by centre distance",
    "count.r2": "Count R² per field",
    "count.pearson_r2": "Count Pearson r² per field",
    "count.mae": "Count error per field (MAE)",
    "count_per_sample.r2": "Count R² per sample",
    "clinical.auc": "Sample AUC",
    "clinical.auc_by_count": "Sample AUC, by count",
    "clinical.sensitivity": "Sensitivity",
    "clinical.specificity": "Specificity",
    "clinical.low_parasitemia.auc": "Sample AUC under 1,000/µL",
    "clinical.low_parasitemia.sensitivity": "Sensitivity under 1,000/µL",
    "clinical.false_positives_per_negative_sample": "False positives per negative sample",
    "clinical.density.within_25_percent": "Share of densities within 25%",
}
_THRESHOLD_SOURCES = {"default": "the default", "given": "as given", "validation": "fitted on validation"}
_MOST_CLASSES_IN_CONFUSION = 10


def report_text(report: dict[str, Any]) -> str:
    figures = {key: reduce(dict.__getitem__, key.split("."), report) for key in _LABELS}
    rows = [
        [_LABELS[key], _cell(figure), _range(report["intervals"].get(key))]
        for key, figure in figures.items()
        if figure is not None or key in ("ap50", "count.r2")
    ]
    sections = [
        _heading(report["data"]) + _rows_read(report["submission"]),
        aligned([["", "Score", "95% interval"], *rows]),
    ]
    if report["count"]["threshold"] is not None:
        sections += _box_sections(report)
    clinical = report["clinical"]
    if clinical["positives"] or clinical["negatives"]:
        sections.append(
            f"Diagnoses: {clinical['positives']:,} positive and {clinical['negatives']:,} negative samples; "
            f"called positive where the {clinical['sample_score']} score is at least {clinical['threshold']:.4g}."
        )
    return "\n\n".join(sections)


def _box_sections(report: dict[str, Any]) -> list[str]:
    keys = "objects", "detections", "ap50", "ap75", "ap"
    classes = [[name, *(_cell(each[key]) for key in keys)] for name, each in report["per_class"].items()]
    ious, aps = list(report["ap_by_iou"]), list(map(_cell, report["ap_by_iou"].values()))
    count, confusion = report["count"], report["confusion"]
    errors = ", ".join(f"{number:,} {kind.replace('_', ' ')}" for kind, number in report["errors"].items())
    sections = [
        aligned([["Class", "True boxes", "Detections", "AP50", "AP75", "AP"], *classes]),
        *(aligned([["IoU", *ious[half]], ["AP", *aps[half]]]) for half in (slice(9), slice(9, None))),
        f"At scores of at least {count['threshold']:.4g} ({_THRESHOLD_SOURCES[count['threshold_source']]}) "
        f"and IoU 0.5:\n{errors}",
    ]
    if 1 < len(confusion) <= _MOST_CLASSES_IN_CONFUSION:
        rows = [[name, *map(_cell, row.values())] for name, row in confusion.items()]
        sections.append(aligned([["True class, taken for", *next(iter(confusion.values()))], *rows]))
    return sections


def comparison_text(comparison: dict[str, Any]) -> str:
    rows = [
        [label, _cell(each["a"]), _cell(each["b"]), f"{each['difference']:+.4f}", _range(each["interval"])]
        for key, label in _LABELS.items()
        if (each := comparison.get(key)) and each["difference"] is not None
    ]
    heading = f"{_heading(comparison['data'])}\nA: {comparison['a']}\nB: {comparison['b']}"
    table = aligned([["", "A", "B", "A - B", "95% interval"], *rows])
    return f"{heading}\n\n{table}\n\nWhere an interval includes 0, these samples do not tell the two apart."


def _heading(data: dict[str, Any]) -> str:
    notes = [data["split"], data["origin"] != "real" and data["origin"], data["partial"] and "partial build"]
    name = ", ".join(filter(None, [data["name"], *notes]))
    annotated = f" ({data['annotated_fields']:,} annotated)" if data["annotated_fields"] < data["fields"] else ""
    return f"{name}: {data['fields']:,} fields{annotated}, {data['samples']:,} samples, {data['parasites']:,} parasites"


def _rows_read(submission: dict[str, int]) -> str:
    ignored = f"\nIgnored {submission['ignored_rows']:,} rows that name unknown images or samples."
    return ignored if submission["ignored_rows"] else ""


def _cell(figure: Any) -> str:
    if figure is None:
        return "n/a"
    return f"{figure:,}" if isinstance(figure, int) else f"{figure:.4f}"


def _range(bounds: Sequence[float] | None) -> str:
    return f"{bounds[0]:.3f} to {bounds[1]:.3f}" if bounds else ""
