import math

import numpy as np
import pytest
import torch
from torchvision.models.detection.roi_heads import fastrcnn_loss
from torchvision.models.detection.rpn import RegionProposalNetwork

from malaria_bench.core.labels import Classes, Objects
from malaria_bench.models.anchors import sizes_of
from malaria_bench.models.detector import Blueprint
from malaria_bench.models.faster_rcnn import CODER, FasterRCNN
from malaria_bench.models.proposals import Proposals, Proposer, Scan
from malaria_bench.models.targets import to_targets

STAGES = Classes(("ring", "schizont"))
IMAGE = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def build(classes=STAGES, size=16, **options):
    torch.manual_seed(0)
    return FasterRCNN(Blueprint(classes, "test_resnet", size, pretrained=False, **options)).eval()


def answering(detector, *chances):
    """Every region gets those chances, the background's first, and keeps its place."""
    with torch.no_grad():
        detector.placer.weight.zero_()
        detector.classifier.weight.zero_()
        detector.classifier.bias.copy_(torch.tensor(chances).log())
    return detector


def proposing(detector, *corners):
    proposals = Proposals(torch.tensor(corners, dtype=torch.float32), torch.ones(len(corners)))
    detector.proposer.propose = lambda *_: [proposals]
    return detector


def one(box, category=1, crowd=False):
    return Objects(np.array([box], float), np.array([category]), np.array([crowd]))


@pytest.mark.parametrize("seed", range(5))
def test_the_first_stage_has_torchvisions_losses(seed):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    proposer = Proposer(STAGES, 4, [[(8, 8), (14, 10)]], [4], 0.7)
    scan = proposer([torch.randn(3, 4, 16, 16) * 100])
    boxes = [np.hstack([rng.uniform(0, 48, (count, 2)), rng.uniform(6, 16, (count, 2))]) for count in (0, 1, 9)]
    objects = [Objects(each, np.ones(len(each), np.int64), np.zeros(len(each), bool)) for each in boxes]
    targets = to_targets(torch.zeros(3, 3, 64, 64), objects)

    theirs = RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, {}, {}, 0.7)
    anchors = [scan.anchors] * 3
    labels, matched = theirs.assign_targets_to_anchors(anchors, [target._asdict() for target in targets])
    torch.manual_seed(0)
    wanted = theirs.compute_loss(
        scan.objectness, scan.codes.flatten(0, 1), labels, theirs.box_coder.encode(matched, anchors)
    )
    torch.manual_seed(0)
    torch.testing.assert_close(tuple(proposer.losses(scan, targets).values()), wanted)


def test_the_second_stage_has_torchvisions_losses():
    near, far, truth = [5.0, 3, 21, 22], [18.0, 18, 32, 32], [4.0, 4, 20, 20]
    detector = proposing(build(full_size=True), near, far)
    ours = detector.losses(IMAGE, [one([4, 4, 16, 16], category=2)])

    boxes = torch.tensor([near, far, truth])
    regions = detector.examine(detector.look(IMAGE), [boxes])
    codes = torch.cat([torch.zeros(3, 1, 4), regions.codes], dim=1).flatten(1)
    moves = CODER.encode([torch.tensor([truth] * 3)], [boxes])
    wanted = fastrcnn_loss(regions.logits, codes, [torch.tensor([2, 0, 2])], moves)
    torch.testing.assert_close((ours["class"], ours["box"]), wanted)


def test_in_a_crowd_a_region_may_be_background_or_of_the_crowds_class():
    detector = proposing(answering(build(), 0.5, 0.3, 0.2), [0, 0, 10, 10], [20, 20, 30, 30])
    losses = detector.losses(IMAGE, [one([0, 0, 16, 16], category=1, crowd=True)])
    assert losses["class"].item() == pytest.approx(-(math.log(0.8) + math.log(0.5)) / 2)


def test_unboxed_white_cells_leave_the_parasites_anchors_learning():
    proposer = Proposer(Classes(("ring", "wbc")), 4, [[(8, 8)]], [8], 0.7)
    scan = proposer([torch.zeros(1, 4, 4, 4)])
    targets = to_targets(IMAGE, [one([0, 0, 32, 32], category=2, crowd=True)])
    (gradient,) = torch.autograd.grad(proposer.losses(scan, targets)["objectness"], scan.objectness)
    assert gradient.view(16, 2).tolist() == [[0.5 / 16, 0]] * 16


def test_proposals_are_merged_ranked_and_not_cut():
    anchors = torch.tensor([[0.0, 0, 10, 10], [1, 0, 11, 10], [-4, 20, 6, 30], [20, 20, 30, 30]])
    scan = Scan(torch.tensor([[0.2, 0.6, 0.9, 0.05]]).logit(), torch.zeros(1, 4, 4), anchors, torch.full((4,), 8.0))
    (proposals,) = build().proposer.propose(scan, 4, min_chance=0.1)
    assert proposals.corners.tolist() == [[-4, 20, 6, 30], [1, 0, 11, 10]]
    assert proposals.chances.tolist() == pytest.approx([0.9, 0.6])


def test_two_regions_on_a_parasite_count_once_under_its_likeliest_stage():
    detector = proposing(answering(build(), 0.2, 0.2, 0.6), [0, 0, 10, 10], [2, 0, 12, 10])
    (found,) = detector.detect(IMAGE, 0.02)
    assert found.categories.tolist() == [1, 2]
    assert found.scores.tolist() == pytest.approx([0.8 * 0.25 * 0.3, 0.8 * 0.75**0.3])


@pytest.mark.parametrize("context", [False, True])
def test_an_image_with_no_proposal_has_no_detection(context):
    detector = build(domain_context=context)
    torch.nn.init.constant_(detector.proposer.head.cls_logits.bias, -20)
    assert [len(found.scores) for found in detector.detect(IMAGE.repeat(2, 1, 1, 1), 0.02)] == [0, 0]


@pytest.mark.parametrize(("size", "smallest"), [(14, 14 / math.sqrt(2)), (42, 42 / math.sqrt(2)), (120, 32)])
def test_full_size_anchors_are_the_published_ones_shrunk_to_fit(size, smallest):
    scan = build(size=size, full_size=True).look(IMAGE).scan
    widths, heights = sizes_of(scan.anchors).T
    torch.testing.assert_close((widths * heights).sqrt(), smallest * scan.strides / 4)
    assert (heights / widths).round(decimals=3).unique().tolist() == [0.5, 1, 2]


@pytest.mark.parametrize("side", [32, 64])
def test_two_domains_are_seen_as_each_would_be_alone(side):
    detector, others = build(), torch.rand(2, 3, side, side)
    torch.testing.assert_close(detector.look_at_both(IMAGE, others), (detector.look(IMAGE), detector.look(others)))


def test_context_vectors_reach_the_predictions():
    detector = proposing(build(domain_context=True).train(), [0, 0, 10, 10])
    detector.losses(IMAGE.repeat(1, 1, 2, 2), [Objects()])["class"].backward()
    assert detector.context.local[0].weight.grad.any()
    assert detector.context.whole[0].weight.grad.any()
