"""Writes the Parquet shards, several at a time, and keeps those that an interrupted build had finished."""

import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

import pyarrow.parquet as pq

from malaria_bench import __version__
from malaria_bench.building.fitting import Facts, fit
from malaria_bench.building.frames import FrameFinder
from malaria_bench.building.placing import Placed
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import atomic_file, read_json, write_json
from malaria_bench.core.labels import Classes
from malaria_bench.core.progress import note, progress_bar
from malaria_bench.core.ranks import cores
from malaria_bench.data.fingerprint import digest, fingerprint
from malaria_bench.data.schema import image_column, row_schema, to_table
from malaria_bench.formats.photos import suffix_of

SHARD_BYTES = 256 * 2**20
ROW_GROUP_BYTES, ROW_GROUP_ROWS = 8 * 2**20, 100  # reading one photo reads its whole row group
_MOST_WORKERS, _PHOTO_BYTES_IN_HAND = 4, 96 * 2**20
_SPARE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Plan:
    config: str
    split: str
    index: int
    rows: list[Placed]
    key: str  # changes with anything that would change the shard

    @property
    def size(self) -> int:
        return sum(row.raw.photo.size for row in self.rows)


@dataclass(frozen=True)
class Receipt:
    """Proof of a finished shard."""

    name: str  # within the dataset; it holds a hash of the content, or `datasets` would serve a stale cache
    size: int
    rows: list[Facts]


def plan_shards(placed: Mapping[tuple[str, str], list[Placed]], classes: Classes) -> list[Plan]:
    return [
        Plan(
            config, split, index, rows, digest([__version__, config, split, index, repr(classes), *map(_inputs, rows)])
        )
        for (config, split), every in placed.items()
        for index, rows in enumerate(_batches(every, SHARD_BYTES))
    ]


def _inputs(row: Placed) -> str:
    raw, objects = row.raw, row.raw.objects
    labels = [getattr(raw, each.name) for each in fields(raw) if each.name not in ("photo", "objects")]
    boxes = [array.tobytes().hex() for array in (objects.boxes, objects.categories, objects.crowd)]
    return digest(
        [str(raw.photo.path), raw.photo.size, raw.photo.stamp, row.image_id, row.fold, row.budget, labels, boxes]
    )


def _batches(rows: Sequence[Placed], most_bytes: int, most_rows: int | None = None) -> Iterator[list[Placed]]:
    batch: list[Placed] = []
    size = 0
    for row in rows:
        if batch and (size + row.raw.photo.size > most_bytes or len(batch) == most_rows):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += row.raw.photo.size
    yield batch


def shard_path(folder: Path, plan: Plan) -> Path:
    return folder / f"{plan.key}.parquet"


def write_shards(plans: Sequence[Plan], classes: Classes, folder: Path) -> list[Receipt]:
    receipts = _finished(plans, folder)
    pending = [plan for plan in plans if plan.key not in receipts]
    if receipts:
        note(f"Resuming: {len(receipts)} of {len(plans)} shards are already written.")
    needed, free = sum(plan.size for plan in pending) + _SPARE_BYTES, shutil.disk_usage(folder).free
    if needed > free:
        cause = f"needs {needed / 1e9:.2f} GB, and the disk has {free / 1e9:.2f} GB free"
        raise InputError(folder.parents[1], cause, "Free some space, or build on another disk with --root.")

    frames, stopping = FrameFinder([row.raw for plan in plans for row in plan.rows]), threading.Event()
    with progress_bar() as bar, ThreadPoolExecutor(_workers(plans)) as pool:
        task = bar.add_task("Copying photos", total=sum(len(plan.rows) for plan in pending))

        def advance(rows: int) -> None:
            if stopping.is_set():
                raise CancelledError
            bar.advance(task, rows)

        try:
            jobs = {pool.submit(_write, plan, classes, frames, folder, advance): plan for plan in pending}
            receipts |= {jobs[job].key: job.result() for job in as_completed(jobs)}
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
    return [receipts[plan.key] for plan in plans]


def _workers(plans: Sequence[Plan]) -> int:
    """Fewer for very large photos, since a worker holds several copies of one."""
    largest = max(row.raw.photo.size for plan in plans for row in plan.rows)
    return max(1, min(_MOST_WORKERS, cores(), _PHOTO_BYTES_IN_HAND // max(largest, 1)))


def _finished(plans: Sequence[Plan], folder: Path) -> dict[str, Receipt]:
    """Also deletes whatever else an earlier build left."""
    receipts = {}
    for plan in plans:
        with suppress(InputError, FileNotFoundError):
            receipt = read_json(folder / f"{plan.key}.json", Receipt)
            if shard_path(folder, plan).stat().st_size == receipt.size:
                receipts[plan.key] = receipt
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.stem not in receipts:
            path.unlink()
    return receipts


def _write(plan: Plan, classes: Classes, frames: FrameFinder, folder: Path, advance: Callable[[int], None]) -> Receipt:
    schema, path = row_schema(classes.names), shard_path(folder, plan)
    facts: list[Facts] = []
    # Photos are compressed already, and a dictionary or statistics of them would only cost time.
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with atomic_file(path) as scratch, pq.ParquetWriter(scratch, schema, **options) as writer:
        for rows in _batches(plan.rows, ROW_GROUP_BYTES, ROW_GROUP_ROWS):
            labels, photos, checked = zip(*(fit(row, frames) for row in rows), strict=True)
            paths = [f"{field.image_id}{suffix_of(content)}" for field, content in zip(labels, photos, strict=True)]
            writer.write_table(to_table(labels, image_column(photos, paths), schema))
            facts += checked
            advance(len(rows))
    content_hash = fingerprint((each.digest + each.pixels_digest for each in facts), classes)
    receipt = Receipt(f"{plan.config}/{plan.split}-{plan.index:05d}-{content_hash}.parquet", path.stat().st_size, facts)
    write_json(folder / f"{plan.key}.json", receipt)
    return receipt
