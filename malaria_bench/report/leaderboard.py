"""Re-scores a leaderboard's entries, and writes or checks all that is made from them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.core.progress import note
from malaria_bench.formats.escaping import plain
from malaria_bench.report.audit import Audit, audit
from malaria_bench.report.entries import DEFAULT_LEADERBOARD, one_writer, write_record
from malaria_bench.report.outputs import PAGE, Outputs
from malaria_bench.report.rendering import as_text
from malaria_bench.report.standings import fold
from malaria_bench.report.tables import Table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Leaderboard:
    page: Path
    rescored: list[str]
    unchecked: list[str]  # each entry that could not be re-scored here, and why
    problems: list[str]  # what a check found
    laid_out: Sequence[Table] = field(repr=False)

    @cached_property
    def tables(self) -> dict[str, "pd.DataFrame"]:
        """By the names of the files in `tables/`."""
        return {table.name: table.frame() for table in self.laid_out}

    def results(self) -> str:
        """The tables of results, as plain text."""
        return "\n\n".join(as_text(table) for table in self.laid_out if table.section == "results")

    def findings(self) -> str:
        lines = [f"Not re-scored: {line}" for line in self.unchecked] + [f"Failed: {line}" for line in self.problems]
        lines.append(f"Re-scored {len(self.rescored)} of {len(self.rescored) + len(self.unchecked)} entries.")
        if self.problems:
            lines.append("Restore any entry that was changed, then run `malaria-bench leaderboard`.")
        return "\n".join(map(plain, lines))


def leaderboard(
    folder: PathLike = DEFAULT_LEADERBOARD, *, root: PathLike | None = None, check: bool = False
) -> Leaderboard:
    """Re-score each entry whose test set is at hand, and write the tables, plots and site.

    With `check`, write nothing, and list in `problems` what is stale or was edited.
    """
    folder = Path(folder)
    if check and not folder.is_dir():
        raise InputError(folder, "is not a leaderboard folder", "Name the folder that holds entries/.")
    with nullcontext() if check else one_writer(folder):
        return _refresh(folder, root, check)


def _refresh(folder: Path, root: PathLike | None, check: bool) -> Leaderboard:
    audits = audit(folder, root)
    if check:
        outputs = Outputs(folder, fold([each.entry for each in audits]))
        problems = [f"{each.folder}: {fault}" for each in audits for fault in each.faults + each.wrong_scores]
        problems += outputs.stale()
    else:
        _refuse_faults(audits)
        outputs, problems = Outputs(folder, fold([each.corrected or each.entry for each in audits])), []
        outputs.write()
        for each in audits:
            if each.corrected:
                write_record(each.folder, each.corrected)
                note(plain(f"Corrected {each.folder}: {each.wrong_scores[0]}"))
    rescored = [str(each.folder) for each in audits if not each.unchecked]
    unchecked = [f"{each.folder}: {each.unchecked}" for each in audits if each.unchecked]
    return Leaderboard(folder / PAGE, rescored, unchecked, problems, outputs.all_tables)


def _refuse_faults(audits: Sequence[Audit]) -> None:
    for each in audits:
        for fault in each.faults:
            raise InputError(each.folder, fault, "Restore the entry, delete it, or submit it again with --replace.")
