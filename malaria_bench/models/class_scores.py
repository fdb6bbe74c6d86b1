"""Three ways for an anchor's logits to say what it holds."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms, sigmoid_focal_loss

from malaria_bench.core.labels import Classes
from malaria_bench.models.detector import Found

FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2
INITIAL_CHANCE = 0.01
SAME_OBJECT_IOU = 0.4
# A parasite of doubtful stage must still count, and only once: its likeliest stage keeps most of the score, and the
# others rank low.
DOUBT = 0.3


def share_among_classes(chances: Tensor) -> Tensor:
    """(N, classes) probabilities -> the share of its object's score that each class gets."""
    likeliest = functional.one_hot(chances.argmax(dim=1), chances.shape[1]).bool()
    return torch.where(likeliest, chances**DOUBT, chances * DOUBT)


def log_odds(chance: float) -> float:
    return math.log(chance / (1 - chance))


class ClassScores(nn.Module, ABC):
    """Takes `width` logits per anchor, in rows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    @abstractmethod
    def losses(self, logits: Tensor, wanted: Tensor, ignored: Tensor) -> dict[str, Tensor]:
        """Sums over anchors. `wanted` and `ignored` are (anchors, classes) flags."""

    @abstractmethod
    def chances(self, logits: Tensor) -> Tensor:
        """(anchors, kinds): how likely each anchor is to hold each kind of object."""

    def name_classes(self, found: Found, logits: Tensor) -> Found:
        """Turn kinds, counted from 1, into classes. `logits` has a row for each detection."""
        return found


class PerClass(ClassScores):
    """A sigmoid for each class under the focal loss, as in RetinaNet and FCOS."""

    def __init__(self, classes: Classes) -> None:
        super().__init__(len(classes.scored))

    def losses(self, logits: Tensor, wanted: Tensor, ignored: Tensor) -> dict[str, Tensor]:
        return {"class": (sigmoid_focal_loss(logits, wanted.float(), FOCAL_ALPHA, FOCAL_GAMMA) * ~ignored).sum()}

    def chances(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()


class Objectness(ClassScores):
    """One sigmoid for any object, times one for each class, as in YOLOv3."""

    def __init__(self, classes: Classes) -> None:
        super().__init__(1 + len(classes.scored))

    def losses(self, logits: Tensor, wanted: Tensor, ignored: Tensor) -> dict[str, Tensor]:
        entropy = functional.binary_cross_entropy_with_logits
        held, doubtful = wanted.any(dim=1), ignored.any(dim=1)
        # Where only some classes are ignored an object may be there, but the other classes are still wrong.
        wrong = -torch.log1p(-self.chances(logits[doubtful]).clamp(max=1 - 1e-6)) * ~ignored[doubtful]
        return {
            "object": entropy(logits[~doubtful, 0], held[~doubtful].float(), reduction="sum") + wrong.sum(),
            "class": entropy(logits[held, 1:], wanted[held].float(), reduction="sum"),
        }

    def chances(self, logits: Tensor) -> Tensor:
        return logits[:, :1].sigmoid() * logits[:, 1:].sigmoid()


class Grouped(ClassScores):
    """One sigmoid for all parasites and one for white cells, then a softmax over the group's classes.

    A rare stage is thus found as readily as a common one, even in a run of minutes.
    """

    members: Tensor  # (groups, classes)

    def __init__(self, classes: Classes) -> None:
        group_of_class = torch.tensor(classes.groups)
        members = group_of_class.unique()[:, None] == group_of_class
        super().__init__(sum(members.shape))
        self.register_buffer("members", members, persistent=False)

    def losses(self, logits: Tensor, wanted: Tensor, ignored: Tensor) -> dict[str, Tensor]:
        present, unsure = ((flags[:, None] & self.members).any(dim=2) for flags in (wanted, ignored))
        misses = sigmoid_focal_loss(logits[:, : len(self.members)], present.float(), alpha=-1, gamma=FOCAL_GAMMA)
        anchors, groups = present.nonzero(as_tuple=True)
        rivals = self._rivals(logits[anchors], groups)
        return {
            "object": (misses * (present | ~unsure)).sum(),
            "class": functional.cross_entropy(rivals, wanted[anchors].float().argmax(dim=1), reduction="sum"),
        }

    def chances(self, logits: Tensor) -> Tensor:
        return logits[:, : len(self.members)].sigmoid()

    def name_classes(self, found: Found, logits: Tensor) -> Found:
        # Merge first: two anchors on one parasite may favour different stages, and it would count twice.
        kept = batched_nms(found.corners, found.scores, found.categories, SAME_OBJECT_IOU)
        groups = found.categories[kept] - 1
        scores = found.scores[kept, None] * share_among_classes(self._rivals(logits[kept], groups).softmax(dim=1))
        rows, classes = self.members[groups].nonzero(as_tuple=True)
        return Found(found.corners[kept[rows]], classes + 1, scores[rows, classes])

    def _rivals(self, logits: Tensor, groups: Tensor) -> Tensor:
        return logits[:, len(self.members) :].masked_fill(~self.members[groups], -math.inf)
