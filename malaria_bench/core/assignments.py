"""The `KEY=VALUE` texts of `--set`."""

from collections.abc import Iterable

from malaria_bench.core.errors import InputError


def split_assignments(assignments: Iterable[str], option: str = "--set") -> dict[str, str]:
    texts = {}
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        if not key or not equals:
            raise InputError(option, f"cannot use {assignment!r}", "Write KEY=VALUE.")
        texts[key] = text
    return texts
