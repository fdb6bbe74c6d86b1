"""A detector trained on the budget's boxes alone."""

from malaria_bench.models.detector import Detector
from malaria_bench.training.job import Job
from malaria_bench.training.settings import Settings
from malaria_bench.training.supervised import fit_boxes, new_detector

SETTINGS = Settings
SUPERVISION = ("boxes",)


def train(job: Job) -> Detector:
    return fit_boxes(job, "detector", new_detector(job), job.labelled)
