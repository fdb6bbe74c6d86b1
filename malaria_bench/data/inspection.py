"""`inspect`: what a dataset holds, and whether its splits leak."""

from dataclasses import dataclass
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, write_bytes
from malaria_bench.core.labels import Origin
from malaria_bench.data.contact_sheet import contact_sheet
from malaria_bench.data.store import open_dataset
from malaria_bench.data.tally import Tally, box_sides, samples_across_splits, tally, tally_budgets, tally_table
from malaria_bench.formats.escaping import plain
from malaria_bench.formats.photos import encode
from malaria_bench.formats.text_tables import aligned

_SHEET_SUFFIXES = (".jpg", ".jpeg", ".png")
_EXAMPLES = 5


@dataclass(frozen=True)
class Inspection:
    """Prints as the tables that the command shows."""

    name: str
    version: str
    origin: Origin
    partial: bool
    fingerprints: dict[str, str | None]
    splits: dict[str, Tally]
    budgets: dict[int, list[Tally]]  # one tally a draw
    box_sides: dict[str, list[float]]  # the 5th, 50th and 95th percentile, in pixels
    leaked_photos: list[str]
    leaked_samples: list[str]
    sheet: str | None

    def __str__(self) -> str:
        budgets = {
            f"{budget}%, draw {draw}": each for budget, draws in self.budgets.items() for draw, each in enumerate(draws)
        }
        sides = [[name, *(f"{side:.1f}" for side in sides)] for name, sides in self.box_sides.items()]
        parts = [
            f"{self.name} {self.version}: {self.origin}{', partial' if self.partial else ''}",
            aligned(tally_table(self.splits, "split", self.fingerprints.values())),
            aligned(tally_table(budgets, "budget")) if budgets else "",
            aligned([["box side, px", "5%", "median", "95%"], *sides]) if sides else "",
            f"{_leak_line('photo', self.leaked_photos)}\n{_leak_line('sample', self.leaked_samples)}",
            f"Contact sheet: {self.sheet}" if self.sheet else "",
        ]
        return "\n\n".join(filter(None, parts))


def inspect(dataset: PathLike, *, sheet: PathLike | None = None, root: PathLike | None = None) -> Inspection:
    """Also draws a contact sheet, if `sheet` names its file."""
    if sheet is not None and Path(sheet).suffix.lower() not in _SHEET_SUFFIXES:
        raise InputError(sheet, "is not a picture's name", f"End it in {' or '.join(_SHEET_SUFFIXES)}.")
    stored = open_dataset(dataset, root)
    splits, names = {name: stored.split(name) for name in stored.split_names}, stored.classes.names
    fields = {name: split.fields for name, split in splits.items()}
    if sheet is not None:
        write_bytes(Path(sheet), encode(contact_sheet(list(splits.values())), Path(sheet).suffix))
    return Inspection(
        name=stored.name,
        version=stored.manifest.version,
        origin=stored.manifest.origin,
        partial=stored.manifest.partial,
        fingerprints={name: stored.fingerprint(name) for name in splits},
        splits={name: tally(rows, names) for name, rows in fields.items()},
        budgets=tally_budgets(fields["train"], names)
        if any(each.annotated for each in fields.get("train", ()))
        else {},
        box_sides=box_sides([field for rows in fields.values() for field in rows], names),
        leaked_photos=list(stored.manifest.configs[stored.config].leaks),
        leaked_samples=samples_across_splits(fields),
        sheet=None if sheet is None else str(sheet),
    )


def _leak_line(noun: str, leaks: list[str]) -> str:
    if not leaks:
        return f"No {noun} is in more than one split."
    examples = "; ".join(leaks[:_EXAMPLES]) + ("; and more" if len(leaks) > _EXAMPLES else "")
    return plain(f"LEAK: {noun}s in more than one split: {len(leaks):,} ({examples})")
