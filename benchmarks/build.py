"""Times `malaria-bench build` on a stand-in of 12-megapixel JPEGs, beside `datasets` and `cp -r`.

    python benchmarks/build.py [--gigabytes 5] [--rounds 2] [--folder DIR]

Needs twice the stand-in's size in free disk. Prints a Markdown table of medians. The photos are in the page cache for
every route, and no route waits for the disk to flush.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WIDTH, HEIGHT, BOXES, FIELDS_PER_SAMPLE = 4032, 3024, 45, 12
SHARD_BYTES = 500e6  # the default of `push_to_hub`


def draw(raw: Path, gigabytes: float) -> None:
    """One drawn film, as about 2 MB of JPEG with EXIF. Each copy differs in its quantisation table."""
    from io import BytesIO

    import numpy as np
    from PIL import ExifTags, Image

    from malaria_bench.synthetic.thick import Patient, draw_thick

    rng = np.random.default_rng(0)
    film = draw_thick(rng, Patient.random(rng, infected=True), (WIDTH // 4, HEIGHT // 4), side=40)
    exif, encoded = Image.Exif(), BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.tile(film.pixels, (4, 4, 1))).save(encoded, "JPEG", quality=94, exif=exif)
    photo = bytearray(encoded.getvalue())
    table_end = photo.index(b"\xff\xdb") + 69
    (raw / "images").mkdir(parents=True)
    images, annotations, metadata = [], [], []
    for number in range(round(gigabytes * 1e9 / len(photo))):
        photo[table_end - 3 : table_end] = [1 + number // 100**place % 100 for place in range(3)]
        name, sample = f"{number:06d}.jpg", f"p{number // FIELDS_PER_SAMPLE}"
        (raw / "images" / name).write_bytes(photo)
        boxes = np.column_stack([rng.uniform(0, HEIGHT - 40, (BOXES, 2)).round(1), np.full((BOXES, 2), 40)]).tolist()
        images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT, "sample_id": sample})
        annotations += [{"image_id": number, "category_id": 1, "bbox": box} for box in boxes]
        metadata.append({"file_name": name, "sample_id": sample, "objects": {"bbox": boxes, "category": [1] * BOXES}})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "parasite"}]}
    (raw / "annotations.json").write_text(json.dumps(coco | {"info": {"origin": "synthetic"}}))
    (raw / "images" / "metadata.jsonl").write_text("\n".join(map(json.dumps, metadata)))


def imagefolder_to_parquet(raw: Path, out: Path) -> None:
    """The steps of `push_to_hub`, without the upload. `to_parquet` alone would store paths, not photos."""
    import datasets
    from datasets.table import embed_table_storage

    dataset = datasets.load_dataset("imagefolder", data_dir=str(raw / "images"), cache_dir=str(out / "cache"))["train"]
    shards = int(size_of(raw) / SHARD_BYTES) + 1
    for index in range(shards):
        shard = dataset.shard(shards, index, contiguous=True).with_format("arrow")
        shard = shard.map(embed_table_storage, batched=True, batch_size=100, keep_in_memory=True)
        shard.to_parquet(out / f"{index}.parquet", batch_size=100)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure(command: list[object], raw: Path, out: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    out.mkdir()
    os.sync()
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        offline = os.environ | {"HF_HUB_OFFLINE": "1"}
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=offline)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status or size_of(out) < 0.95 * size_of(raw):
            log.seek(0)
            sys.exit(f"{command} did not copy the photos:\n{log.read().decode()}")
    shutil.rmtree(out)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def compare(folder: Path, gigabytes: float, rounds: int) -> None:
    raw, out, this = folder / "raw", folder / "out", [sys.executable, __file__, "--folder", folder, "--step"]
    # In a process of its own: a child's peak memory would start from this one's.
    subprocess.run([*this, "draw", "--gigabytes", str(gigabytes)], check=True)
    build = [sys.executable, "-m", "malaria_bench", "build", "stand-in", "--format", "coco"]
    routes = {
        "`malaria-bench build`": [*build, "--raw", raw, "--root", out],
        "`datasets`, `imagefolder` to Parquet": [*this, "imagefolder"],
        "`cp -r`": ["cp", "-r", raw, out],
    }
    runs = [[measure(command, raw, out) for command in routes.values()] for _ in range(rounds)]
    medians = [
        [statistics.median(figures) for figures in zip(*route, strict=True)] for route in zip(*runs, strict=True)
    ]
    photos = len(list(raw.glob("images/*.jpg")))
    print(f"{photos:,} photos, {size_of(raw) / 1e9:.1f} GB, {os.cpu_count()} cores, median of {rounds}.\n")
    print("| Route | Seconds | Against `build` | CPU seconds | Peak memory, MB |\n|---|--:|--:|--:|--:|")
    for name, (seconds, cpu, megabytes) in zip(routes, medians, strict=True):
        print(f"| {name} | {seconds:.1f} | {seconds / medians[0][0]:.2f}× | {cpu:.1f} | {megabytes:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="where to work; the system's temporary folder by default")
    parser.add_argument("--step", choices=["draw", "imagefolder"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step == "draw":
        draw(options.folder / "raw", options.gigabytes)
    elif options.step == "imagefolder":
        imagefolder_to_parquet(options.folder / "raw", options.folder / "out")
    else:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            compare(Path(folder), options.gigabytes, options.rounds)


if __name__ == "__main__":
    main()
