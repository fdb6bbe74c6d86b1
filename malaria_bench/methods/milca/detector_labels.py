"""Stage 6's labels: a detector's own boxes on the training photos."""

from dataclasses import replace

import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.core.labels import Objects
from malaria_bench.methods.milca.bags import in_turn
from malaria_bench.methods.milca.settings import MilcaSettings
from malaria_bench.models.detector import Detector
from malaria_bench.training.examples import Example, of_one_class
from malaria_bench.training.finder import Boxes
from malaria_bench.training.job import Job
from malaria_bench.training.pseudo_labels import find_in, label_with

# A box is a label where at least the first share of those like it are real, and gives no loss down to the second.
SURE, DOUBTFUL = 0.6, 0.15


def label_by_detector(job: Job, settings: MilcaSettings, detector: Detector, until: float) -> list[Example]:
    order = in_turn(job.samples)
    photos = [photo for _, photo in order]
    if settings.pseudo_score is not None:
        return label_with(job, detector, photos, settings.pseudo_score, until=until)

    parasite, artefact = job.classes.parasites[0], len(job.classes.names) + 1
    found = [each[each.categories == parasite] for each in find_in(job, detector, photos, until=until)]
    diagnoses = [job.samples[index].label for index, _ in order]
    positive, negative = (
        [each.scores for each, diagnosis in zip(found, diagnoses, strict=False) if diagnosis == wanted]
        for wanted in (1, 0)
    )
    sure, doubtful = (lowest_score(positive, negative, precision) for precision in (SURE, DOUBTFUL))
    job.log(stage="labels", sure=sure, doubtful=doubtful)

    def objects(boxes: Boxes, diagnosis: int | None) -> Objects:
        kept = boxes[boxes.scores >= doubtful]
        if diagnosis != 0:
            return Objects(kept.boxes, kept.categories, kept.scores < sure)
        return of_one_class(kept.boxes, artefact) if settings.hard_negatives else Objects()

    return [
        replace(photo, objects=objects(each, label))
        for photo, each, label in zip(photos, found, diagnoses, strict=False)
    ]


def lowest_score(positive: list[Floats], negative: list[Floats], precision: float) -> float:
    """The score down to which that share of the detections are real, from each photo's scores by its diagnosis.

    All that is found in negative samples is false, and positive samples hold as much of that per photo.
    """
    found, false = (np.sort(np.concatenate([np.empty(0), *scores])) for scores in (positive, negative))
    if not len(found):
        return 1.0
    above, false_above = (len(scores) - np.searchsorted(scores, found) for scores in (found, false))
    expected_false = false_above * len(positive) / max(len(negative), 1)
    return float(found[np.argmax(above * (1 - precision) - expected_false)])
