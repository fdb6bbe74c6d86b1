"""Stages 2 to 4: boxes from ICAM on positive samples, and hard negatives from plain CAM on negative ones."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import cast

import cv2
import msgspec
import numpy as np

from malaria_bench.core.boxes import Flags, Floats, clip, stretched
from malaria_bench.core.files import write_bytes
from malaria_bench.core.labels import Objects, joined_objects
from malaria_bench.core.progress import note
from malaria_bench.core.ranks import here
from malaria_bench.formats.overlay import category_colours, draw_boxes
from malaria_bench.formats.photos import Pixels, encode
from malaria_bench.methods.milca.bags import in_turn
from malaria_bench.methods.milca.icam import icam
from malaria_bench.methods.milca.peaks import otsu_peaks, peaks, snapped, squares
from malaria_bench.methods.milca.settings import MilcaSettings
from malaria_bench.training.diagnosis import Activation, Diagnoser
from malaria_bench.training.examples import Example, of_one_class
from malaria_bench.training.job import Job
from malaria_bench.training.processes import shared_out
from malaria_bench.training.stages import map_in_time
from malaria_bench.training.working_photo import working_pixels

PICTURES = 24  # of each kind
BEST_FEW = 16


def label_by_cam(job: Job, settings: MilcaSettings, diagnoser: Diagnoser, until: float) -> list[Example]:
    labeller = _Labeller(job, settings, diagnoser, PICTURES if here().leads else 0)
    diagnosed = [sample for sample in job.samples if sample.label is not None]
    queue = [(photo, bool(diagnosed[index].label)) for index, photo in in_turn(diagnosed)]
    outcomes = map_in_time(job, until, lambda each: labeller.label(*each), queue, "Finding boxes")
    labelled, passed_over = [], []
    for (photo, _), outcome in zip(queue, outcomes, strict=False):
        if isinstance(outcome, Objects):
            labelled.append(replace(photo, objects=outcome))
        else:
            passed_over.append((outcome, photo))
    if passed_over and len(passed_over) == sum(positive for _, positive in queue[: len(outcomes)]):
        note("No photo scored above icam_start_score, so the best few are used. More time may help the classifier.")
        best = [photo for _, photo in sorted(passed_over, key=lambda each: -each[0])[:BEST_FEW]]
        lenient = replace(labeller, settings=msgspec.structs.replace(settings, icam_start_score=0, min_activation=0))
        found = shared_out(best, lambda own: [cast(Objects, lenient.label(photo, positive=True)) for photo in own])
        labelled += [replace(photo, objects=objects) for photo, objects in zip(best, found, strict=True)]
    return labelled


@dataclass
class _Labeller:
    job: Job
    settings: MilcaSettings
    diagnoser: Diagnoser
    pictures: int
    drawn: Counter[str] = field(default_factory=Counter)

    def label(self, photo: Example, positive: bool) -> Objects | float:
        """Its boxes, or only its score for a photo of a positive sample that shows too little."""
        pixels = working_pixels(photo, self.job.scale, self.settings)
        objects = (self._parasites if positive else self._artefacts)(photo, pixels)
        if not isinstance(objects, Objects):
            return objects
        size = photo.width, photo.height
        return replace(objects, boxes=clip(stretched(objects.boxes, pixels.shape[1::-1], size), *size).round(1))

    def _parasites(self, photo: Example, pixels: Pixels) -> Objects | float:
        settings, parasite = self.settings, self.job.classes.parasites[0]
        score, first = self.diagnoser.look(pixels)
        if score < settings.icam_start_score:
            return score
        rounds, stop, decay = settings.icam_rounds, settings.icam_stop_score, settings.icam_decay
        total = icam(pixels, first, self.diagnoser.look, rounds=rounds, stop_score=stop, decay=decay)
        sure = self._boxes(total, pixels)
        objects = of_one_class(sure, parasite)
        if settings.doubt_activation is not None:
            faint = peaks(total, distance=settings.peak_distance, floor=settings.doubt_activation)
            ignored = squares(faint[~_inside_any(faint, sure)], self.job.scale.working_size)
            objects = joined_objects(objects, of_one_class(ignored, parasite, crowd=True))
        self._draw("cam", photo, pixels, first, Objects())
        self._draw("icam", photo, pixels, total, objects)
        return objects

    def _artefacts(self, photo: Example, pixels: Pixels) -> Objects:
        if not self.settings.hard_negatives:
            return Objects()
        _, activation = self.diagnoser.look(pixels)
        objects = of_one_class(self._boxes(activation, pixels), len(self.job.classes.names) + 1)
        if len(objects):
            self._draw("hard-negatives", photo, pixels, activation, objects)
        return objects

    def _boxes(self, activation: Activation, pixels: Pixels) -> Floats:
        settings, side = self.settings, self.job.scale.working_size
        floor = settings.min_activation
        points = otsu_peaks(activation, erosion=settings.erosion, distance=settings.peak_distance, floor=floor)
        return snapped(points, side, pixels) if settings.snap_boxes else squares(points, side)

    def _draw(self, kind: str, photo: Example, pixels: Pixels, activation: Activation, objects: Objects) -> None:
        self.drawn[kind] += 1
        if self.drawn[kind] <= self.pictures:
            heat = cv2.applyColorMap(
                (255 * activation / (activation.max() or 1)).astype(np.uint8), cv2.COLORMAP_INFERNO
            )
            tinted = np.asarray(cv2.addWeighted(pixels, 0.55, heat[..., ::-1].copy(), 0.45, 0), np.uint8)
            sure = objects[~objects.crowd]
            boxed = (draw_boxes(each, sure.boxes, category_colours(sure.categories)) for each in (pixels, tinted))
            name = f"{self.drawn[kind]:02}-image-{photo.image_id}.jpg"
            write_bytes(self.job.run.folder / kind / name, encode(np.hstack(list(boxed)), ".jpg"))


def _inside_any(points: Floats, boxes: Floats) -> Flags:
    offsets = points[:, None] - boxes[:, :2]
    inside = np.asarray(((offsets >= 0) & (offsets <= boxes[:, 2:])).all(axis=2))
    return np.asarray(inside.any(axis=1))
