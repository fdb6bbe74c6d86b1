"""Drawn films and other views of them, with known maps."""

from functools import cache

import numpy as np

from malaria_bench.formats.photos import encode
from malaria_bench.synthetic.microscope import Optics, photograph
from malaria_bench.synthetic.thin import STAGES, draw_thin


@cache
def film(seed=0, size=(640, 480), side=32):
    return draw_thin(np.random.default_rng(seed), size, list(STAGES), side=side)


def view_of(pixels, **optics):
    return photograph(pixels, Optics(**{"noise": 2, **optics}), np.random.default_rng(0))


def save(path, pixels):
    path.write_bytes(encode(pixels, path.suffix))
    return path


def project(matrix, points):
    moved = np.c_[points, np.ones(len(points))] @ matrix.T
    return moved[:, :2] / moved[:, 2:]


def largest_miss(matrix, truth, target):
    """In the source's pixels, over the whole target."""
    height, width = target.shape[:2]
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]])
    return np.abs(project(np.linalg.inv(matrix), corners) - project(np.linalg.inv(truth), corners)).max()
