"""MILCA's own settings, by stage."""

from typing import Annotated, Literal

from msgspec import Meta

from malaria_bench.models.bag_classifiers import Pooling
from malaria_bench.training.settings import Count, Positive, Settings, Share, Weight


class MilcaSettings(Settings, frozen=True, kw_only=True):
    # 1. The bag classifier
    bag_pooling: Pooling
    bag_backbone: str
    bag_tile: Annotated[int, Meta(ge=32, le=1024, multiple_of=32)] = 224
    bag_size: Count = 50
    bag_top_k: Count = 4
    bag_batch: Count
    bag_epochs: Count
    bag_optimiser: Literal["adamw", "adam", "sgd"]
    bag_learning_rate: Positive
    bag_weight_decay: Weight

    # 2. ICAM. One round is plain CAM.
    icam_start_score: Share
    icam_stop_score: Share
    icam_rounds: Count
    icam_decay: Annotated[float, Meta(ge=1, le=100)]

    # 3 and 4. Boxes and hard negatives
    box_size: Annotated[float, Meta(ge=4, le=2048)] | None = None
    erosion: Count
    peak_distance: Count
    min_activation: Weight
    doubt_activation: Weight | None = None
    snap_boxes: bool
    hard_negatives: bool

    # 6. The bootstrapped detector
    bootstrap_rounds: Annotated[int, Meta(ge=0, le=20)]
    pseudo_score: Share | None = None  # or calibrated on the diagnoses
    warm_start: bool

    # 7. Fine-tuning
    fine_tune: Literal["heads", "all"]
    fine_tune_epochs: Count = 10
    fine_tune_rate: Positive
    rehearse: bool

    diagnose_by: Literal["classifier", "detector"]

    def stated_size(self, nominal: float | None) -> float | None:
        return self.box_size or nominal
