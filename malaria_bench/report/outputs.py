"""The files that are made from a leaderboard's rows: written, or compared with those on disk."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import clear_killed_writes, write_bytes
from malaria_bench.core.progress import track
from malaria_bench.report.gallery import PLOTS, Exhibit, exhibits, stamp_of
from malaria_bench.report.rendering import MARKER, as_csv, as_html, as_latex, as_markdown
from malaria_bench.report.reported import reported_tables
from malaria_bench.report.standings import Row
from malaria_bench.report.tabulation import measured_tables, runs_table

PAGE, README, TABLES = Path("index.html"), Path("README.md"), Path("tables")
_RUNS_TABLE = "data-runs"  # which is on no page
_TABLE_ID = re.compile(rb'<table id="([\w.-]+)">')


class Outputs:
    def __init__(self, folder: Path, rows: Sequence[Row]) -> None:
        self._folder = folder
        self._shown = [*measured_tables(rows), *reported_tables(folder)]
        self.all_tables = self._shown + ([runs_table(rows)] if rows else [])
        self._exhibits = {exhibit.picture.path: exhibit for exhibit in exhibits(rows)}

    def write(self) -> None:
        """Make everything first, so that a failure leaves the earlier files as they were."""
        for path in (self._folder / PAGE, self._folder / README):
            if path.exists() and MARKER.encode() not in path.read_bytes():
                raise InputError(path, "is not a leaderboard's own file", "Move it, or name another folder.")
        stale = list(self._stale_exhibits())
        drawn = {each.picture.path: each.png() for each in (track(stale, "Drawing plots") if stale else [])}
        texts = self._texts(drawn)
        for path in self._leftovers(texts):  # while the earlier page still names them
            path.unlink(missing_ok=True)
        for path, content in (drawn | texts).items():
            write_bytes(self._folder / path, content)
        for place in (PLOTS, TABLES):
            clear_killed_writes(self._folder / place)

    def stale(self) -> list[str]:
        plots = {each.picture.path: b"" for each in self._stale_exhibits()}
        texts = self._texts(plots)
        paths = [*plots, *(path for path, content in texts.items() if self._stored_text(path) != content)]
        problems = [f"{self._folder / path}: is missing or out of date" for path in paths]
        return problems + [f"{path}: belongs to no entry" for path in self._leftovers(texts)]

    def _stored_text(self, path: Path) -> bytes | None:
        path = self._folder / path
        return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else None  # git may change line ends

    def _stale_exhibits(self) -> Iterator[Exhibit]:
        return (each for path, each in self._exhibits.items() if stamp_of(self._folder / path) != each.stamp)

    def _texts(self, new_pngs: Mapping[Path, bytes]) -> dict[Path, bytes]:
        pngs = {path: (self._folder / path).read_bytes() for path in self._exhibits if path not in new_pngs}
        pictures = [exhibit.picture for exhibit in self._exhibits.values()]
        texts = {README: as_markdown(self._shown, pictures), PAGE: as_html(self._shown, pictures, {**pngs, **new_pngs})}
        texts |= {TABLES / f"{table.name}.csv": as_csv(table) for table in self.all_tables}
        texts |= {TABLES / f"{table.name}.tex": as_latex(table) for table in self._shown}
        return {path: text.encode() for path, text in texts.items()}

    def _leftovers(self, texts: Mapping[Path, bytes]) -> list[Path]:
        """Files that we wrote for entries that have gone. The user's own are left alone."""
        page = self._stored_text(PAGE)
        names = {_RUNS_TABLE, *map(bytes.decode, _TABLE_ID.findall(page))} if page else set()
        tables = (path for kind in ("csv", "tex") for path in self._folder.glob(f"{TABLES}/*.{kind}"))
        ours = [path for path in tables if path.stem in names]
        ours += [path for path in self._folder.glob(f"{PLOTS}/[!.]*.png") if stamp_of(path)]
        return sorted(set(ours) - {self._folder / path for path in (*texts, *self._exhibits)})
