"""The part of the evaluator's report that an entry keeps, so that tables and plots need no dataset."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

if TYPE_CHECKING:
    from malaria_bench.scoring.result import Scored

RECALLS = 101
_CURVE_DECIMALS = 6
_TOLERANCE = 2e-6  # two steps of that rounding, and far above any difference between machines
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


# Defaults are left out when stored, so that a figure added later changes no earlier checksum.
class Scores(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    fields: _Count = 0
    samples: _Count = 0
    ap50: float | None = None
    ap50_low: float | None = None
    ap50_high: float | None = None
    ap75: float | None = None
    ap: float | None = None
    count_r2: float | None = None
    count_pearson_r2: float | None = None
    count_mae: float | None = None
    sample_auc: float | None = None
    ap50_by_class: dict[str, float | None] = {}
    ap_by_iou: list[tuple[float, float]] | None = None
    precision: Annotated[list[float], msgspec.Meta(min_length=RECALLS, max_length=RECALLS)] | None = None
    counts: list[tuple[_Count, _Count, _Count]] | None = None  # true, predicted, and the number of such fields
    roc: list[tuple[float, float]] | None = None  # false and true positive rates


def _rounded(values: Any) -> list[float]:
    return [round(float(value), _CURVE_DECIMALS) for value in values]


def _curve(x: Any, y: Any) -> list[tuple[float, float]]:
    return list(zip(_rounded(x), _rounded(y), strict=True))


def scores_of(scored: "Scored") -> Scores:
    report = scored.report
    common = Scores(
        fields=report["data"]["fields"],
        samples=report["data"]["samples"],
        sample_auc=report["clinical"]["auc"],
        roc=scored.roc and _curve(*scored.roc),
    )
    if report["ap50"] is None:
        return common
    low, high = report["intervals"]["ap50"] or (None, None)
    pairs = Counter(zip(scored.field_counts.true.tolist(), scored.field_counts.predicted.tolist(), strict=True))
    return msgspec.structs.replace(
        common,
        ap50=report["ap50"],
        ap50_low=low,
        ap50_high=high,
        ap75=report["ap75"],
        ap=report["ap"],
        count_r2=report["count"]["r2"],
        count_pearson_r2=report["count"]["pearson_r2"],
        count_mae=report["count"]["mae"],
        ap50_by_class={name: figures["ap50"] for name, figures in report["per_class"].items()},
        ap_by_iou=_curve(report["ap_by_iou"], report["ap_by_iou"].values()),
        precision=_rounded(report["precision_recall"]["precision"]),
        counts=[(int(true), int(predicted), fields) for (true, predicted), fields in sorted(pairs.items())],
    )


def differences(stored: Scores, recomputed: Scores) -> list[str]:
    """The figures that differ by more than rounding explains."""
    found = []
    for name in Scores.__struct_fields__:
        was, now = getattr(stored, name), getattr(recomputed, name)
        if was != now and not _agree(was, now):
            found.append(f"{name} is {now:.6g}, not {was:.6g}" if {type(was), type(now)} == {float} else name)
    return found


def _agree(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_agree(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_agree, one, other))
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, abs_tol=_TOLERANCE)
