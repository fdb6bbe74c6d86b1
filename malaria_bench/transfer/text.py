"""Results of single transfers and capture aids, as text or JSON."""

from typing import Any

import msgspec

from malaria_bench.core.boxes import Floats
from malaria_bench.transfer.aids import Guidance, Offset, Sighting
from malaria_bench.transfer.registration import NoMap


def _point(point: Floats) -> str:
    return f"({point[0]:.1f}, {point[1]:.1f})"


def _pair(result: dict[str, Any]) -> list[str]:
    lines = [
        "{model} map from {inliers} {method} matches: scale {scale:.4f}, rotation {rotation:.2f}°".format(**result),
        "confidence {confidence:.2f}, error {error:.1f} px; the source shows {coverage:.0%} of the target".format(
            **result
        ),
        f"boxes moved: {len(result['boxes'])}",
    ]
    for key, fate in (("cut", "cut by the edge"), ("lost", "left the view")):
        lines += [f"{fate}: {box['class']} at {_point(box['bbox'])} in the source" for box in result[key]]
    if result["empty_boxes"]:
        lines.append(f"boxes with no area inside the source, left out: {result['empty_boxes']}")
    return lines


def _offset(result: Offset) -> list[str]:
    lines = [
        f"the first view's centre lands {_point(result.pixels)} px from the second's, give or take {result.spread:.1f}",
        f"scale {result.scale:.4f}, rotation {result.rotation:.2f}°, pairs used: {result.pairs}",
    ]
    if result.stage is not None:
        lines.append(f"add ({result.stage[0]:.5g}, {result.stage[1]:.5g}) to the first stage's reading")
    return lines + [f"pair {number} has no map: {reason}" for number, reason in result.unmatched.items()]


def describe(result: dict[str, Any] | Sighting | Offset | Guidance | NoMap, as_json: bool) -> str:
    if as_json:
        content = msgspec.to_builtins(result, enc_hook=lambda array: array.tolist())
        return msgspec.json.encode({"found": bool(result), **content}).decode()
    match result:
        case NoMap():
            return f"no map: {result.reason}"
        case Sighting():
            return (
                f"found at {_point(result.centre)}, {_point(result.offset)} px from the centre: "
                f"scale {result.scale:.4f}, rotation {result.rotation:.2f}°, confidence {result.confidence:.2f}"
            )
        case Guidance():
            return (
                f"{'seen' if result.in_sight else 'out of sight, reckoned'} at {_point(result.centre)}; {result.advice}"
            )
        case Offset():
            return "\n".join(_offset(result))
        case _:
            return "\n".join(_pair(result))
