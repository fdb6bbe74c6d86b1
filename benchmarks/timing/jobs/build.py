"""`build` from COCO, beside the steps by which `datasets` turns a folder of photos into Parquet."""

import subprocess
from pathlib import Path

from timing.case import Case, Job, timed
from timing.phone_photos import draw_download

SHARD_BYTES = 500e6  # the default of `push_to_hub`


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def prepare(inputs: Path, photos: int) -> str:
    draw_download(inputs / "raw", photos)
    return f"{photos:,} photos of 12 megapixels, {size_of(inputs) / 1e9:.2g} GB"


def command(inputs: Path) -> list[object]:
    return ["build", "films", "--format", "coco", "--raw", inputs / "raw"]


def python(inputs: Path) -> None:
    from malaria_bench import build

    with timed():
        build("films", inputs / "raw", format="coco")


def imagefolder_to_parquet(inputs: Path) -> None:
    """The steps of `push_to_hub`, without the upload. `to_parquet` alone would store paths, not photos."""
    import datasets
    from datasets.table import embed_table_storage

    shards = int(size_of(inputs) / SHARD_BYTES) + 1
    with timed():
        dataset = datasets.load_dataset("imagefolder", data_dir=str(inputs / "raw" / "images"))["train"]
        for index in range(shards):
            shard = dataset.shard(shards, index, contiguous=True).with_format("arrow")
            shard = shard.map(embed_table_storage, batched=True, batch_size=100, keep_in_memory=True)
            shard.to_parquet(f"{index}.parquet", batch_size=100)


def copy(inputs: Path) -> None:
    with timed():
        subprocess.run(["cp", "-r", inputs / "raw", "raw"], check=True)


def outcome(inputs: Path, out: Path) -> str:
    if size_of(out) < 0.95 * size_of(inputs):
        raise RuntimeError("The photos were not stored.")
    return f"{size_of(out) / 1e9:.2g} GB"


PEERS = {"`datasets`, `imagefolder` to Parquet": imagefolder_to_parquet, "`cp -r`": copy}
JOB = Job({"small": 48, "large": 540, "huge": 2707}, prepare, [Case("`build`", command, python, PEERS, outcome)])
