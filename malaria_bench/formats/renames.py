"""`--classes`: which of a file's classes to keep, and under what names."""

from collections.abc import Iterable, Mapping

from malaria_bench.core.errors import InputError

Renames = str | Iterable[str] | Mapping[str, str]


def parse_renames(renames: Renames) -> dict[str, str]:
    """`"PF=parasite,PV=parasite,wbc"`, a list of such texts or a mapping -> old name to new, in the order given."""
    if isinstance(renames, Mapping):
        return {str(old): new for old, new in renames.items()}
    parsed: dict[str, str] = {}
    for item in filter(str.strip, (renames if isinstance(renames, str) else ",".join(renames)).split(",")):
        old, equals, new = map(str.strip, item.partition("="))
        new = new if equals else old
        if not old or not new or parsed.setdefault(old, new) != new:
            raise InputError("--classes", f"cannot use {item!r}", "Name each class once, as NAME or OLD=NEW.")
    return parsed
