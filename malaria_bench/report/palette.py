"""One colour and marker for each method."""

import zlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from malaria_bench.report.standings import ORACLE, SOURCE_ONLY


class Look(NamedTuple):
    colour: str
    marker: str


# Petroff's ten-colour sequence (2021), spaced for colour-blind readers; its greys are kept for the reference methods.
_COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#a96b59", "#e76300", "#b9ac70", "#92dadd")
_MARKERS = "os^DvP<X>"
# Nine markers against eight colours: no pair repeats before the 73rd method.
_LOOKS = [Look(_COLOURS[slot % len(_COLOURS)], _MARKERS[slot % len(_MARKERS)]) for slot in range(72)]
_FIXED = {
    "vanilla": _LOOKS[0],
    "semisl": _LOOKS[1],
    "milca": _LOOKS[2],
    SOURCE_ONLY: Look("#94a4a2", "p"),
    ORACLE: Look("#45484f", "*"),
}
Looks = dict[str, Look]


def assign_looks(methods: Iterable[str], guests: Iterable[str] = ()) -> Looks:
    """A method's name chooses its look, unless its colour or marker is more used than another. Guests choose last."""
    looks: Looks = {}
    for names in (set(methods), set(guests)):
        looks |= {name: look for name, look in _FIXED.items() if name in names}
        for name in sorted(names - set(looks)):
            uses, taken = Counter(part for look in looks.values() for part in look), {*looks.values(), *_FIXED.values()}
            start = zlib.crc32(name.encode()) % len(_LOOKS)
            choices = _LOOKS[start:] + _LOOKS[:start]
            looks[name] = min(choices, key=lambda look: (look in taken, uses[look.colour], uses[look.marker]))
    return looks
