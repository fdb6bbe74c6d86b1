"""The names that a plug-in builds on. See docs/extending.md."""

from malaria_bench.core.labels import Objects
from malaria_bench.models.backbones import Backbone
from malaria_bench.models.detector import Blueprint, Detector, Found
from malaria_bench.models.pyramid import Pyramid
from malaria_bench.models.targets import to_targets
from malaria_bench.training.examples import Example, Sample
from malaria_bench.training.job import Job
from malaria_bench.training.loop import fit
from malaria_bench.training.processes import on_leader
from malaria_bench.training.pseudo_labels import find_in
from malaria_bench.training.settings import Settings
from malaria_bench.training.supervised import fit_boxes, new_detector
from malaria_bench.training.tiles import Tiles

__all__ = [
    "Backbone",
    "Blueprint",
    "Detector",
    "Example",
    "Found",
    "Job",
    "Objects",
    "Pyramid",
    "Sample",
    "Settings",
    "Tiles",
    "find_in",
    "fit",
    "fit_boxes",
    "new_detector",
    "on_leader",
    "to_targets",
]
