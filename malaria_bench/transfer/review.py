"""The review page: each transferred field beside its source, least certain first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from malaria_bench.core.files import write_bytes
from malaria_bench.core.labels import Objects
from malaria_bench.formats.overlay import category_colours
from malaria_bench.transfer.annotations import tidy
from malaria_bench.transfer.corrections import CORRECTIONS_VERSION
from malaria_bench.transfer.region import Outcome, Shown
from malaria_bench.transfer.summary import record_of

_templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)


def _panel(view: Shown, objects: Objects | None, classes: Sequence[str], folder: Path) -> dict[str, Any]:
    objects = objects or Objects()
    boxes = zip(objects.categories, objects.boxes.round(2).tolist(), strict=True)
    return {
        "view": view.raw.config,
        "photo": view.thumbnail.relative_to(folder).as_posix(),
        "size": view.size,
        "boxes": [{"class": classes[category - 1], "bbox": box} for category, box in boxes],
    }


def _card(outcome: Outcome, classes: Sequence[str], folder: Path) -> dict[str, Any]:
    source, card = outcome.source, record_of(outcome)
    card.pop("matrix", None)
    return card | {
        "source": source and _panel(source, tidy(source.raw.objects, source.size), classes, folder),
        "target": _panel(outcome.view, outcome.moved, classes, folder),
        "correction": msgspec.to_builtins(outcome.correction),
    }


def write_review(page: Path, outcomes: Sequence[Outcome], classes: Sequence[str]) -> None:
    """The thumbnails must lie under the page's folder. Fields that someone has decided on come last."""
    ordered = sorted(outcomes, key=lambda outcome: (outcome.correction is not None, outcome.certainty))
    colours = [f"rgb{colour}" for colour in category_colours(range(1, len(classes) + 1))]
    review = {
        "format_version": CORRECTIONS_VERSION,
        "classes": list(zip(classes, colours, strict=True)),
        "cards": [_card(outcome, classes, page.parent) for outcome in ordered],
    }
    write_bytes(page, _templates.get_template("review.html").render(review=review).encode())
