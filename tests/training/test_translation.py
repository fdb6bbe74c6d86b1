"""CycleGAN's stage, fake-target, paired batches and the contrastive loss."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import malaria_bench
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import decode, encode, read_photo
from malaria_bench.methods import _cyclegan
from malaria_bench.methods.contrastive import contrastive_loss
from malaria_bench.models.cyclegan import CycleGan
from malaria_bench.models.translators import SmallGenerator
from malaria_bench.training.device import choose_compute
from malaria_bench.training.examples import Example
from malaria_bench.training.gradients import Learner
from malaria_bench.training.job import Job
from malaria_bench.training.pairs import Pairs
from malaria_bench.training.photo_cache import PhotoCache
from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.run import Run
from malaria_bench.training.scale import Camera, Scale
from malaria_bench.training.schedule import rate_factor
from tests.training.quick import QUICK, weights

BOX = Objects(np.array([[40.0, 40, 16, 16]]), np.array([1]), np.array([False]))


def example(dataset, pixels):
    return Example(dataset, pixels.shape[1], pixels.shape[0], lambda: encode(pixels, ".png"), BOX)


def job_on(folder, target_size=16, sources=(), targets=(), **settings):
    """A job that sees the source's photos at their own size."""
    used = {"trained_on": (), "target": None, "budget": 100, "draw": 0, "hardware": "", "code_version": ""}
    return Job(
        run=Run(folder),
        settings=resolve_recipe("fake-target", overrides={"balance_colour": False} | settings).settings,
        seed=0,
        compute=choose_compute("cpu"),
        classes=None,
        scale=Scale(16, (Camera("source", 96, 16), Camera("target", 96, target_size))),
        provenance=SimpleNamespace(**used),
        stages=folder / "stages",
        file_names={},
        labelled=[example("source", pixels) for pixels in sources],
        target=[example("target", pixels) for pixels in targets],
        time_limit=None,
    )


@pytest.fixture
def adapt(m5_root, tmp_path):
    def run(name, recipe="fake-target", **settings):
        settings = QUICK | {"steps": 3, "batch": 2, "cyclegan_batch": 2} | settings
        options = {"target": "m5:lcm-400x", "root": m5_root, "budget": 75}
        return malaria_bench.train(recipe, "m5:hcm-1000x", tmp_path / name, settings=settings, **options)

    return run


def test_the_contrastive_loss_matches_a_value_worked_out_by_hand():
    # Sources point east and north, and their partners east and west. Lengths do not count.
    embeddings = torch.tensor([[2.0, 0], [0, 1], [5, 0], [-3, 0]])
    east, north, west = math.log(1 + math.exp(-2) + math.exp(-4)), math.log(3), math.log(1 + 2 * math.exp(-2))
    assert contrastive_loss(embeddings, 0.5).item() == pytest.approx((2 * east + north + west) / 4)


@given(st.integers(2, 8), st.integers(0, 99))
def test_the_contrastive_loss_treats_the_domains_alike_and_prefers_true_partners(count, seed):
    sources, targets = torch.randn(2, count, 16, generator=torch.Generator().manual_seed(seed))

    def loss(*both):
        return contrastive_loss(torch.cat(both), 0.1).item()

    assert loss(sources, targets) == pytest.approx(loss(targets, sources), rel=1e-4)
    assert loss(sources, sources) < loss(sources, sources.roll(1, 0))


@pytest.mark.parametrize("window", [0, 64])
def test_pairs_show_one_region_a_row_at_one_scale(tmp_path, window):
    def view(region, width, height, radius):
        return cv2.circle(np.zeros((height, width, 3), np.uint8), (width // 2, height // 2), radius, (region, 0, 0), -1)

    # The target is at half the magnification, and sees more.
    both = [(example("source", view(n, 128, 96, 20)), example("target", view(n, 90, 60, 10))) for n in (150, 200, 250)]
    batch = Pairs(job_on(tmp_path, target_size=8), both, 8, window).batch(np.random.default_rng(0))
    sources, targets = (views[..., 0] * (views[..., 1] == 0) for views in batch)

    assert sources.shape == targets.shape == ((3, 64, 64) if window else (3, 128, 192))
    regions = [[np.median(each[each > 75]) for each in views] for views in (sources, targets)]
    assert regions[0] == regions[1]
    assert sorted(regions[0]) == [150, 200, 250]
    for views in (sources, targets):
        assert (views > 75).sum(axis=(1, 2)) == pytest.approx(math.pi * 20**2, rel=0.1)


def test_one_pair_is_refused(tmp_path):
    photo = example("source", np.zeros((96, 96, 3), np.uint8))
    with pytest.raises(malaria_bench.InputError, match="only one paired training field"):
        Pairs(job_on(tmp_path), [(photo, photo)], 2, 0)


def test_the_cache_serves_every_photo_within_its_memory(tmp_path):
    job = job_on(tmp_path, sources=[np.full((400, 400, 3), n, np.uint8) for n in range(5)], photo_memory_mb=2)
    cache = PhotoCache(job, job.labelled, 0.5)
    assert [cache[n][0, 0, 0] for n in [*range(5)] * 2] == [*range(5)] * 2
    assert len(cache.kept) == 2


@pytest.mark.parametrize("shape", [(96, 96), (97, 131), (5, 9)])
def test_a_fake_keeps_its_size_and_boxes_and_reads_the_same_each_time(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    generator = SmallGenerator()
    fake = _cyclegan.Translator(job_on(tmp_path), generator).fake(example("source", pixels))
    assert fake.objects is BOX
    assert np.array_equal(decode(fake.read()), pixels)

    torch.nn.init.ones_(generator.grain)
    assert not np.array_equal(decode(fake.read()), pixels)
    assert fake.read() == fake.read()


def test_the_translation_approaches_a_known_microscope(tmp_path):
    rng = np.random.default_rng(0)

    def film():
        pixels = np.full((96, 96, 3), 200, np.uint8)
        for centre in rng.integers(96, size=(12, 2)).tolist():
            cv2.circle(pixels, centre, 8, (150, 70, 140), -1)
        return pixels

    def cheap(pixels):
        return (100 + cv2.GaussianBlur(pixels, (0, 0), 2) // 2).astype(np.uint8)

    sources, targets = [film() for _ in range(8)], [cheap(film()) for _ in range(8)]
    job = job_on(tmp_path, sources=sources, targets=targets, cyclegan_crop=32)
    unseen = film()
    fake = _cyclegan.learn_translation(job).translate(unseen)
    before, after = (cv2.norm(pixels, cheap(unseen), cv2.NORM_L1) for pixels in (unseen, fake))
    assert after < before / 2


def test_a_resumed_cyclegan_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    photos = np.random.default_rng(0).integers(0, 256, (4, 96, 96, 3), np.uint8)
    steps, losses = [], CycleGan.losses

    def interrupted(*arguments):
        steps.append(1)
        if len(steps) == 9:  # the store of fakes is full by now
            raise KeyboardInterrupt
        return losses(*arguments)

    def learn(name):
        (tmp_path / name).mkdir(exist_ok=True)
        short = {"cyclegan_crop": 32, "cyclegan_epochs": 2, "checkpoint_seconds": 1e-6}
        _cyclegan.learn_translation(job_on(tmp_path / name, sources=photos[:2], targets=photos[2:], **short))
        return next((tmp_path / name).rglob(_cyclegan.GENERATOR_FILE)).read_bytes()

    monkeypatch.setattr(CycleGan, "losses", interrupted)
    with pytest.raises(KeyboardInterrupt):
        learn("broken")
    resumed = learn("broken")
    assert len(steps) == 12 + 1
    assert resumed == learn("whole")


def test_a_photo_translated_in_the_middle_of_a_step_does_not_change_the_step(tmp_path):
    job = replace(job_on(tmp_path), compute=choose_compute("cpu", "bfloat16"))
    translator = _cyclegan.Translator(job, SmallGenerator())

    def learnt(meanwhile):
        torch.manual_seed(0)
        layer, (first, second) = torch.nn.Linear(64, 64), torch.randn(2, 8, 64)

        def losses(*_):
            before = layer(first)
            with ThreadPoolExecutor() as decoder:
                decoder.submit(meanwhile, np.zeros((64, 64, 3), np.uint8)).result()
            return {"twice": (before * layer(second)).float().sum()}

        Learner(job.compute, layer, losses, torch.optim.SGD(layer.parameters(), 0.1), 0).step(0, None)
        return layer.weight

    assert torch.equal(learnt(translator.translate), learnt(len))


def test_one_cyclegan_serves_every_detector_and_method(adapt, tmp_path):
    def made(stage):
        return sorted((tmp_path / "stages").glob(f"{stage}-*"))

    first = adapt("first")
    (folder,) = made("cyclegan")
    log = (folder / "log.jsonl").read_text()
    assert json.loads(log)["losses"].keys() == {"adversarial", "cycle", "critic"}
    assert read_photo(folder / _cyclegan.PICTURE_FILE).std() > 10

    assert weights(adapt("again")) == weights(first)
    adapt("other-detector", detector="faster-rcnn")
    adapt("other-method", "triplet", pair_window=64)
    assert (made("cyclegan"), (folder / "log.jsonl").read_text()) == ([folder], log)
    assert len(made("source")) == 2

    adapt("other-cyclegan", cyclegan_cycle_weight=1)
    assert len(made("cyclegan")) == 2


def test_shares_that_leave_no_fine_tuning_are_refused(cli):
    flags = ["--data=m5", "--target=m5:lcm-400x", "--out=run", "--set=source_share=0.9"]
    outcome = cli("train", "fake-target", *flags, code=2)
    assert "leave nothing for fine-tuning" in outcome.err


def test_the_paper_presets_hold_the_published_values(tmp_path):
    for recipe in ("fake-target", "ranking", "triplet", "ranking-triplet"):
        paper = resolve_recipe(recipe, "paper").settings
        assert (paper.detector, paper.cyclegan_size) == ("faster-rcnn", "full")
        assert (paper.cyclegan_crop, paper.cyclegan_batch, paper.cyclegan_photos) == (256, 1, None)
        assert (paper.cyclegan_cycle_weight, paper.cyclegan_identity_weight) == (10, 5)
    own = _cyclegan.own_schedule(replace(job_on(tmp_path), settings=paper), photos=30).settings
    assert (own.optimiser, own.learning_rate, own.momentum, own.weight_decay) == ("adam", 2e-4, 0.5, 0)
    assert (own.steps, own.gradient_clip, own.average_weights) == (200 * 30, 0, False)
    assert [rate_factor(epoch / 200, own) for epoch in (0, 100, 150, 200)] == [1, 1, 0.5, 0]

    codamal = resolve_recipe("contrastive", "paper").settings
    assert (codamal.temperature, codamal.contrastive_weight, codamal.pair_window) == (0.1, 1 / 32, 0)
