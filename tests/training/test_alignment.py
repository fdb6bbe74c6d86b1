"""The losses of the methods that need Faster R-CNN."""

import math

import pytest
import torch

import malaria_bench
from malaria_bench.methods._pair_losses import ranking_loss, triplet_loss
from malaria_bench.methods.da_faster import domain_losses
from malaria_bench.methods.prototype_alignment import prototype_losses, prototypes
from malaria_bench.methods.strong_weak import global_loss, local_loss
from malaria_bench.models.domain_heads import ImageAndInstanceHeads, StrongWeakHeads, scale_gradient
from malaria_bench.models.faster_rcnn import Regions
from malaria_bench.training.recipes import resolve_recipe
from tests.training.quick import QUICK, weights

PAPER = {
    "da-faster": {"alignment_weight": 1, "regions": 256, "reversal": 0.1, "consistency_weight": 0.1},
    "strong-weak": {"alignment_weight": 1, "focal_gamma": 5, "domain_context": True},
    "prototype-alignment": {"alignment_weight": 1, "regions": 128},
    "ranking": {"pair_weight": 1, "ranking_margin": 0},
    "triplet": {"pair_weight": 1, "triplet_margin": 1},
    "ranking-triplet": {"pair_weight": 1, "ranking_margin": 0, "triplet_margin": 1},
}


def logits(chances):
    return torch.tensor(chances).logit()


def regions(vectors, images):
    return Regions(torch.tensor(images), None, vectors, None, None)


def gradient(loss, features):
    found = torch.autograd.grad(loss, features, retain_graph=True)[0]
    assert found.any()
    return found


def assert_scaled(found, plain, factor):
    torch.testing.assert_close(found / plain.abs().max(), factor * plain / plain.abs().max())


def test_a_reversal_keeps_values_and_turns_the_gradient():
    features = torch.tensor([1.0, -3.0], requires_grad=True)
    passed = scale_gradient(features, -0.5)
    assert passed.tolist() == [1, -3]
    assert gradient(passed.square().sum(), features).tolist() == [-1, 3]


@pytest.mark.parametrize("is_source", [True, False])
def test_da_fasters_losses_by_hand(is_source):
    def heads(*_):  # two levels of two images, and three regions
        return [logits([[0.5, 0.9], [0.2, 0.4]]), logits([[0.6], [0.1]])], logits([0.5, 0.8, 0.2])

    def entropy(*chances):
        return -sum(math.log(each if is_source else 1 - each) for each in chances) / len(chances)

    image = (entropy(0.5, 0.9, 0.2, 0.4) + entropy(0.6, 0.1)) / 2
    consistency = ((0.2 + 0.1 + 0.1) + (0.1 + 0.2 + 0.1)) / 6  # the images' means are 0.7, 0.3 and then 0.6, 0.1
    found = domain_losses(heads, [], regions(None, [0, 0, 1]), is_source, 0.1)
    assert found.tolist() == pytest.approx([image, entropy(0.5, 0.8, 0.2), consistency])


def test_da_faster_reverses_both_classifiers_and_not_their_consistency():
    torch.manual_seed(0)
    heads = ImageAndInstanceHeads(4, 6, full_size=False).eval()
    level, vectors = torch.randn(1, 4, 2, 2, requires_grad=True), torch.randn(3, 6, requires_grad=True)

    def unreversed(maps, vectors, _):
        return [heads.image(maps[0]).flatten(1)], heads.instance(vectors)[:, 0]

    found, plain = (domain_losses(each, [level], regions(vectors, [0] * 3), True, 0.1) for each in (heads, unreversed))
    image_weights, instance_weights = heads.image[0].weight, heads.instance[0].weight
    for loss, features, factor in [
        *[(0, level, -0.1), (1, vectors, -0.1), (2, level, 0.1), (2, vectors, 0.1)],
        *[(0, image_weights, 1), (1, instance_weights, 1)],
    ]:
        assert_scaled(gradient(found[loss], features), gradient(plain[loss], features), factor)


def test_strong_weaks_losses_by_hand():
    assert local_loss(logits([0.2, 0.4]), logits([0.7])).item() == pytest.approx((0.1 + 0.09) / 2)
    source, target = torch.tensor([[0.8, 0.2], [0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()
    wanted = ((0.2**5 * math.log(1 / 0.8) + 0.5**5 * math.log(2)) / 2 + 0.9**5 * math.log(10)) / 2
    assert global_loss(source, target, 5).item() == pytest.approx(wanted)


def test_strong_weak_reverses_both_heads_and_its_context_leaves_the_backbone_alone():
    torch.manual_seed(0)
    heads = StrongWeakHeads({4: 3, 16: 5}, full_size=False).eval()
    early, late = torch.randn(2, 3, 4, 4, requires_grad=True), torch.randn(2, 5, 8, 8, requires_grad=True)
    local, whole = heads({4: early, 16: late})
    plain_local = heads.local_verdict(heads.local(early))
    plain_whole = heads.whole_verdict(heads.whole(late).mean(dim=(2, 3)))
    assert_scaled(gradient(local.sum(), early), gradient(plain_local.sum(), early), -1)
    assert_scaled(gradient(whole.sum(), late), gradient(plain_whole.sum(), late), -1)
    context = heads.summary({4: early, 16: late})
    assert torch.autograd.grad(context.sum(), (early, late), allow_unused=True) == (None, None)


def test_strong_weak_learns_from_one_small_tile_in_bfloat16():
    torch.manual_seed(0)
    heads = StrongWeakHeads({4: 3, 16: 5}, full_size=False)
    with torch.autocast("cpu"):
        _, whole = heads({4: torch.randn(1, 3, 8, 8), 16: torch.randn(1, 5, 2, 2)})
    # A 1×1 map meets only the middle of a kernel.
    last = gradient(whole[0, 0], heads.whole[8].weight).flatten(2)
    assert last.any(dim=(0, 1)).tolist() == [False] * 4 + [True] + [False] * 4


def test_prototypes_by_hand():
    # The first image's regions overlap by a third. The second's lies at the same place, but meets neither.
    boxes = [torch.tensor([[0.0, 0, 2, 1], [1, 0, 3, 1]]), torch.tensor([[0.0, 0, 2, 1]])]
    chances = torch.tensor([[0.75, 0.25], [0.0, 1.0], [1.0, 0.0]])
    found = prototypes(torch.tensor([[1.0], [6.0], [3.0]]), chances, boxes)
    assert found[:, 0].tolist() == pytest.approx([(1 + 3) / 2, (1 / 3 + 8) / (5 / 3)], rel=1e-5)


def test_prototype_losses_by_hand():
    source, target = torch.tensor([[0.0, 0.0], [0.5, 0.5]]), torch.tensor([[0.3, 0.3], [1.2, 1.2]])
    # Unlike classes are 0.5 apart in the source, 0.9 in the target, and 1.2 and 0.2 across.
    wanted = [(0.3**2 + 0.7**2) / 2, (0.5**4 + 0.1**4 + 0 + 0.8**4) / 4]
    assert prototype_losses(source, target).tolist() == pytest.approx(wanted)


def test_prototypes_that_coincide_have_a_finite_gradient():
    same = torch.zeros(2, 3, requires_grad=True)
    assert torch.autograd.grad(prototype_losses(same, same).sum(), same)[0].isfinite().all()


def test_ranking_by_hand_counts_only_a_fake_that_scores_higher():
    fakes, reals = torch.tensor([[1.0, 3.0], [0.0, 0.0]]), torch.tensor([[0.0, 1.0], [5.0, 1.0]])
    assert ranking_loss(fakes, reals, 0).item() == pytest.approx(1.5 / 2)
    assert ranking_loss(fakes, reals, 0.5).item() == pytest.approx(1 / 2)


def test_triplet_by_hand():
    fakes, reals = torch.tensor([[0.0, 0.0], [3.0, 0.0]]), torch.tensor([[1.0, 2.0], [2.0, 0.0]])
    # Squared distances to the own and the other view: 5 and 4, then 1 and 8.
    assert triplet_loss(fakes, reals, 1).item() == pytest.approx((2 + 0) / 2)
    assert triplet_loss(fakes, reals, 8).item() == pytest.approx((9 + 1) / 2)


@pytest.mark.parametrize("recipe", ["faster-rcnn", *PAPER])
def test_paper_is_the_authors_loss_on_m5s_detector_and_schedule(recipe):
    m5 = {"detector": "faster-rcnn", "detector_size": "full", "backbone": "resnet50.tv_in1k", "pretrained": True}
    m5 |= {"optimiser": "sgd", "momentum": 0.9, "learning_rate": 0.01}
    m5 |= {"schedule": "drops", "drop_after_epochs": (8, 12), "epochs": 30, "steps": None}
    wanted, settings = m5 | PAPER.get(recipe, {}), resolve_recipe(recipe, "paper").settings
    assert {key: getattr(settings, key) for key in wanted} == wanted


@pytest.mark.parametrize("recipe", PAPER)
def test_fast_shares_every_common_setting_with_its_floor_and_takes_no_other_detector(recipe):
    floor, own = resolve_recipe("source-only", overrides={"detector": "faster-rcnn"}), resolve_recipe(recipe)
    assert all(getattr(own.settings, key) == getattr(floor.settings, key) for key in floor.settings.__struct_fields__)
    with pytest.raises(malaria_bench.InputError, match="works on faster-rcnn only"):
        resolve_recipe(recipe, overrides={"detector": "fcos"})


@pytest.fixture
def adapt(m5_root):
    def run(recipe, out, **settings):
        settings = QUICK | {"backbone": "test_resnet"} | settings
        options = {"target": "m5:lcm-1000x", "budget": 75, "settings": settings, "root": m5_root}
        return malaria_bench.train(recipe, "m5:hcm-1000x", out, **options)

    return run


@pytest.mark.parametrize(
    ("recipe", "weight"),
    [
        ("da-faster", "alignment_weight"),
        ("strong-weak", "alignment_weight"),
        ("prototype-alignment", "alignment_weight"),
        ("triplet", "pair_weight"),
        ("contrastive", "contrastive_weight"),
    ],
)
def test_the_losses_change_the_detector(recipe, weight, adapt):
    off, on = (adapt(recipe, f"run-{value}", gradient_clip=0, **{weight: value}) for value in (0, 1))
    assert weights(off) != weights(on)


def test_a_run_with_context_vectors_predicts(adapt, m5_root):
    run = adapt("strong-weak", "run", domain_context=True)
    assert b"context.whole" in (run / "weights.safetensors").read_bytes()
    found = malaria_bench.predict(run, data="m5:lcm-1000x", out="found.json", root=m5_root)
    assert malaria_bench.evaluate(found, "m5:lcm-1000x", root=m5_root)["ap50"] is not None
