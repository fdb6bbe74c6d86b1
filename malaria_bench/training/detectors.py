"""The detector that a recipe names."""

from malaria_bench.core.labels import Classes
from malaria_bench.models.centres import CentreDetector
from malaria_bench.models.detector import Detector
from malaria_bench.training.scale import Scale
from malaria_bench.training.settings import Settings


def create_detector(settings: Settings, classes: Classes, scale: Scale, *, pretrained: bool) -> Detector:
    return CentreDetector(classes, settings.backbone, object_size=scale.working_size, pretrained=pretrained)
