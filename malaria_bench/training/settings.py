"""The settings that every method has. A recipe gives their values."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

Positive = Annotated[float, Meta(gt=0, lt=1e9)]
Count = Annotated[int, Meta(gt=0)]
Side = Annotated[float, Meta(ge=4, le=512)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, lt=1e9)]
Pixels = Annotated[int, Meta(ge=32, le=4096)]

# Settings that change where or how safely a run trains, and not what it learns.
_OF_THE_MACHINE = ("device", "checkpoint_seconds")
OF_THE_EFFORT = ("steps", "max_time", "precision")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The network
    detector: str
    detector_size: Literal["small", "full"] = "small"
    backbone: str
    pretrained: bool
    domain_context: bool = False
    rate_boxes: bool = False

    # A typical parasite's side as the network sees it
    shrink_towards: Side
    min_working_size: Side
    max_working_size: Side
    whole_view: tuple[Pixels, Pixels] | None = None  # long and short side; replaces that scale, and tiles
    target_object_size: Annotated[float, Meta(ge=4, le=4096)] | None = None  # in the pixels of --target's photos
    balance_colour: bool = True

    # Tiles
    tile: Annotated[int, Meta(ge=32, le=2048, multiple_of=32)]
    batch: Annotated[int, Meta(ge=1, le=4096)]
    object_share: Share
    stain_share: Share
    zoom_jitter: Share
    colour_jitter: Annotated[float, Meta(ge=0, le=5)]
    photo_memory_mb: Count

    # The schedule ends after `steps` or `max_time` seconds, whichever comes first. Without them, `epochs` count.
    steps: Count | None = None
    max_time: Positive | None = None
    epochs: Count | None = None
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: Positive
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Share
    schedule: Literal["cosine", "drops", "constant", "linear-tail"] = "cosine"
    drop_after_epochs: tuple[Count, ...] = ()
    warm_up: Share = 0.04
    gradient_clip: Weight = 5.0
    average_weights: bool = True
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str = "auto"
    checkpoint_seconds: Positive = 15

    # Prediction
    min_score: Annotated[float, Meta(gt=0, lt=1)]
    nms_iou: Share
    second_look_mp: Weight = 0  # photos of up to so many megapixels, at the working scale, get one

    def __post_init__(self) -> None:
        if self.steps is None and self.max_time is None and self.epochs is None:
            raise ValueError("give `steps`, `max_time` or `epochs`")
        if self.schedule == "drops" and not (self.drop_after_epochs and self.epochs):
            raise ValueError("the schedule `drops` needs `epochs` and `drop_after_epochs`")
        if self.domain_context and self.detector != "faster-rcnn":
            raise ValueError("only faster-rcnn takes `domain_context`")
        if self.min_working_size > self.max_working_size:
            raise ValueError("`min_working_size` is above `max_working_size`")
        if self.object_share + self.stain_share > 1:
            raise ValueError("`object_share` and `stain_share` add up to more than 1")

    def stated_size(self, nominal: float | None) -> float | None:
        """A parasite's side in a dataset's photos, where that is known without boxes."""
        return nominal

    def recorded(self) -> dict[str, Any]:
        """What a run's record holds. Defaults are left out, so that a new setting does not set old runs apart."""
        kept = {
            each.name: getattr(self, each.name)
            for each in msgspec.structs.fields(self)
            if each.name in OF_THE_EFFORT
            or (getattr(self, each.name) != each.default and each.name not in _OF_THE_MACHINE)
        }
        return msgspec.json.decode(msgspec.json.encode(kept))
