"""One figure, of entries or of loose submissions side by side."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.core.progress import note
from malaria_bench.formats.escaping import plain
from malaria_bench.formats.renames import Renames
from malaria_bench.report.canvas import SUFFIXES, house_style, save
from malaria_bench.report.entries import DEFAULT_LEADERBOARD, read_entries
from malaria_bench.report.kinds import KINDS, OVERLAY, draw
from malaria_bench.report.palette import Looks, assign_looks
from malaria_bench.report.standings import contests, fold, grouped
from malaria_bench.report.subjects import Subject, name_apart, open_subject, select, stored_subject
from malaria_bench.report.tracks import TRACKS
from malaria_bench.scoring.evaluate import open_truth, score_file


def plot(
    kind: str,
    submissions: str | Path | Sequence[PathLike] | None = None,
    *,
    out: PathLike | None = None,
    data: PathLike | None = None,
    names: str | Sequence[str] | None = None,
    leaderboard: PathLike | None = None,
    methods: str | Sequence[str] | None = None,
    budget: int | None = None,
    images: int | str | Sequence[int | str] | None = None,
    threshold: float | None = None,
    classes: Renames | None = None,
    white_cells: str | Sequence[str] | None = None,
    ignore_unknown_images: bool = False,
    split: str | None = None,
    root: PathLike | None = None,
) -> Figure:
    """Draw a figure, and save it if `out` is given. The options are the command's."""
    if kind not in (*KINDS, OVERLAY):
        raise InputError(kind, "is not a kind of plot", suggest(kind, (*KINDS, OVERLAY)))
    if out and Path(out).suffix.lower() not in SUFFIXES:
        raise InputError(out, "is not a figure's file name", f"End it in one of {', '.join(SUFFIXES)}.")
    paths = one_or_many(submissions)
    folder = Path(leaderboard or DEFAULT_LEADERBOARD)
    stored = [stored_subject(*each) for each in read_entries(folder)] if leaderboard or not paths else []
    if not stored and (leaderboard or not paths):
        raise InputError(folder, "has no entries", "Name another --leaderboard, or give submissions and --data.")
    chosen = select(stored, data, _listed(methods), budget, split)
    if stored and not chosen:
        tests = ", ".join(sorted({each.entry.tested_on.name for each in stored}))
        raise InputError(folder, "has no entry that matches the options", plain(f"Its test sets are: {tests}."))

    score = partial(
        score_file, threshold=threshold, classes=classes, ignore_unknown_images=ignore_unknown_images, intervals="none"
    )
    truth_of = partial(open_truth, root=root, white_cells=white_cells or ())
    given = name_apart(
        [open_subject(Path(path), data, split, truth_of, score) for path in paths], _listed(names), chosen
    )
    for subject in given:
        for warning in subject.scored.report["warnings"] if subject.scored else []:
            note(plain(f"warning: {subject.path}: {warning}"))
    if kind == OVERLAY:
        from malaria_bench.report.overlay_figure import overlays  # OpenCV is a slow import

        with house_style():
            figure = overlays(chosen + given, data, _listed(images), root)
    else:
        # Chosen over the whole leaderboard, so that a filter changes no method's colour.
        looks = assign_looks(*([each.entry.provenance.method for each in part] for part in (stored, given)))
        figure = _from_scores(kind, chosen + given, looks, side_by_side=bool(given))
    if out:
        save(figure, Path(out))
    return figure


def _listed(given: Any) -> Sequence[Any]:
    return [given] if isinstance(given, int | str) else given or []


def _from_scores(name: str, subjects: Sequence[Subject], looks: Looks, *, side_by_side: bool) -> Figure:
    kind = KINDS[name]
    rows = kind.usable(fold([subject.entry for subject in subjects]))
    if kind.track and (studies := list(TRACKS[kind.track](rows))):
        return draw(name, studies, looks)
    if rows and not kind.track:
        return draw(name, grouped(rows, lambda row: row.first.test_key) if side_by_side else contests(rows), looks)
    raise InputError(f"plot {name}", f"needs {kind.needs}, and there is none", "Choose other entries or another kind.")
