"""The transforms of adaptation, against values worked out by hand or known changes."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import read_photo, resize
from malaria_bench.methods._look import Restyle, colour_map, look_of
from malaria_bench.methods._mixed import joined
from malaria_bench.methods.fourier import swap_amplitudes
from malaria_bench.methods.mean_teacher import pseudo_objects
from malaria_bench.synthetic.microscope import Optics, photograph
from malaria_bench.synthetic.thin import draw_thin
from malaria_bench.training.cell_size import width_profile, width_ratio
from malaria_bench.training.finder import Boxes
from malaria_bench.training.working_photo import lit_part
from malaria_bench.transfer.geometry import scale_and_turn
from malaria_bench.transfer.registration import register


def wave(cycles, phase=0.0):
    return torch.cos(2 * torch.pi * cycles * torch.arange(20) / 20 + phase).expand(1, 3, 20, 20)


@pytest.mark.parametrize("turn", [lambda images: images, lambda images: images.mT], ids=["across", "down"])
def test_fourier_swaps_low_amplitudes_and_keeps_phases_and_detail(turn):
    image = 0.5 + 0.1 * wave(2, 1.0) + 0.05 * wave(3)
    style = 0.4 + 0.2 * wave(2, 2.5) + 0.15 * wave(3)
    wanted = 0.4 + 0.2 * wave(2, 1.0) + 0.05 * wave(3)  # a band of 0.1 × 20 pixels reaches 2 cycles
    torch.testing.assert_close(swap_amplitudes(turn(image), turn(style), 0.1), turn(wanted))


def test_fourier_takes_a_style_of_another_size():
    swapped = swap_amplitudes(0.5 + 0.1 * wave(3), torch.full((1, 3, 32, 8), 0.2), 0)
    torch.testing.assert_close(swapped, 0.2 + 0.1 * wave(3))


@given(st.integers(4, 24), st.integers(4, 24), st.floats(0, 0.5))
def test_fourier_leaves_an_image_in_its_own_style_alone(height, width, band):
    images = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(swap_amplitudes(images, images, band), images)


def test_sure_detections_become_boxes_and_doubtful_ones_crowds():
    boxes = np.array([[0, 0, 10, 10], [1, 0, 10, 10], [50, 0, 10, 10], [90, 0, 10, 10]], float)
    found = Boxes(boxes, np.array([2, 1, 1, 2]), np.array([0.9, 0.8, 0.4, 0.1]))
    objects = pseudo_objects(found, 2, sure_score=0.7, doubtful_score=0.2)
    assert objects.boxes[:, 0].tolist() == [0, 50, 50]
    assert objects.categories.tolist() == [2, 1, 2]
    assert objects.crowd.tolist() == [False, True, True]
    assert len(pseudo_objects(found, 2, sure_score=0.95, doubtful_score=0.95)) == 0


def test_joined_batches_keep_their_pixels_in_place():
    images, objects = joined((torch.ones(1, 3, 2, 4), [Objects()]), (torch.zeros(2, 3, 3, 2), [Objects()] * 2))
    assert (images.shape, len(objects)) == ((3, 3, 3, 4), 3)
    assert images[0, :, :2].eq(1).all()
    assert images[1:, :, :, :2].eq(0).all()


def test_the_colour_map_by_hand():
    # Each variance first gains 0.003 of the trace: 0.3 and 0.075.
    found = colour_map(np.diag([64.0, 32, 4]), np.diag([4.0, 16, 5]))
    np.testing.assert_allclose(found, np.diag(np.sqrt([4.075 / 64.3, 16.075 / 32.3, 5.075 / 4.3])))


def test_a_restyle_by_hand():
    restyle = Restyle(np.full(3, 100.0), np.array([150.0, 100, 100]), np.diag([0.25, 1, 1]), blur=0, noise=0)
    tile, rng = np.full((4, 4, 3), 140, np.uint8), np.random.default_rng(0)
    assert restyle.apply(tile, rng=rng)[0, 0].tolist() == [150 + 10, 140, 140]
    assert restyle.apply(tile, colour=0.5, rng=rng)[0, 0].tolist() == [125 + 20, 140, 140]


def films(seeds):
    return [draw_thin(np.random.default_rng(seed), (384, 320), ["ring"], side=40).pixels for seed in seeds]


@pytest.mark.parametrize(("blur", "contrast", "noise"), [(0, 1, 0), (1, 0.8, 6), (2.5, 0.5, 2)])
def test_a_known_microscope_is_measured(blur, contrast, noise):
    rng, optics = np.random.default_rng(0), Optics(blur=blur, contrast=contrast, noise=noise)
    source = films(range(6))
    found = Restyle.between(look_of(source), look_of(photograph(film, optics, rng)[0] for film in source))
    assert found.blur == pytest.approx(blur, abs=0.3)
    assert found.noise == pytest.approx(noise / 3**0.5, abs=0.5)  # of the mean of three channels
    assert np.trace(found.colours) / 3 == pytest.approx(contrast, abs=0.1)


def test_blank_photos_have_no_look_and_no_cells():
    blank = [np.full((96, 96, 3), level, np.uint8) for level in (0, 200)]
    assert look_of(blank) is None
    assert width_ratio(width_profile(blank[0]) + width_profile(blank[1]), width_profile(films([0])[0])) is None


def test_the_lit_part_leaves_out_the_surround_but_not_a_dark_cell():
    photo = cv2.circle(np.zeros((200, 300, 3), np.uint8), (150, 100), 120, (200, 200, 200), -1)
    lit = lit_part(cv2.circle(photo, (150, 100), 15, (0, 0, 0), -1))
    assert lit[100, [5, 60, 150, 295]].tolist() == [False, True, True, False]


@pytest.mark.parametrize("scale", [0.4, 1.0, 1.7])
def test_cell_widths_give_the_magnification_through_a_poor_microscope(scale):
    optics = Optics(scale=scale, blur=1.5, contrast=0.5, vignetting=0.3, noise=3)
    views = [photograph(film, optics, np.random.default_rng(0))[0] for film in films(range(12))]
    profiles = (sum(map(width_profile, photos)) for photos in (views, films(range(12, 24))))
    assert width_ratio(*profiles) == pytest.approx(scale, rel=0.1)


@pytest.mark.parametrize("region", ["region_a", "region_b"])
def test_cell_widths_agree_with_registration_on_real_m5(shared_data, region):
    costly, cheap = (read_photo(shared_data / "m5" / region / f"{name}.png") for name in ("HCM_1000x", "LCM_400x"))
    cheap = resize(cheap, (cheap.shape[1] // 2, cheap.shape[0] // 2))
    scale, _ = scale_and_turn(register(costly, cheap).matrix, np.zeros(2))
    assert width_ratio(width_profile(cheap), width_profile(costly)) == pytest.approx(scale, rel=0.1)
