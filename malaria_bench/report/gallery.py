"""The plots that a leaderboard keeps. Each PNG names what it shows, as its pixels differ between machines."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, PngImagePlugin

from malaria_bench.report.entries import digest
from malaria_bench.report.kinds import KINDS, Parts, draw
from malaria_bench.report.palette import Looks, assign_looks
from malaria_bench.report.standings import Row, by_origin, contests, grouped
from malaria_bench.report.tables import Picture
from malaria_bench.report.tracks import TRACKS, Study, views

PLOTS = Path("plots")
_STAMP = "malaria-bench"
_DPI = 200


@dataclass(frozen=True)
class Exhibit:
    picture: Picture
    kind: str
    parts: Parts
    looks: Looks

    @property
    def stamp(self) -> str:
        rows = [row for part in self.parts for row in (part.rows if isinstance(part, Study) else part)]
        return digest(
            [
                [row.label, row.tested_on, row.training, self.looks[row.method], entry.name, entry.checksum]
                for row in rows
                for entry in row.entries
            ]
        )

    def png(self) -> bytes:
        """With 256 colours, which look the same in a third of the bytes."""
        from malaria_bench.report.canvas import render

        image = render(draw(self.kind, self.parts, self.looks), _DPI)
        png, text = io.BytesIO(), PngImagePlugin.PngInfo()
        text.add_text(_STAMP, self.stamp)
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(png, "png", pnginfo=text)
        return png.getvalue()


def stamp_of(path: Path) -> str | None:
    """None for a file that is missing, damaged or not ours."""
    try:
        with Image.open(path) as image:
            image.load()
            return image.info.get(_STAMP)
    except OSError:
        return None


def _headline_contests(rows: Sequence[Row]) -> list[list[Row]]:
    """The largest budget of each pairing of data. The rest, and crossed views, have their tracks' plots."""
    straight = (row for row in rows if not (place := views(row)) or place[0].name == place[1].name)
    pairings = grouped(contests(straight), lambda contest: (contest[0].tested_on, contest[0].training))
    return [max(pairing, key=lambda contest: contest[0].budget) for pairing in pairings]


def exhibits(rows: Sequence[Row]) -> Iterator[Exhibit]:
    looks = assign_looks(row.method for row in rows)
    for name, kind in KINDS.items():
        if kind.track:
            for study in TRACKS[kind.track](kind.usable(rows)):
                picture = Picture(PLOTS / f"{name}-{study.key}.png", kind.caption, f"{study.track}-{study.key}")
                yield Exhibit(picture, name, [study], looks)
            continue
        for origin, chosen in by_origin(kind.usable(rows)):
            groups = [contest[:1] if name == "counts" else contest for contest in _headline_contests(chosen)]
            if groups:
                picture = Picture(PLOTS / f"{name}-{origin}.png", kind.caption, f"results-{origin}")
                yield Exhibit(picture, name, groups, looks)
