"""Derives the boxes of one region's views from its labelled view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Objects, categories_of
from malaria_bench.formats.orientation import turn_upright
from malaria_bench.formats.photos import Pixels, bare_photo, decode, encode
from malaria_bench.sources.records import RawField, objects_from
from malaria_bench.transfer.annotations import tidy
from malaria_bench.transfer.boxes import coverage, move_objects
from malaria_bench.transfer.chain import LOOP_LIMIT, PAPER_CHAIN, Plan, Route, link_views
from malaria_bench.transfer.corrections import Correction
from malaria_bench.transfer.geometry import Size
from malaria_bench.transfer.keypoints import Method
from malaria_bench.transfer.pictures import at_height
from malaria_bench.transfer.registration import NoMap, Searchable

LABELLED_VIEW = PAPER_CHAIN[0]
_THUMBNAIL_HEIGHT = 480


@dataclass(frozen=True, kw_only=True)
class Shown:
    """A view, as its source gives it."""

    raw: RawField
    size: Size
    thumbnail: Path


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What became of a view that is not the labelled one."""

    view: Shown
    source: Shown | None
    route: Route | NoMap
    moved: Objects | None = None  # None where there is no map
    cut: Objects = field(default_factory=Objects)  # as the source has them
    lost: Objects = field(default_factory=Objects)
    coverage: float | None = None
    correction: Correction | None = None
    corrected: Objects | None = None

    @property
    def objects(self) -> Objects | None:
        """The boxes after review. None leaves the field unannotated."""
        return self.corrected if self.correction and self.correction.decision != "accept" else self.moved

    @property
    def box_source(self) -> str | None:
        return None if self.objects is None else "transferred" if self.corrected is None else "corrected"

    @property
    def status(self) -> str:
        if self.correction and self.correction.decision != "accept":
            return "rejected" if self.corrected is None else "corrected"
        return "no map" if self.moved is None else "accepted" if self.correction else "transferred"

    @property
    def loop_error(self) -> float | None:
        return max(self.route.loop_errors, default=None) if isinstance(self.route, Route) else None

    @property
    def certainty(self) -> float:
        """The route's confidence, lowered by up to a half as its loops open."""
        if isinstance(self.route, NoMap):
            return 0.0
        return self.route.confidence * (1 - min((self.loop_error or 0) / LOOP_LIMIT, 1) / 2)


def _pixels(raw: RawField) -> Pixels:
    photo = bare_photo(raw.photo.read_bytes(), raw.photo)
    pixels = decode(photo.content, where=raw.photo)
    return turn_upright(pixels, photo.orientation) if raw.boxes_on == "upright" else pixels


def _moved(view: Shown, source: Shown | None, route: Route | NoMap) -> Outcome:
    if source is None or isinstance(route, NoMap):
        return Outcome(view=view, source=source, route=route)
    objects = tidy(source.raw.objects, source.size)
    moved = move_objects(objects, route.matrix, view.size, route.locate)
    return Outcome(
        view=view,
        source=source,
        route=route,
        moved=moved.objects,
        cut=objects[moved.cut],
        lost=objects[moved.lost],
        coverage=coverage(route.matrix, source.size, view.size),
    )


def _reviewed(outcome: Outcome, correction: Correction | None, classes: Sequence[str]) -> Outcome:
    if correction is None or correction.boxes is None:
        return replace(outcome, correction=correction)
    where = f"the correction of {correction.region}, {correction.view}"
    categories = categories_of([box.name for box in correction.boxes], classes, where)
    drawn = objects_from([(box.bbox, k, False) for box, k in zip(correction.boxes, categories, strict=True)])
    corrected = tidy(drawn, outcome.view.size)
    if len(corrected) < len(drawn):
        raise InputError(where, "has a box outside the photo", "Give boxes in the pixels of that view.")
    return replace(outcome, correction=correction, corrected=corrected)


def transfer_region(
    fields: Sequence[RawField],
    corrections: Mapping[tuple[str, str], Correction],
    *,
    classes: Sequence[str],
    thumbnails: Path,
    plan: Plan,
    method: Method,
) -> list[Outcome]:
    """The other views' own boxes play no part. Each view's thumbnail goes in that folder."""
    shown, views = {}, {}
    thumbnails.mkdir(parents=True)
    for raw in fields:
        pixels = _pixels(raw)
        views[raw.config] = Searchable(pixels)
        shown[raw.config] = Shown(raw=raw, size=views[raw.config].size, thumbnail=thumbnails / f"{raw.config}.jpg")
        shown[raw.config].thumbnail.write_bytes(encode(at_height(pixels, min(_THUMBNAIL_HEIGHT, len(pixels))), ".jpg"))
    source = shown.pop(LABELLED_VIEW, None)
    routes: Mapping[str, Route | NoMap]
    if source and source.raw.annotated:
        routes = link_views(views, LABELLED_VIEW, plan, method)
    else:
        routes = dict.fromkeys(shown, NoMap(f"the region has no annotated {LABELLED_VIEW} view"))
    return [
        _reviewed(_moved(view, source, routes[name]), corrections.get((view.raw.region_id or "", name)), classes)
        for name, view in shown.items()
    ]
