"""Training on more photos than fit in memory."""

import json
import threading
import weakref
from collections import Counter
from dataclasses import replace
from itertools import count

import msgspec
import numpy as np
import pytest

from malaria_bench import InputError
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import encode
from malaria_bench.training import tiles as tiles_module
from malaria_bench.training import waiting
from malaria_bench.training.examples import Example
from malaria_bench.training.photo_pool import PhotoPool
from malaria_bench.training.read_ahead import decoders, in_order
from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.scale import Camera, Scale
from malaria_bench.training.tiles import Tiles

VANILLA = resolve_recipe("vanilla").settings
SIDE = 147  # 16 such photos fit in a megabyte
SCALE = Scale(20, (Camera("d", SIDE, 20),))
PLAIN = {"tile": 32, "batch": 8, "photo_memory_mb": 1, "balance_colour": False, "colour_jitter": 0, "steps": 2500}


def photo(number, reads=None, categories=(1,)):
    """Its red is its number. Its objects lie in the middle."""
    pixels = np.random.default_rng(number).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
    pixels[..., 0] = number
    content = encode(pixels, ".bmp")

    def read():
        if reads is not None:
            reads.append(number)
        return content

    boxes = np.tile([63.0, 63, 20, 20], (len(categories), 1))
    return Example("d", SIDE, SIDE, read, Objects(boxes, np.array(categories, int), np.zeros(len(boxes), bool)))


def settings_of(**changes):
    return msgspec.structs.replace(VANILLA, **changes)


def tiles_of(examples, **settings):
    return Tiles(examples, SCALE, settings_of(**PLAIN | settings), 0)


def batch(tiles, step):
    return tiles.batch(step, np.random.default_rng([7, 7, step]))


def numbers(pixels):
    return pixels[:, 16, 16, 0].tolist()


@pytest.fixture(params=[1, 8], ids="{} cores".format)
def cores(request, monkeypatch):
    monkeypatch.setattr(tiles_module, "cores", lambda: request.param)
    monkeypatch.setattr("malaria_bench.training.read_ahead.cores", lambda: request.param)


@pytest.mark.parametrize(
    "settings", [{}, {"steps": None, "epochs": 1, "tile": 128}, {"whole_view": (160, 160)}], ids=str
)
def test_a_batch_is_the_same_whatever_was_read_ahead_of_it(cores, settings):
    examples = [photo(number) for number in range(60)]
    running = tiles_of(examples, **settings)
    for step in [*range(6), 3, 3, 4, 30]:
        (pixels, objects), (alone, its_objects) = batch(running, step), batch(tiles_of(examples, **settings), step)
        assert np.array_equal(pixels, alone)
        assert [each.boxes.tolist() for each in objects] == [each.boxes.tolist() for each in its_objects]


def test_two_batches_of_one_step_differ(cores):
    tiles, rng = tiles_of([photo(1)]), np.random.default_rng([7, 7, 0])
    assert not np.array_equal(tiles.batch(0, rng)[0], tiles.batch(0, rng)[0])


def test_a_small_pool_stays_bounded_and_decodes_each_photo_once(cores, monkeypatch):
    reads, alive, decode = [], weakref.WeakValueDictionary(), tiles_module.working_pixels

    def watched(example, *more):
        pixels = alive[id(example)] = decode(example, *more)
        return pixels

    monkeypatch.setattr(tiles_module, "working_pixels", watched)
    tiles, seen, most = tiles_of([photo(n, reads) for n in range(60)], object_share=1, stain_share=0), set(), 0
    for step in range(80):
        seen.update(numbers(batch(tiles, step)[0]))
        most = max(most, len(alive))
    assert 16 <= most <= 20  # the pool, an eighth more ahead, and those that a thread is still letting go of
    assert len(seen) >= 50
    assert max(Counter(reads).values()) == 1


def test_only_photos_that_give_a_tile_are_decoded():
    reads = []
    tiles = tiles_of([photo(n, reads) for n in range(200)], batch=1, photo_memory_mb=100)
    batch(tiles, 100)
    tiles.photos.pool.shutdown()
    assert 10 <= len(reads) <= 1 + tiles_module.STEPS_DECODED_AHEAD


def test_the_loop_asks_for_the_batches_that_were_cut_ahead(quick_train, monkeypatch):
    in_the_loop, cut = [], Tiles._cut

    def watched(self, order, *parts):
        if threading.current_thread() is threading.main_thread():
            in_the_loop.append(order.step)
        return cut(self, order, *parts)

    monkeypatch.setattr(tiles_module, "cores", lambda: 8)
    monkeypatch.setattr(Tiles, "_cut", watched)
    run = quick_train(budget=50, settings={"steps": 6})
    assert in_the_loop == [0]
    (line,) = [line for line in map(json.loads, (run / "log.jsonl").read_text().splitlines()) if "losses" in line]
    assert 0 < line["waiting"] < 1


def test_tiles_fall_on_photos_in_the_stated_shares():
    # Classes weigh the square root of their counts, 3 to 1. The other half of the tiles takes any photo.
    examples = [photo(0, categories=[1] * 9), photo(1, categories=[2]), photo(2, categories=[])]
    tiles = tiles_of(examples, batch=500, object_share=0.5, stain_share=0)
    drawn = Counter(number for step in range(4) for number in numbers(batch(tiles, step)[0]) if number < 3)
    shares = [drawn[number] / drawn.total() for number in range(3)]
    assert shares == pytest.approx([3 / 8 + 1 / 6, 1 / 8 + 1 / 6, 1 / 6], abs=0.035)


def test_a_damaged_photo_stops_the_step_that_uses_it(cores):
    with pytest.raises(InputError, match="a stored photo"):
        batch(tiles_of([replace(photo(0), read=lambda: b"no photo")]), 0)


def test_a_finished_stages_photos_are_freed_without_the_garbage_collector():
    tiles = tiles_of([photo(0)])
    batch(tiles, 0)
    tiles.photos.pool.shutdown()
    tiles.batches.pool.shutdown()
    left = weakref.ref(tiles)
    del tiles
    assert left() is None


@pytest.mark.parametrize("photos", [20_000, 400])
@pytest.mark.parametrize("whole_view", [None, (1756, 1482)])
def test_an_epoch_passes_all_of_a_large_dataset_through_the_pool(photos, whole_view):
    pool = PhotoPool([(1756, 1482)] * photos, settings_of(steps=None, epochs=1, whole_view=whole_view))
    assert pool.capacity < photos
    steps = np.linspace(0, pool.steps_per_epoch + 1, 2000).astype(int)
    assert len(np.unique(np.concatenate([pool.at(step) for step in steps]))) == photos


@pytest.mark.parametrize("limit", [{"steps": 100}, {"steps": None, "max_time": 60}], ids=str)
def test_a_run_of_limited_length_takes_large_photos_in_slowly_from_its_first_step(limit):
    pool = PhotoPool([(1756, 1482)] * 30_000, settings_of(**limit))
    assert pool.reached(100) <= 120
    assert len(pool.at(400)) == pool.capacity


def test_a_pass_keeps_its_order_and_reads_only_a_few_photos_ahead():
    taken = count()
    squares = in_order(lambda number: number**2, taken, 3)
    assert [next(squares) for _ in range(5)] == [0, 1, 4, 9, 16]
    assert next(taken) == 5 + 3
    assert list(in_order(str, range(2), 3)) == ["0", "1"]


def test_decoders_follow_the_cores_the_processes_and_the_size_of_the_photos(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    ibadan, scan = (replace(photo(0), width=width, height=height) for width, height in [(2560, 2160), (10_000, 10_000)])
    assert (decoders([ibadan]), decoders([ibadan, scan])) == (8, 1)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "")  # as a job script may leave it
    assert decoders([ibadan]) == 8
    for name, value in {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    assert decoders([ibadan]) == 4


def test_a_wait_inside_another_counts_once(monkeypatch):
    times = iter([0, 1, 2, 3, 4, 10, 20])
    monkeypatch.setattr(waiting, "perf_counter", lambda: next(times))
    share = waiting.WaitingShare()
    with waiting.waiting(), waiting.waiting():
        pass
    assert (share.lap(), share.lap()) == (0.3, 0)
