"""Seconds per large photo, decoding included, beside a plain float32 pass; and the AP that the shortcuts cost.

    python benchmarks/prediction.py RUN DATASET [--split test]

RUN was trained on DATASET. docs/benchmarks.md gives the method.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
from timing.plain_prediction import PlainDetector

import malaria_bench
from malaria_bench.data.store import StoredSplit, open_dataset
from malaria_bench.formats.photos import Pixels, decode, resize
from malaria_bench.formats.submissions import write_submission
from malaria_bench.training.device import choose_compute
from malaria_bench.training.predict import load_finder
from malaria_bench.training.run import Run
from malaria_bench.training.sizing import Photo, ScaledFinder
from malaria_bench.training.split_prediction import gather, split_photos

LARGE_PIXELS, YARDSTICK_ZOOM, TURNS = 10e6, 0.5, 3


def in_float32(ours: ScaledFinder, **settings: object) -> ScaledFinder:
    changed = msgspec.structs.replace(ours.finder.settings, **settings)
    return replace(ours, finder=replace(ours.finder, compute=choose_compute("cpu", "float32"), settings=changed))


def decode_in_full(split: StoredSplit, row: int, shape: tuple[int, int]) -> Pixels:
    return resize(decode(split.photo(row)), shape)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    run, split = Run(options.run), open_dataset(options.dataset).split(options.split)
    ours, photos = load_finder(run, run.read_finished(), "cpu"), split_photos(split)
    sizes = ours.object_sizes(photos, ours.scale.cameras, None)
    in_full = [replace(photo, load=partial(decode_in_full, split, row)) for row, photo in enumerate(photos)]
    large = [row for row, photo in enumerate(photos) if photo.width * photo.height >= LARGE_PIXELS]

    def ap50(finder: ScaledFinder, given: list[Photo]) -> str:
        found = gather(finder.find_each(given, sizes), [f.image_id for f in split.fields], ours.classes, split.classes)
        with tempfile.TemporaryDirectory() as folder:
            write_submission(file := Path(folder, "found.parquet"), found, split.fields, split.classes)
            return f"{malaria_bench.evaluate(file, options.dataset, split=options.split)['ap50']:.3f}"

    def on_large(finder: ScaledFinder, given: list[Photo]) -> Callable[[], object]:
        return partial(finder.find_each, [given[row] for row in large], [sizes[row] for row in large])

    contenders = {
        "`predict`": (ours, photos),
        "`predict` with `second_look_mp=0`": (replace(ours, finder=ours.finder.with_one_look()), photos),
        "`predict` in float32, as on a CPU without bfloat16": (in_float32(ours), photos),
        # Any `whole_view` makes the finder take a photo in one piece.
        "The same weights: float32, decoded in full, in one piece": (in_float32(ours, whole_view=(32, 32)), in_full),
    }
    yardstick = PlainDetector()
    work = {name: on_large(*each) for name, each in contenders.items()}
    work["The yardstick"] = lambda: [yardstick(split.photo(row), YARDSTICK_ZOOM) for row in large]
    scores = {name: ap50(*each) for name, each in contenders.items()}
    turns = [{name: seconds(each) / len(large) for name, each in work.items()} for _ in range(TURNS)]
    times = {name: statistics.median(turn[name] for turn in turns) for name in work}
    print(f"| {len(large)} large photos | Seconds per photo | Speed-up | AP50, all {len(photos)} photos |")
    print("|---|--:|--:|--:|")
    for name, taken in times.items():
        print(f"| {name} | {taken:.3f} | {times['The yardstick'] / taken:.1f}× | {scores.get(name, '')} |")


if __name__ == "__main__":
    main()
