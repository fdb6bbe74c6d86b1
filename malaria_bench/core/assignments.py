"""The `KEY=VALUE` texts of `--set`."""

import math
import tomllib
from collections.abc import Iterable
from typing import Any

from malaria_bench.core.errors import InputError


def split_assignments(assignments: Iterable[str], option: str = "--set") -> dict[str, str]:
    texts = {}
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        if not key or not equals:
            raise InputError(option, f"cannot use {assignment!r}", "Write KEY=VALUE.")
        texts[key] = text
    return texts


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, with each value read as TOML where it is TOML, and as text otherwise."""
    return {key: _typed(text) for key, text in split_assignments(assignments).items()}


def _typed(text: str) -> Any:
    try:
        value = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    # JSON would store `inf`, or a commit such as 12e4567, as null.
    return text if isinstance(value, float) and not math.isfinite(value) else value
