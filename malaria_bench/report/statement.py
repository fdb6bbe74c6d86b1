"""How a model was trained: from the file that `predict` wrote, or as the submitter states it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench.core.assignments import parse_assignments
from malaria_bench.core.detections import Provenance
from malaria_bench.core.errors import InputError
from malaria_bench.report.entries import digest

Words = str | Sequence[str]
Settings = Mapping[str, Any] | Sequence[str]
_RENAMABLE = ("method",)


def words(given: Words | None) -> tuple[str, ...]:
    """A list, or one text with commas, without repeats."""
    joined = given if isinstance(given, str) else ",".join(given or ())
    return tuple(dict.fromkeys(filter(None, map(str.strip, joined.split(",")))))


def as_settings(given: Settings | None) -> dict[str, Any]:
    return dict(given) if isinstance(given, Mapping) else parse_assignments(given or ())


def combine(submission: Path, recorded: Provenance | None, stated: dict[str, Any], has_extra_data: bool) -> Provenance:
    """`stated` holds fields of `Provenance`. It may rename a run and fill gaps in its record, but not contradict it."""
    stated = {key: value for key, value in stated.items() if value not in (None, (), {})}
    known = msgspec.structs.asdict(recorded) if recorded else {}
    for key, value in stated.items():
        if key not in _RENAMABLE and known.get(key) not in (None, (), {}) and digest(known[key]) != digest(value):
            cause = f"comes from a run that recorded its own {key.replace('_', ' ')}, which is not the one given"
            raise InputError(submission, cause, "Leave that option out.")
    known |= stated
    needed = ["method", "supervision", *([] if has_extra_data else ["trained_on"])]
    if missing := [f"--{key.replace('_', '-')}" for key in needed if known.get(key) in (None, ())]:
        fix = "For example: --method my-detector --trained-on iml --supervision boxes."
        raise InputError(submission, f"does not say how it was made, and needs {' and '.join(missing)}", fix)
    try:
        return msgspec.json.decode(msgspec.json.encode(known), type=Provenance)
    except (TypeError, UnicodeError, msgspec.ValidationError) as error:
        raise InputError(submission, f"cannot be recorded ({error})", "Give plain text and numbers.") from error
