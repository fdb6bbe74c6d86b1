"""The detector that a recipe names."""

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.labels import Classes
from malaria_bench.models.centres import CentreDetector
from malaria_bench.models.detector import Blueprint, Detector
from malaria_bench.models.faster_rcnn import FasterRCNN
from malaria_bench.models.fcos import FCOS
from malaria_bench.models.retinanet import RetinaNet
from malaria_bench.models.yolov3 import YOLOv3
from malaria_bench.training.plugins import HOW_TO_PLUG_IN, plugins_with
from malaria_bench.training.scale import Scale
from malaria_bench.training.settings import Settings

DETECTORS: dict[str, type[Detector]] = {
    "fast": CentreDetector,
    "faster-rcnn": FasterRCNN,
    "fcos": FCOS,
    "retinanet": RetinaNet,
    "yolov3": YOLOv3,
}


def detector_class(name: str) -> type[Detector]:
    own = plugins_with("DETECTOR_CLASS", list(DETECTORS))
    known = DETECTORS | {each: module.DETECTOR_CLASS for each, module in own.items()}
    if name not in known:
        raise InputError(f"detector {name!r}", "is not known", f"{suggest(name, known)} {HOW_TO_PLUG_IN}")
    return known[name]


def create_detector(settings: Settings, classes: Classes, scale: Scale, *, pretrained: bool) -> Detector:
    full_size = settings.detector_size == "full"
    options = settings.domain_context, settings.rate_boxes
    blueprint = Blueprint(classes, settings.backbone, scale.working_size, pretrained, full_size, *options)
    return detector_class(settings.detector)(blueprint)
