"""The accuracy of registration, as Markdown tables. Takes about 4 minutes on one core.

usage: python benchmarks/transfer.py [--data DIR]
"""

import argparse
import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np

from malaria_bench.core.boxes import centres, sides
from malaria_bench.formats.photos import read_photo, resize
from malaria_bench.synthetic.microscope import Optics, photograph
from malaria_bench.transfer.chain import PAPER_CHAIN, link_views
from malaria_bench.transfer.geometry import apply, resizing, scale_and_turn, similarity
from malaria_bench.transfer.registration import Searchable, register

SEED = 20220619
IML_SIZE, PHONE_WIDTH = (1280, 960), 4032


class Iml:
    def __init__(self, data):
        self.folder = data / "iml"
        self.cells = {
            entry["image_name"]: np.array([[float(cell["bbox"][key]) for key in "xywh"] for cell in entry["objects"]])
            for entry in json.loads((self.folder / "annotations.json").read_text())
        }
        self.names = sorted(self.cells)
        # Thresholds were set on the fields of train.json.
        tuned_on = {
            Path(image["file_name"]).name for image in json.loads((self.folder / "train.json").read_text())["images"]
        }
        self.held_out = [name for name in self.names if name not in tuned_on]

    def photo(self, name):
        return read_photo(self.folder / "images" / name)


def worst_error(matrix, truth, boxes, size=None):
    """The largest miss of a box's centre, in box sides, among those that land in a view of that size."""
    points = centres(boxes) - 0.5
    wanted = apply(truth, points)
    misses = np.linalg.norm(apply(matrix, points) - wanted, axis=1)
    errors = misses / (sides(boxes) * scale_and_turn(truth, points[0])[0])
    return errors[((wanted >= 0) & (wanted < size)).all(axis=1)].max() if size else errors.max()


def row(title, errors):
    """An error is None where there was no map."""
    verdicts = Counter("none" if error is None else "right" if error <= 0.1 else "wrong" for error in errors)
    worst = max((f"{error:.3f}" for error in errors if error is not None), key=float, default="")
    print(
        f"| {title} | {len(errors)} | {verdicts['right']} | {verdicts['none']} | {verdicts['wrong']} | {worst} |",
        flush=True,
    )


def random_optics(rng, *, worst):
    return Optics(
        scale=rng.choice([0.2, 1.0]) if worst else rng.uniform(0.2, 1),
        field=0.8,
        turn=rng.choice([-8, 8]) if worst else rng.uniform(-8, 8),
        shift=tuple(rng.uniform(-0.1, 0.1, 2)),
        blur=8 if worst else rng.uniform(0, 8),
        contrast=0.4 if worst else rng.uniform(0.4, 1),
        tint=tuple(rng.uniform(0.8, 1.05, 3)),
        vignetting=0.5 if worst else rng.uniform(0.1, 0.5),
        noise=3,
        jpeg_quality=75,
    )


def simulated(iml, pairs, method, *, worst=False):
    """Every other pair is registered from the simulated view to the real one."""
    rng, errors = np.random.default_rng(SEED), []
    for number in range(pairs):
        name = iml.held_out[number % len(iml.held_out)]
        photo = iml.photo(name)
        view, truth = photograph(photo, random_optics(rng, worst=worst), rng)
        found = register(view, photo, method) if number % 2 else register(photo, view, method)
        matrix = found and (np.linalg.inv(found.matrix) if number % 2 else found.matrix)
        errors.append(found and worst_error(matrix, truth, iml.cells[name], view.shape[1::-1]))
    return errors


def overlapping(iml):
    with (iml.folder / "overlap_pairs.csv").open(newline="") as file:
        for pair in csv.DictReader(file):
            scale, turn, x, y, share = (
                float(pair[key]) for key in ("scale", "rotation_deg", "tx", "ty", "overlap_frac")
            )
            truth = similarity(scale * np.exp(1j * np.radians(turn)), complex(x, y))
            found = register(iml.photo(pair["src"]), iml.photo(pair["dst"]))
            yield share, found and worst_error(found.matrix, truth, iml.cells[pair["src"]], IML_SIZE)


def unrelated(iml, pairs):
    """Fields at least 30 photos apart. Both have the scale bar, and any map is wrong."""
    rng = np.random.default_rng(SEED)
    for _ in range(pairs):
        first = rng.choice(iml.held_out)
        second = iml.names[(iml.names.index(first) + rng.integers(30, len(iml.names) - 30)) % len(iml.names)]
        yield register(iml.photo(first), iml.photo(second)) and np.inf


def patches(iml, columns, rows, tries):
    """A field is sought in a mosaic of fields, as wide as a phone's photo, through the simulated microscope."""
    rng, size = np.random.default_rng(SEED), (PHONE_WIDTH // columns, PHONE_WIDTH // columns * 3 // 4)
    names = rng.permutation(iml.names)[: rows * columns].reshape(rows, columns)
    mosaic = np.vstack([np.hstack([resize(iml.photo(name), size) for name in line]) for line in names])
    view, to_view = photograph(
        mosaic, Optics(turn=2, blur=1.5, contrast=0.6, vignetting=0.3, noise=3, jpeg_quality=75), rng
    )
    for place in rng.choice(rows * columns, tries, replace=False):
        line, column = divmod(place, columns)
        truth = to_view @ similarity(1, complex(column * size[0], line * size[1])) @ resizing(IML_SIZE, size)
        found = register(iml.photo(names[line, column]), view)
        yield found and worst_error(found.matrix, truth, iml.cells[names[line, column]], view.shape[1::-1])


def six_views(data):
    print("\n| Real M5 region | Views with a map | Least confidence | Widest loop, of the width |\n|---|---|---|---|")
    for region in ("region_a", "region_b"):
        files = {view: data / "m5" / region / f"{view[:3].upper()}_{view[4:]}.png" for view in PAPER_CHAIN}
        routes = list(
            filter(None, link_views({view: Searchable(read_photo(file)) for view, file in files.items()}).values())
        )
        least, widest = min(route.confidence for route in routes), max(max(route.loop_errors) for route in routes)
        print(f"| {region} | {len(routes) + 1} of 6 | {least:.2f} | {widest:.2%} |")


def accuracy(data):
    iml = Iml(data)
    print("| Pairs | Tried | Right | No map | Wrong | Largest error, in box sides |\n|---|---|---|---|---|---|")
    row("Simulated, SIFT", simulated(iml, 500, "sift"))
    row("Simulated, SURF", simulated(iml, 300, "surf"))
    row("Simulated, every fault at its worst, SIFT", simulated(iml, 100, "sift", worst=True))
    row("Simulated, every fault at its worst, SURF", simulated(iml, 100, "surf", worst=True))
    real = list(overlapping(iml))
    row("Real, overlapping by 30% or more", [error for share, error in real if share >= 0.3])
    row("Real, overlapping by 8% to 30%", [error for share, error in real if share < 0.3])
    row("Real, unrelated", list(unrelated(iml, 200)))
    row("Patch in a simulated view of 20 times its area", list(patches(iml, 5, 4, 20)))
    row("Patch in a simulated view of 182 times its area", list(patches(iml, 14, 13, 20)))
    six_views(data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    accuracy(parser.parse_args().data)
