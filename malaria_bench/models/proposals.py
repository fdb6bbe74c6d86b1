"""Faster R-CNN's first stage, the region proposal network."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, BoxCoder, Matcher
from torchvision.models.detection.rpn import RPNHead, concat_box_prediction_layers
from torchvision.ops import batched_nms, box_iou

from malaria_bench.core.labels import Classes
from malaria_bench.models.anchors import Shapes, lay_out, sizes_of
from malaria_bench.models.class_scores import Grouped
from malaria_bench.models.targets import Target

CODER = BoxCoder(weights=(1.0, 1.0, 1.0, 1.0))
SAMPLER = BalancedPositiveNegativeSampler(batch_size_per_image=256, positive_fraction=0.5)
NEGATIVE_IOU = 0.3
MERGE_IOU = 0.7
CANDIDATES_PER_PROPOSAL = 5
MIN_SIDE = 1.0


class Scan(NamedTuple):
    objectness: Tensor  # (N, A) logits
    codes: Tensor  # (N, A, 4)
    anchors: Tensor  # (A, 4) corners
    strides: Tensor  # (A,)


class Proposals(NamedTuple):
    """One image's, best first."""

    corners: Tensor
    chances: Tensor


def box_error(found: Tensor, wanted: Tensor) -> Tensor:
    return functional.smooth_l1_loss(found, wanted, beta=1 / 9, reduction="sum")


class Proposer(nn.Module):
    """White cells get anchors of their own, so that where they are ignored the parasites' anchors still learn."""

    def __init__(
        self, classes: Classes, width: int, shapes: Shapes, strides: Sequence[int], positive_iou: float
    ) -> None:
        super().__init__()
        self.groups, self.strides, self.per_group = Grouped(classes), strides, len(shapes[0])
        self.shapes = [level * len(self.groups.members) for level in shapes]
        self.head = RPNHead(width, len(self.shapes[0]))
        self.matcher = Matcher(positive_iou, NEGATIVE_IOU, allow_low_quality_matches=True)

    def forward(self, maps: list[Tensor]) -> Scan:
        objectness, codes = concat_box_prediction_layers(*self.head(maps))
        anchors, images = lay_out(self.shapes, self.strides, maps), len(maps[0])
        return Scan(
            objectness.float().view(images, -1), codes.float().view(images, -1, 4), anchors.corners, anchors.strides
        )

    def losses(self, scan: Scan, targets: Sequence[Target]) -> dict[str, Tensor]:
        members = self.groups.members
        group = torch.arange(len(scan.anchors), device=members.device) // self.per_group % len(members)
        seeks = members[group]
        labels, boxes = zip(*(self._assign(scan.anchors, seeks, target) for target in targets), strict=True)
        positive, negative = (torch.stack(masks).bool() for masks in SAMPLER(labels))
        sampled = positive | negative
        misses = functional.binary_cross_entropy_with_logits(
            scan.objectness[sampled], positive[sampled].float(), reduction="sum"
        )
        wanted = CODER.encode_single(torch.stack(boxes)[positive], scan.anchors[positive.nonzero()[:, 1]])
        count = sampled.sum().clamp(min=1)
        return {"objectness": misses / count, "proposal": box_error(scan.codes[positive], wanted) / count}

    def _assign(self, anchors: Tensor, seeks: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        """Per anchor: 1 for an object, 0 for none, -1 for no loss; and its box. `seeks` is (A, classes)."""
        labels, boxes = anchors.new_zeros(len(anchors)), anchors
        if len(target.ignored_boxes):
            labels[(target.ignores(anchors, seeks.shape[1]) & seeks).any(dim=1)] = -1
        if len(target.boxes):
            matches = self.matcher(box_iou(target.boxes, anchors) * seeks.T[target.labels - 1])
            labels[matches == Matcher.BETWEEN_THRESHOLDS] = -1
            labels[matches >= 0] = 1
            boxes = target.boxes[matches.clamp(min=0)]
        return labels, boxes

    @torch.no_grad()
    def propose(self, scan: Scan, count: int, min_chance: float = 0.0) -> list[Proposals]:
        """Up to `count` per image. Like the true boxes, they are not cut at the image's edge."""
        logits, rows = scan.objectness.topk(min(CANDIDATES_PER_PROPOSAL * count, len(scan.anchors)))
        codes = scan.codes.take_along_dim(rows[..., None], dim=1)
        every = CODER.decode_single(codes.flatten(0, 1), scan.anchors[rows.flatten()]).view_as(codes)
        usable = (logits.sigmoid() >= min_chance) & (sizes_of(every) >= MIN_SIDE).all(dim=2)
        proposals = []
        for corners, scores, levels, keep in zip(every, logits, scan.strides[rows], usable, strict=True):
            corners, scores = corners[keep], scores[keep]
            kept = batched_nms(corners, scores, levels[keep], MERGE_IOU)[:count]
            proposals.append(Proposals(corners[kept], scores[kept].sigmoid()))
        return proposals
