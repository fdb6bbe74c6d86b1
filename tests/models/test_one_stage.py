"""RetinaNet and FCOS against torchvision's own losses, and YOLOv3 against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models import detection

from malaria_bench.core.labels import Classes, Objects
from malaria_bench.models.anchors import lay_out
from malaria_bench.models.class_scores import Grouped
from malaria_bench.models.detector import Blueprint, Found
from malaria_bench.models.fcos import FCOS
from malaria_bench.models.one_stage import UNDECIDED
from malaria_bench.models.pyramid import Pyramid
from malaria_bench.models.retinanet import RetinaNet
from malaria_bench.models.targets import to_targets
from malaria_bench.models.yolov3 import YOLOv3

CLASSES = Classes(("ring", "schizont", "wbc"))
BOXES = Objects(np.array([[11.0, 21, 41, 30], [37, 15, 151, 139]]), np.array([2, 3]), np.zeros(2, bool))


def build(kind, object_size=50, full_size=True, backbone="test_resnet"):
    torch.manual_seed(0)
    return kind(Blueprint(CLASSES, backbone, object_size, pretrained=False, full_size=full_size)).eval()


def anchors_of(detector, side):
    maps = [torch.empty(1, 1, *[math.ceil(side / stride)] * 2) for stride in detector.strides]
    return lay_out(detector.shapes, detector.strides, maps)


def torchvision_target(images):
    (target,) = to_targets(images, [BOXES])
    return [{"boxes": target.boxes, "labels": target.labels - 1}]


@torch.no_grad()
def test_retinanet_has_torchvisions_losses_and_anchors():
    ours, images = build(RetinaNet), torch.rand(1, 3, 192, 192)
    theirs = detection.RetinaNet(ours.pyramid, 3)
    logits, codes, anchors = ours(images)
    outputs = {"cls_logits": logits, "bbox_regression": codes}
    expected = theirs.compute_loss(torchvision_target(images), outputs, [anchors.corners])
    torch.testing.assert_close(list(ours.losses(images, [BOXES]).values()), list(expected.values()))
    for level, published in zip(ours.shapes, theirs.anchor_generator.cell_anchors, strict=True):
        assert np.sort(level, axis=0) == pytest.approx(np.sort(2 * published[:, 2:], axis=0), abs=2.1)


@torch.no_grad()
def test_fcos_has_torchvisions_losses():
    ours, images = build(FCOS), torch.rand(1, 3, 192, 192)
    logits, codes, anchors = ours(images)
    # torchvision measures distances in strides, and takes a cell for its anchor.
    strides, units = anchors.strides[:, None], (anchors.corners[:, 2:3] - anchors.corners[:, :1])
    cells = torch.cat([anchors.centres - strides / 2, anchors.centres + strides / 2], dim=1)
    distances = codes[..., :4] * units / strides
    outputs = {"cls_logits": logits, "bbox_regression": distances, "bbox_ctrness": codes[..., 4:]}
    per_level = anchors.strides.unique(return_counts=True)[1].tolist()
    expected = detection.FCOS(ours.pyramid, 3).compute_loss(torchvision_target(images), outputs, [cells], per_level)
    torch.testing.assert_close(list(ours.losses(images, [BOXES]).values()), list(expected.values()))


@pytest.mark.parametrize("kind", [RetinaNet, FCOS])
def test_a_level_of_one_cell_gets_no_gradient_from_its_padding(kind):
    detector = build(kind).to(memory_format=torch.channels_last)
    with torch.autocast("cpu"):
        terms = detector.losses(torch.rand(4, 3, 64, 64), [BOXES] * 4)
    sum(terms.values()).backward()
    taps = detector.pyramid.fpn.extra_blocks.p7.weight.grad.abs().sum(dim=(0, 1))
    assert taps.nonzero().tolist() == [[1, 1]]


def test_yolov3_has_the_published_number_of_weights():
    classes = Classes(tuple(map(str, range(80))))
    detector = YOLOv3(Blueprint(classes, "darknet53", 40, pretrained=False, full_size=True))
    assert sum(each.numel() for each in detector.parameters()) == 61_949_149


@torch.no_grad()
def test_yolov3_losses_by_hand():
    detector = build(YOLOv3, object_size=20)
    for head in detector.head:
        head[-1].weight.zero_()
        head[-1].bias.zero_()
    # A 20 px square on the middle of a stride-8 cell. That cell's anchors have sides of 12.6, 15.9 and 20, so IoUs of
    # 0.40, 0.63 and 1. The stride-16 cell's first, 25.2 px and 4 px off both ways, has 0.502; all others have less.
    box = Objects(np.array([[10.0, 10, 20, 20]]), np.array([1]), np.zeros(1, bool))
    terms = detector.losses(torch.rand(1, 3, 64, 64), [box])
    log_2 = math.log(2)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "object": 3 * (64 + 16 + 4) * log_2,
            "class": 3 * 3 * log_2,
            "centre": 2 * 3 * 2 * log_2,
            "size": 2 * 2 * 2 * (log_2 / 3) ** 2,
        },
        rel=1e-4,
    )
    # Moved to the cell's edge, the box also overlaps the next cell's 20 px anchor by more than half.
    anchors = anchors_of(detector, 64)
    undecided = detector.match(torch.tensor([[13.0, 10, 33, 30]]), anchors) == UNDECIDED
    assert [18, 10, 38, 30] in anchors.corners[undecided].round().tolist()


@pytest.fixture(
    scope="module", params=[(k, full) for k in (RetinaNet, FCOS, YOLOv3) for full in (False, True)], ids=str
)
def detector(request):
    return build(request.param[0], object_size=14, full_size=request.param[1])


@given(st.tuples(*[st.integers(0, 255)] * 2), st.tuples(*[st.integers(1, 200)] * 2))
def test_any_box_is_learnt_by_anchors_that_lie_near_it(detector, half_pixels, size):
    anchors, centre, half = anchors_of(detector, 128), torch.tensor(half_pixels) / 2, torch.tensor(size) / 2
    learners = anchors.select(detector.match(torch.cat([centre - half, centre + half])[None], anchors) == 0)
    assert len(learners.centres) > 0
    assert ((learners.centres - centre).abs() <= half + learners.strides[:, None]).all()


def test_a_parasite_of_doubtful_stage_counts_once():
    logits = torch.tensor([[0.0, 0, math.log(3), 0, 9], [0, 0, 0, 1, 9]])  # two anchors that favour different stages
    corners = torch.tensor([[0.0, 0, 20, 20], [1, 1, 21, 21]])
    found = Grouped(CLASSES).name_classes(Found(corners, torch.tensor([1, 1]), torch.tensor([0.9, 0.8])), logits)
    assert found.categories.tolist() == [1, 2]
    assert found.scores.tolist() == pytest.approx([0.9 * 0.75**0.3, 0.9 * 0.25 * 0.3])


def test_flat_boxes_are_dropped_and_those_centred_off_the_tile_are_ignored():
    boxes = np.array([[5.0, 5, 0, 9], [-15, 0, 20, 20], [-5, 30, 20, 20]])
    (target,) = to_targets(torch.empty(1, 3, 64, 64), [Objects(boxes, np.array([1, 2, 1]), np.zeros(3, bool))])
    assert target.boxes.tolist() == [[-5, 30, 15, 50]]
    assert target.ignores(torch.tensor([[0.0, 0, 8, 8], [8, 0, 16, 8]]), 2).tolist() == [[False, True], [False, False]]


def test_frozen_norms_keep_their_statistics_in_training():
    pyramid = Pyramid("test_resnet", (8, 16), 8, pretrained=False)
    pyramid.body.freeze_norms()
    before = {name: value.clone() for name, value in pyramid.state_dict().items()}
    pyramid.eval().train()(torch.rand(2, 3, 32, 32))
    torch.testing.assert_close(dict(pyramid.state_dict()), before)
