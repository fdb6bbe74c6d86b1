"""The map between two views of a drawn film, beside the usual OpenCV recipe. Calls leave out reading the files."""

import json
from pathlib import Path

from timing.case import PRINTED, Case, Job, timed

DRAWN_SIZE = (1280, 960)


def prepare(inputs: Path, size: tuple[int, int]) -> str:
    import numpy as np

    from malaria_bench.formats.photos import encode, resize
    from malaria_bench.synthetic.microscope import Optics, photograph
    from malaria_bench.synthetic.thin import STAGES, draw_thin

    rng = np.random.default_rng(0)
    source = resize(draw_thin(rng, DRAWN_SIZE, STAGES, side=64).pixels, size)
    cheap = Optics(field=0.8, turn=5, blur=size[0] / 640, contrast=0.7, vignetting=0.3, noise=3)
    target, matrix = photograph(source, cheap, rng)
    for name, pixels in ("source", source), ("target", target):
        (inputs / f"{name}.png").write_bytes(encode(pixels, ".png"))
    (inputs / "truth.json").write_text(json.dumps({"matrix": matrix.tolist(), "size": size}))
    return " → ".join(f"{pixels.shape[1]}×{pixels.shape[0]}" for pixels in (source, target))


def command(inputs: Path) -> list[object]:
    return ["transfer", "pair", inputs / "source.png", inputs / "target.png", "--json"]


def python(inputs: Path) -> None:
    from malaria_bench import register
    from malaria_bench.formats.photos import read_photo

    source, target = read_photo(inputs / "source.png"), read_photo(inputs / "target.png")
    with timed():
        found = register(source, target)
    print(json.dumps({"matrix": found.matrix.tolist()}))


def plain_sift(inputs: Path) -> None:
    """Full-size SIFT, Lowe's ratio test with the faster of OpenCV's two matchers, and RANSAC."""
    import cv2
    import numpy as np

    photos = [cv2.imread(str(inputs / f"{name}.png"), cv2.IMREAD_GRAYSCALE) for name in ("source", "target")]
    with timed():
        (first, ours), (second, theirs) = (cv2.SIFT.create().detectAndCompute(photo, None) for photo in photos)
        matcher = cv2.FlannBasedMatcher() if min(len(first), len(second)) > 2000 else cv2.BFMatcher()
        good = [best for best, other in matcher.knnMatch(ours, theirs, k=2) if best.distance < 0.7 * other.distance]
        points = np.array([(first[match.queryIdx].pt, second[match.trainIdx].pt) for match in good])
        matrix = cv2.findHomography(points[:, 0], points[:, 1], cv2.RANSAC, 5.0)[0]
    print(json.dumps({"matrix": matrix.tolist()}))


def outcome(inputs: Path, out: Path) -> str:
    """The worst miss among the corners of the source's middle half."""
    import numpy as np

    from malaria_bench.transfer.geometry import apply

    truth, found = (json.loads(path.read_text()) for path in (inputs / "truth.json", out / PRINTED))
    points = np.array([[1, 1], [3, 1], [1, 3], [3, 3]]) / 4 * truth["size"]
    misses = apply(np.array(found["matrix"]), points) - apply(np.array(truth["matrix"]), points)
    return f"{np.linalg.norm(misses, axis=1).max():.2f} px off"


# The sizes of M5's views at 100x and at 1000x.
CASE = Case("`transfer pair`", command, python, {"OpenCV's SIFT and RANSAC": plain_sift}, outcome)
JOB = Job({"small": (396, 297), "large": (3773, 2832)}, prepare, [CASE])
