"""One shuffled pass over a training split through a `DataLoader`, beside stock `datasets` on the same shards."""

import shutil
from pathlib import Path

from timing.case import PRINTED, Case, Job, timed
from timing.phone_photos import draw_download

BATCH = 4


def prepare(inputs: Path, photos: int) -> str:
    import datasets

    from malaria_bench import build

    datasets.disable_progress_bars()
    draw_download(inputs / "raw", photos)
    folder = build("films", inputs / "raw", format="coco", root=inputs)
    shutil.rmtree(inputs / "raw")
    cached = datasets.load_dataset(str(Path(folder)), split="train", cache_dir=str(inputs / "cache"))
    return f"{len(cached)} photos of 12 megapixels"


def _take_in(batches) -> None:
    photos = boxes = 0
    for batch in batches:
        photos += len(batch["image"])
        boxes += sum(len(objects["bbox"]) for objects in batch["objects"])
    print(f"{photos} photos, {boxes:,} boxes")


def python(inputs: Path) -> None:
    from torch.utils.data import DataLoader

    from malaria_bench import load

    with timed():
        _take_in(DataLoader(load("films", root=inputs), BATCH, shuffle=True))


def _collate(rows: list[dict]) -> dict:
    import torch

    return {"image": torch.stack([row["image"] for row in rows]), "objects": [row["objects"] for row in rows]}


def _stock(inputs: Path, workers: int) -> None:
    """With the copy in its cache already made."""
    import datasets
    from torch.utils.data import DataLoader

    with timed():
        train = datasets.load_dataset(
            str(inputs / "malaria_bench/films"), split="train", cache_dir=str(inputs / "cache")
        )
        _take_in(DataLoader(train.with_format("torch"), BATCH, shuffle=True, collate_fn=_collate, num_workers=workers))


def stock(inputs: Path) -> None:
    _stock(inputs, 0)


def stock_with_workers(inputs: Path) -> None:
    _stock(inputs, 2)


def outcome(inputs: Path, out: Path) -> str:
    return (out / PRINTED).read_text().strip()


PEERS = {"`load_dataset`, cached, with two workers": stock_with_workers, "`load_dataset`, cached": stock}
JOB = Job({"small": 24, "large": 96}, prepare, [Case("`load`", None, python, PEERS, outcome)])
