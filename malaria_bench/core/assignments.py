"""The `KEY=VALUE` texts of `--set`."""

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
    values = {}
    for key, text in split_assignments(assignments).items():
        try:
            values[key] = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values
