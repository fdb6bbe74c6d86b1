import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from malaria_bench.core.boxes import to_corners
from malaria_bench.data.store import open_dataset
from malaria_bench.synthetic.thick import PARASITE, Patient, draw_thick
from malaria_bench.synthetic.thick_coco import draw_thick_coco
from malaria_bench.synthetic.thin import STAGES, draw_thin


def thick(seed, size=(256, 192), infected=True, **options):
    rng = np.random.default_rng(seed)
    return draw_thick(rng, Patient.random(rng, infected=infected), size, **options)


def thin(seed):
    return draw_thin(np.random.default_rng(seed), (256, 192), STAGES)


@pytest.mark.parametrize("draw", [thick, thin])
def test_a_seed_fixes_the_film(draw):
    assert np.array_equal(draw(1).pixels, draw(1).pixels)
    assert not np.array_equal(draw(1).pixels, draw(2).pixels)


@pytest.mark.parametrize("draw", [thick, thin])
def test_boxes_hold_stained_things_and_mirrored_boxes_do_not(draw):
    inside, mirrored = [], []
    for film in map(draw, range(12)):
        green = film.pixels[..., 1] / np.median(film.pixels[..., 1])
        for left, top, right, bottom in to_corners(film.objects.boxes).astype(int):
            inside.append(green[top:bottom, left:right].min())
            mirrored.append(green[::-1, ::-1][top:bottom, left:right].min())
    assert max(inside) < 0.6 < np.median(mirrored)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(96, 300), st.integers(96, 300), st.booleans(), st.booleans())
def test_boxes_lie_in_the_photo_and_only_the_infected_have_parasites(seed, width, height, infected, eyepiece):
    film = thick(seed, (width, height), infected, eyepiece=eyepiece)
    corners = to_corners(film.objects.boxes)
    assert film.pixels.shape == (height, width, 3)
    assert np.all((corners >= 0) & (corners <= np.array([width, height] * 2) + 0.02))
    assert infected or PARASITE not in film.objects.categories


def test_drawn_coco_is_coco_and_builds_as_synthetic(cli):
    folder = draw_thick_coco("raw", samples=9, fields_per_sample=2, size=192)
    cli("build", "drawn", "--raw", folder, "--format", "coco")
    dataset = open_dataset("drawn")
    fields = [field for name in dataset.split_names for field in dataset.split(name).fields]
    assert dataset.manifest.origin == "synthetic"
    assert sorted(field.label for field in fields) == [0] * 6 + [1] * 12
    assert sum(len(field.objects) for field in fields) == len(COCO(folder / "annotations.json").anns)
