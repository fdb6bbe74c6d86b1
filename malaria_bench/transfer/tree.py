"""Transfers every region of a six-view tree, in parallel, and writes the report and the review page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, write_bytes, write_json
from malaria_bench.core.folders import check_ours, staged_entries
from malaria_bench.core.labels import Field, Objects
from malaria_bench.core.progress import note, track
from malaria_bench.core.ranks import cores
from malaria_bench.data.builder import read_builder
from malaria_bench.formats.coco import format_coco
from malaria_bench.sources import m5
from malaria_bench.sources.drawn import heed_drawn_mark
from malaria_bench.sources.records import RawField
from malaria_bench.sources.tree import RawTree
from malaria_bench.transfer.annotations import SUFFIXES, place_of, write_boxes
from malaria_bench.transfer.chain import Plan
from malaria_bench.transfer.corrections import carry_corrections
from malaria_bench.transfer.keypoints import Method
from malaria_bench.transfer.region import LABELLED_VIEW, Outcome, transfer_region
from malaria_bench.transfer.review import write_review
from malaria_bench.transfer.summary import summarise

REPORT_FILE = "transfer.json"
REVIEW_PAGE = "review/index.html"
_MOST_DEFAULT_JOBS = 16  # each holds six photos


def _with_distinct_regions(fields: Sequence[RawField]) -> list[RawField]:
    """Where splits reuse a name, as when each counts its photos from 1, the split becomes part of the region's."""
    uses = Counter(((field.region_id or "").casefold(), field.config) for field in fields)
    reused = {region for (region, _), count in uses.items() if count > 1}
    return [
        replace(field, region_id=f"{field.split}/{field.region_id}")
        if (field.region_id or "").casefold() in reused
        else field
        for field in fields
    ]


def transfer_regions(
    fields: Sequence[RawField],
    classes: Sequence[str],
    *,
    work: Path,
    earlier: Path,
    corrections: PathLike | None = None,
    plan: Plan = "best",
    method: Method = "sift",
    jobs: int | None = None,
) -> tuple[list[Outcome], dict[str, Any]]:
    """Each derived field's outcome, and the report. Writes into `work`; `earlier` may hold the last run's files."""
    fields = _with_distinct_regions(fields)
    derived = {(field.region_id or "", field.config) for field in fields if field.config != LABELLED_VIEW}
    if not derived or not any(field.annotated and field.config == LABELLED_VIEW for field in fields):
        fix = "Transfer needs a tree in M5's layout, with the annotations of HCM 1000x."
        raise InputError("transfer", f"found no annotated {LABELLED_VIEW} photo, or no other view", fix)
    decisions = carry_corrections(Path(corrections) if corrections else None, earlier, work, derived, classes)
    regions = defaultdict(list)
    for field in fields:
        regions[(field.region_id or "").casefold()].append(field)

    def run(number: int, views: list[RawField]) -> list[Outcome]:
        thumbnails = (work / REVIEW_PAGE).parent / f"{number:05d}"
        return transfer_region(views, decisions, classes=classes, thumbnails=thumbnails, plan=plan, method=method)

    # Decoding and OpenCV release the interpreter's lock, and threads can share an open zip.
    pool = ThreadPoolExecutor(jobs or min(cores(), _MOST_DEFAULT_JOBS))
    try:
        done = pool.map(run, range(len(regions)), regions.values())
        outcomes = [outcome for region in track(done, "Registering regions", len(regions)) for outcome in region]
    finally:
        pool.shutdown(cancel_futures=True)
    report = summarise(outcomes)
    write_json(work / REPORT_FILE, report)
    write_review(work / REVIEW_PAGE, outcomes, classes)
    return outcomes, report


def _field(number: int, outcome: Outcome) -> Field:
    raw, (width, height) = outcome.view.raw, outcome.view.size
    return Field(
        image_id=number,
        file_name=raw.photo.inner_path,
        width=width,
        height=height,
        sample_id=raw.sample_id,
        annotated=outcome.objects is not None,
        objects=outcome.objects or Objects(),
        region_id=raw.region_id,
        box_source=outcome.box_source,
    )


def _write_annotations(folder: Path, outcomes: Sequence[Outcome], classes: Sequence[str], format: str) -> None:
    """An unannotated field gets no VOC or YOLO file, and says so in COCO."""
    places: dict[Path, list[Field]] = defaultdict(list)
    for number, outcome in enumerate(outcomes, 1):
        places[folder / place_of(outcome.view.raw.config, outcome.view.raw.split)].append(_field(number, outcome))
    folder.mkdir()
    for place, fields in places.items():
        if format == "coco":
            write_bytes(place.with_suffix(SUFFIXES[format]), format_coco(fields, classes))
            continue
        for field in [field for field in fields if field.annotated]:
            write_boxes(place / (Path(field.file_name).stem + SUFFIXES[format]), field, classes)
    if format == "yolo":
        write_bytes(folder / "classes.txt", "".join(f"{name}\n" for name in classes).encode())


def transfer_tree(
    raw: PathLike,
    out: PathLike,
    *,
    format: str = "voc",
    plan: Plan = "best",
    method: Method = "sift",
    corrections: PathLike | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """Write the five derived views' annotations in `out`, with the review page, and return the report."""
    raw, out = Path(raw), Path(out)
    if out.resolve().is_relative_to(raw.resolve()):
        raise InputError(
            out, "lies inside the tree, where its files would pass for the source's", "Choose a folder outside it."
        )
    with RawTree([raw]) as tree, staged_entries(out) as work:
        check_ours(out, REPORT_FILE)
        builder = heed_drawn_mark(tree, read_builder("m5"))
        source = m5.read(tree, builder)
        for kind, files in source.findings.kinds.items():
            note(f"{kind}: {len(files)}, such as {files[0]}")
        options: dict[str, Any] = {"corrections": corrections, "plan": plan, "method": method, "jobs": jobs}
        outcomes, report = transfer_regions(source.fields, builder.classes, work=work, earlier=out, **options)
        _write_annotations(work / "Annotations", outcomes, builder.classes, format)
    return report
