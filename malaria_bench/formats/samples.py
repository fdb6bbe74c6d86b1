"""`samples.csv`: each sample's diagnosis and, if known, its parasites per µL."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Set
from typing import NamedTuple

from malaria_bench.core.errors import InputError
from malaria_bench.formats.tables import Readable, read_table

SAMPLES_FILE = "samples.csv"
FIELDS_FILE = "fields.csv"  # each photo's sample, for formats that have no place for it
SAMPLE_COLUMN = ("sample_id", "sample", "patient_id", "patient", "slide_id", "slide")
UNKNOWN_WORDS = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null", "unknown")

_COLUMNS = {
    "sample_id": (*SAMPLE_COLUMN, "id"),
    "label": ("label", "diagnosis", "infected"),
    "parasitemia": ("parasitemia", "parasitaemia", "density"),
}
_LABELS: dict[str, int | None] = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "positive", "pos", "infected"), 1),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "negative", "neg", "uninfected"), 0),
    **dict.fromkeys(UNKNOWN_WORDS),
}


class Diagnosis(NamedTuple):
    label: int | None = None
    parasitemia: float | None = None


def read_samples(*paths: Readable) -> dict[str, Diagnosis]:
    samples: dict[str, Diagnosis] = {}
    for path in paths:
        for place, sample, diagnosis in _rows(path):
            if samples.setdefault(sample, diagnosis) != diagnosis:
                raise InputError(place, f"contradicts an earlier row for {sample!r}", "Keep one row a sample.")
    return samples


def other_spellings(samples: Set[str], listed: Set[str]) -> dict[str, str]:
    """Maps `p07` to `P07` where both occur, unless the table has a row for each."""
    rows, first = Counter(map(str.casefold, listed)), {sample.casefold(): sample for sample in sorted(samples)[::-1]}
    joined = {sample: first[sample.casefold()] for sample in sorted(samples) if rows[sample.casefold()] < 2}
    return {sample: spelling for sample, spelling in joined.items() if sample != spelling}


def match_samples(samples: Set[str], listed: Set[str]) -> dict[str, str]:
    """How the table spells each sample that it has. A spreadsheet turns 007 into 7, and people vary the letter case."""
    spare = {_loosely(sample): sample for sample in listed - samples}
    unmatched = Counter(map(_loosely, samples ^ listed))
    return {sample: sample for sample in samples & listed} | {
        sample: spare[key] for sample in samples - listed if (key := _loosely(sample)) in spare and unmatched[key] == 2
    }


def _loosely(sample: str) -> str:
    return sample.casefold().lstrip("0")


def _rows(path: Readable) -> Iterator[tuple[str, str, Diagnosis]]:
    table = read_table(path, _COLUMNS, required=("sample_id", "label"))
    if re.search("%|percent", unit := table.headers.get("parasitemia", ""), re.IGNORECASE):
        raise InputError(path, f"gives {unit!r} as a percentage", "Give parasites per µL, or remove that column.")
    densities = table.numbers("parasitemia").tolist() if "parasitemia" in table else [math.nan] * len(table)
    rows = zip(table.text("sample_id"), table.text("label"), densities, strict=True)
    for row, (sample, label, density) in enumerate(rows):
        if label.casefold() not in _LABELS:
            raise InputError(table.place(row), f"has the label {label[:40]!r}", "Write 1, 0, or nothing if unknown.")
        if density < 0 or math.isinf(density):
            raise InputError(table.place(row), f"has a parasitemia of {density}", "Write parasites per µL, or nothing.")
        yield table.place(row), sample, Diagnosis(_LABELS[label.casefold()], None if math.isnan(density) else density)
