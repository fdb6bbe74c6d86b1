"""Candidate maps from keypoints: one-to-one matches, then RANSAC."""

from collections.abc import Iterator

import cv2
import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.transfer.geometry import invert
from malaria_bench.transfer.keypoints import Keypoints

_MOST_MATCHES = 300
_FEWEST_INLIERS = 4
_CANDIDATES = 3
_FRAME_TOLERANCE = 0.35  # about 35% in size, or 20°
_RANSAC_PIXELS = 3.0


def match_one_to_one(source: Keypoints, target: Keypoints) -> tuple[Ints, Ints]:
    """Keypoints that are each other's nearest, the most distinctive first, with no place used twice."""
    if min(len(source.points), len(target.points)) < _FEWEST_INLIERS:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    likeness = source.descriptors @ target.descriptors.T
    rows, nearest = np.arange(len(likeness)), likeness.argmax(axis=1)
    best = likeness[rows, nearest]
    mutual = best >= likeness.max(axis=0)[nearest]
    likeness[rows, nearest] = -1
    ratios = (1 - best) / (1 - likeness.max(axis=1) + 1e-6)
    kept = rows[mutual][np.argsort(ratios[mutual], kind="stable")]
    # SIFT repeats a place for each of its directions.
    for places in (source.points, target.points[nearest]):
        kept = kept[np.sort(np.unique(places[kept] @ [1, 1j], return_index=True)[1])]
    return kept[:_MOST_MATCHES], nearest[kept[:_MOST_MATCHES]]


def _compatible(sources: Floats, targets: Floats, turns: np.ndarray) -> Flags:
    """For two matches, whether the line between them grows and turns as both keypoints do."""
    before, after = (points @ [1, 1j] for points in (sources, targets))
    expected = (before[:, None] - before) * turns[:, None]
    fits = np.abs(after[:, None] - after - expected) < _FRAME_TOLERANCE * np.abs(expected)
    return fits & fits.T


def candidate_maps(source: Keypoints, target: Keypoints) -> Iterator[tuple[Floats, int]]:
    """Similarity maps between the photos, each with its number of inliers.

    There are several because the best-supported one may only align a scale bar or dust.
    """
    rows, columns = match_one_to_one(source, target)
    sources, targets = source.points[rows], target.points[columns]
    compatible = _compatible(sources, targets, target.frames[columns] / source.frames[rows])
    for _ in range(_CANDIDATES):
        # Triangles of compatible matches arise by chance far more rarely than pairs do.
        links = compatible.astype(np.float32)
        triangles = (links @ links * links).sum(axis=1)
        if not triangles.any():
            return
        seed = triangles.argmax()
        group = np.r_[seed, np.flatnonzero(compatible[seed])]
        matrix, flags = cv2.estimateAffinePartial2D(
            sources[group], targets[group], method=cv2.RANSAC, ransacReprojThreshold=_RANSAC_PIXELS
        )
        inliers = group[flags.ravel() > 0]
        spent = np.r_[seed, inliers]
        compatible[spent] = compatible[:, spent] = False
        if len(inliers) >= _FEWEST_INLIERS:
            yield invert(target.resize) @ np.vstack([matrix, [0, 0, 1]]) @ source.resize, len(inliers)
