"""What a study did, or would do."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

from malaria_bench.formats.escaping import plain
from malaria_bench.formats.text_tables import aligned
from malaria_bench.report.rendering import as_text
from malaria_bench.report.tables import Table
from malaria_bench.training.studies.task import State

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Outcome:
    runs: dict[Path, State]  # each run's folder, and how far on it is now
    missing: dict[str, str] = field(default_factory=dict)  # how to build each dataset that a dry run lacks
    failures: dict[str, str] = field(default_factory=dict)  # why, by the name of the run or figure
    stages: list[str] = field(default_factory=list)  # those that a dry run would send to Slurm as jobs of their own
    jobs: dict[str, int] = field(default_factory=dict)  # Slurm's id, by the name of the run or stage
    entries: list[Path] = field(default_factory=list)
    figures: list[Path] = field(default_factory=list)
    page: Path | None = None
    laid_out: Sequence[Table] = field(default=(), repr=False)

    @property
    def tables(self) -> dict[str, "pd.DataFrame"]:
        """Of this study's entries alone, named as a leaderboard's are."""
        return {table.name: table.frame() for table in self.laid_out}

    def plan(self) -> str:
        listed = aligned([["Run", "State"], *([folder.name, state] for folder, state in self.runs.items())])
        missing = [plain(f"{name} is not built. Run {how}") for name, how in self.missing.items()]
        stages = ["\n".join([f"Shared stages, each a job: {len(self.stages)}.", *self.stages])] if self.stages else []
        return "\n\n".join([listed, *stages, self._counts(), *missing])

    def tables_as_text(self) -> str:
        """The tracks' tables, or the plain results where the study is in no track."""
        tracks = [table for table in self.laid_out if table.section not in ("results", "data")]
        shown = tracks or [table for table in self.laid_out if table.section == "results"]
        return "\n\n".join(f"{as_text(table)}\n{fill(table.note, 120)}".rstrip() for table in shown)

    def results(self) -> str:
        lines = [self._counts(), *(plain(f"Failed: {name}: {why}") for name, why in self.failures.items())]
        lines += [f"The figures are in {figure.parent}" for figure in self.figures[:1]]
        lines += [f"Open {self.page}"] if self.page else []
        return "\n".join([self.tables_as_text(), "", *lines]).lstrip()

    def _counts(self) -> str:
        return "Runs: " + ", ".join(f"{count} {state}" for state, count in Counter(self.runs.values()).items()) + "."
