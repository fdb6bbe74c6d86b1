"""The settings that every method has. A recipe gives their values."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Positive = Annotated[float, Meta(gt=0, lt=1e9)]
Count = Annotated[int, Meta(gt=0)]
Side = Annotated[float, Meta(ge=4, le=512)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The network
    detector: Literal["fast"]
    backbone: str
    pretrained: bool

    # A typical parasite's side as the network sees it
    shrink_towards: Side
    min_working_size: Side
    max_working_size: Side

    # Tiles
    tile: Annotated[int, Meta(ge=32, le=2048, multiple_of=32)]
    batch: Annotated[int, Meta(ge=2, le=4096)]
    object_share: Share
    stain_share: Share
    zoom_jitter: Share
    colour_jitter: Annotated[float, Meta(ge=0, le=5)]
    photo_memory_mb: Count

    # The schedule ends after `steps` or `max_time` seconds, whichever comes first.
    steps: Count | None = None
    max_time: Positive | None = None
    learning_rate: Positive
    weight_decay: Share
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    device: str = "auto"
    checkpoint_seconds: Positive = 15

    # Prediction
    min_score: Annotated[float, Meta(gt=0, lt=1)]
    nms_iou: Share

    def __post_init__(self) -> None:
        if self.steps is None and self.max_time is None:
            raise ValueError("give `steps` or `max_time`")
        if self.min_working_size > self.max_working_size:
            raise ValueError("`min_working_size` is above `max_working_size`")
        if self.object_share + self.stain_share > 1:
            raise ValueError("`object_share` and `stain_share` add up to more than 1")
