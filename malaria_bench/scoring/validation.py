"""Turns a submission's rows into detections on one split, or refuses them with the row and the cause."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.core.limits import MAX_COORDINATE
from malaria_bench.formats.submissions.rows import BoxRows, Keys, SampleRows
from malaria_bench.scoring.categories import DROPPED, are_own_numbers, find_categories, unused_renames
from malaria_bench.scoring.conventions import check_conventions
from malaria_bench.scoring.naming import AMBIGUOUS, FieldIndex, as_id, folded, namesakes
from malaria_bench.scoring.overlaps import Placed
from malaria_bench.scoring.truth import Truth


@dataclass(frozen=True)
class Accepted:
    detections: Detections | None
    sample_scores: dict[str, float]
    ignored_rows: int
    ignored_images: int
    warnings: list[str]


def accept_boxes(
    where: object,
    rows: BoxRows,
    truth: Truth,
    renames: Mapping[str, str],
    *,
    ignore_unknown_images: bool = False,
    written_by_us: bool = False,
) -> Accepted:
    """Rows that were `written_by_us` are in our conventions, however much they look like another."""
    index = FieldIndex(truth)
    images, known = max(((keys, index.rows(keys)) for keys in rows.images), key=lambda each: _share_known(each[1]))
    refused = (known == AMBIGUOUS) if ignore_unknown_images else (known < 0)
    if refused.any():
        _refuse_image(where, rows, images, known, int(refused.argmax()), truth)
    if both := namesakes(images.values, known):
        cause = f"{both[0]!r} and {both[1]!r} both fit one image of {truth}"
        raise InputError(where, cause, "Submit one folder's rows: of one run, on one split.")
    fields = known[images.codes]
    unknown = fields < 0
    categories = find_categories(where, rows, ~unknown, truth, renames)
    keep = ~unknown & (categories != DROPPED)
    _check_numbers(rows, keep)

    found, scores = Placed(fields, categories, rows.boxes).where(keep), rows.scores[keep]
    if rows.yolo:
        found = Placed(found.rows, found.categories, _in_pixels(where, found, truth))
    numbered = are_own_numbers(rows, renames)
    warnings = []
    if not written_by_us:
        warnings = check_conventions(where, found, scores, truth, yolo=rows.yolo, numbered_classes=numbered)
    warnings += _off_scale(scores) + unused_renames(rows, renames)
    if not len(found):
        warnings.append(f"There is no detection on any image of {truth}.")
    elif _leaves_out_unannotated(known[known >= 0], truth):
        warnings.append(
            f"No row names any of the {(~truth.annotated).sum():,} unannotated fields. If they were not predicted, "
            "the clinical measures are too good: predict on every field of the split."
        )
    detections = Detections(truth.image_ids[found.rows], found.categories, found.boxes, scores)
    return Accepted(detections, {}, int(unknown.sum()), int((known < 0).sum()), warnings)


def _off_scale(scores: Floats) -> list[str]:
    if len(scores) and (scores.min() < 0 or scores.max() > 1):
        return [f"Scores run from {scores.min():g} to {scores.max():g}: give a threshold on that scale."]
    return []


def _leaves_out_unannotated(named: Ints, truth: Truth) -> bool:
    """They hold the negative samples, and a photo that was never predicted looks like one that was found clean."""
    negative = truth.labels[truth.sample_of] == 0
    return bool((negative & ~truth.annotated).any() and truth.annotated[named].all())


def _share_known(rows: Ints) -> float:
    return np.count_nonzero(rows >= 0) / max(1, len(rows))


def _refuse_image(where: object, rows: BoxRows, images: Keys, known: Ints, code: int, truth: Truth) -> NoReturn:
    key, named = images.values[code], images.codes == code
    where = rows.place(int(named.argmax())) if named.any() else where  # an empty YOLO file has no row
    if known[code] == AMBIGUOUS:
        raise InputError(where, f"{key!r} fits several images in {truth}", "Give the id, or the name with its folder.")
    skip = "pass --ignore-unknown-images to drop such rows."
    if truth.dataset and truth.used:
        for split in truth.dataset.split_names:
            other = Truth.of_split(truth.dataset.split(split))
            if split != truth.used.split and FieldIndex(other).rows(images)[code] >= 0:
                cause = f"image {key!r} is in the {split} split, not {truth.used.split}"
                raise InputError(where, cause, f"Score it with --split {split}, predict on {truth}, or {skip}")
    example = f"id {(truth.image_keys or truth.image_ids.tolist())[0]!r} or {truth.fields[0].file_name!r}"
    cause = f"image {key!r:.200} is not in {truth} ({(known < 0).sum():,} of {len(known):,} images are not)"
    raise InputError(where, cause, f"Expected an image such as {example}. Check --data and --split, or {skip}")


def _check_numbers(rows: BoxRows, wanted: Flags) -> None:
    boxes, scores = rows.boxes, rows.scores
    if not len(boxes) or (
        boxes.min() > -MAX_COORDINATE
        and boxes.max() < MAX_COORDINATE
        and min(boxes[:, 2].min(), boxes[:, 3].min()) >= 0
        and np.isfinite(scores).all()
    ):
        return
    faults = {
        "has a coordinate that is missing, NaN or infinite": ~(abs(boxes) < MAX_COORDINATE).all(axis=1),
        "has a negative width or height": (boxes[:, 2:] < 0).any(axis=1),
        "has a score that is missing, NaN or infinite": ~np.isfinite(scores),
    }
    for fault, faulty in faults.items():
        if (faulty := faulty & wanted).any():
            row = int(faulty.argmax())
            box = ", ".join(f"{value:g}" for value in boxes[row])
            cause = f"{fault}: x, y, width, height = {box}, score = {scores[row]}"
            raise InputError(rows.place(row), cause, f"Correct or remove such rows ({faulty.sum():,} in all).")


def _in_pixels(where: object, found: Placed, truth: Truth) -> Floats:
    sizes = truth.sizes[found.rows]
    if not sizes.all():
        fix = "Add each image's `width` and `height`, or submit pixels in another format."
        raise InputError(truth, "lacks the photo sizes that YOLO boxes need", fix)
    if len(found) and np.median(found.boxes[:, 2:]) > 2:
        raise InputError(where, "has boxes in pixels", "YOLO boxes are shares of the photo: divide by its size.")
    return found.boxes * np.tile(sizes, 2)


def accept_sample_scores(where: object, rows: SampleRows, truth: Truth, ignore_unknown: bool) -> Accepted:
    """Every sample with a known diagnosis must have exactly one score."""
    if np.isnan(truth.labels).all():
        fix = "Give the samples' labels in samples.csv, or submit boxes."
        raise InputError(where, f"has one score per sample, but {truth} has no diagnoses", fix)
    spellings = {folded(as_id(name)): name for name in truth.samples} | {name: name for name in truth.samples}
    scores: dict[str, float] = {}
    ignored = 0
    for row, (code, score) in enumerate(zip(rows.samples.codes.tolist(), rows.scores.tolist(), strict=True)):
        key = str(rows.samples.values[code])
        sample = spellings.get(key, spellings.get(folded(as_id(key))))
        if sample is None and ignore_unknown:
            ignored += 1
        elif sample is None:
            fix = f"Expected a sample such as {truth.samples[0]!r}. Check --split, or pass --ignore-unknown-images."
            raise InputError(rows.place(row), f"sample {key[:200]!r} is not in {truth}", fix)
        elif sample in scores:
            raise InputError(rows.place(row), f"sample {key!r} has a second score", "Give one score per sample.")
        elif not np.isfinite(score):
            raise InputError(rows.place(row), "the score is missing, NaN or infinite", "Give every sample a number.")
        else:
            scores[sample] = score
    missing = [
        truth.samples[place] for place in np.flatnonzero(truth.labels >= 0) if truth.samples[place] not in scores
    ]
    if missing:
        cause = f"has no score for {len(missing):,} of the samples in {truth}, such as {missing[0]!r}"
        raise InputError(where, cause, "Give every sample a score.")
    return Accepted(None, scores, ignored, 0, _off_scale(np.array(list(scores.values()))))
