"""Trains on a stand-in for Ibadan under a cap on memory, and on a few of its photos, which fit.

    python benchmarks/stream.py [--photos 30000] [--tiff] [--seconds 60] [--folder DIR] [ARGUMENTS OF train...]

The stand-in's drawn photos have Ibadan's count and size, and all are boxed and in `train`. They are JPEGs of a fifth
of a megabyte, where Ibadan's are TIFFs of 17 MB: `--tiff` takes 420 of those instead. Either needs 15 GB of disk while
it is built and half of that afterwards. A stand-in in `--folder` is used again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import psutil
from timing.measure import BYTES_PER_RSS_UNIT

WIDTH, HEIGHT, PARASITE_SIDE, FIELDS_PER_SAMPLE = 2560, 2160, 42.5, 100
PARASITES = 3.4  # in the drawing's reference field, which gives Ibadan's 16 in a photo
PHOTOS, TIFF_PHOTOS, FEW_PHOTOS, DISTINCT_PHOTOS, HELD_OUT = 30_000, 420, 16, 12, 4
CAP_BYTES, SAMPLE_SECONDS = 4e9, 0.1
COMMAND = [sys.executable, "-m", "malaria_bench"]


def draw_photos(tiff: bool) -> list[tuple[bytes, list[dict]]]:
    """Each is one drawn quarter, four times over, with its COCO annotations."""
    from dataclasses import replace

    import numpy as np
    from PIL import Image

    from malaria_bench.synthetic.thick import Patient, draw_thick

    rng, photos = np.random.default_rng(0), []
    for _ in range(DISTINCT_PHOTOS):
        patient = replace(Patient.random(rng, infected=True), parasites=PARASITES)
        film, encoded = draw_thick(rng, patient, (WIDTH // 2, HEIGHT // 2), side=PARASITE_SIDE), BytesIO()
        options = {"format": "TIFF"} if tiff else {"format": "JPEG", "quality": 73, "optimize": True}
        Image.fromarray(np.tile(film.pixels, (2, 2, 1))).save(encoded, **options)
        annotations = [
            {"bbox": np.add(box, (left, top, 0, 0)).round(1).tolist(), "category_id": int(category)}
            for box, category in zip(film.objects.boxes, film.objects.categories, strict=True)
            for left in (0, WIDTH // 2)
            for top in (0, HEIGHT // 2)
        ]
        photos.append((encoded.getvalue(), annotations))
    return photos


def write_download(raw: Path, count: int, tiff: bool) -> None:
    """Each copy differs in three bytes: a TIFF's last pixel, or the end of a JPEG's first quantisation table."""
    photos = draw_photos(tiff)
    (raw / "images").mkdir(parents=True)
    for split, numbers in {"train": range(count), "val": range(count, count + HELD_OUT)}.items():
        images, annotations = [], []
        for number in numbers:
            content, boxes = photos[number % len(photos)]
            end = len(content) if tiff else content.index(b"\xff\xdb") + 69
            mark = bytes(1 + number // 100**place % 100 for place in range(3))
            name = f"{number:05}.{'tiff' if tiff else 'jpg'}"
            (raw / "images" / name).write_bytes(content[: end - 3] + mark + content[end:])
            sample = f"{split}-{number // FIELDS_PER_SAMPLE}"
            images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT, "sample_id": sample})
            annotations += [box | {"image_id": number} for box in boxes]
        categories = [{"id": 1, "name": "parasite"}, {"id": 2, "name": "wbc"}]
        coco = {"info": {"origin": "synthetic"}, "images": images, "annotations": annotations, "categories": categories}
        (raw / f"{split}.json").write_text(json.dumps(coco))


def stand_in(folder: Path, count: int, tiff: bool) -> Path:
    name, raw = f"{'tiff' if tiff else 'jpeg'}-{count}", folder / "raw"
    if not (built := folder / "malaria_bench" / name).exists():
        shutil.rmtree(raw, ignore_errors=True)
        with ProcessPoolExecutor(1) as helper:  # a child's peak memory starts from its parent's
            helper.submit(write_download, raw, count, tiff).result()
        peak = run_capped(["build", name, "--format", "coco", "--raw", raw, "--root", folder])
        print(f"Built {name} in {peak / 1e9:.2f} GB of memory.", file=sys.stderr)
        shutil.rmtree(raw)
    return built


def run_capped(arguments: list[object]) -> int:
    """The peak resident bytes: the larger of the kernel's figure for the process, and samples of its whole tree."""
    process, peak = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0] and peak <= CAP_BYTES:
        with suppress(psutil.NoSuchProcess):
            tree = [process, *process.children(recursive=True)]
            if (peak := max(peak, sum(each.memory_info().rss for each in tree))) > CAP_BYTES:
                for each in tree:
                    each.kill()
        time.sleep(SAMPLE_SECONDS)
    pid, status, usage = ended
    peak = max(peak, usage.ru_maxrss * BYTES_PER_RSS_UNIT if pid else 0)
    if status or peak > CAP_BYTES:
        sys.exit(f"`{arguments[0]}` failed, at {peak / 1e9:.2f} GB of the {CAP_BYTES / 1e9:.0f} GB allowed.")
    return peak


def leave_the_page_cache(shards: list[Path]) -> None:
    """So that photos come from the disk, as those of a dataset larger than memory do."""
    os.sync()
    for shard in shards if hasattr(os, "posix_fadvise") else []:
        with shard.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(dataset: Path, arguments: list[str]) -> str:
    """A row of the table."""
    shards = list(dataset.rglob("*.parquet"))
    leave_the_page_cache(shards)
    with tempfile.TemporaryDirectory(dir=dataset.parents[1]) as folder:
        run, start = Path(folder) / "run", time.perf_counter()
        peak = run_capped(["train", *arguments, "--data", dataset, "--out", run])
        whole = time.perf_counter() - start
        log = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
    waited = trained = before = 0.0
    for line in log:
        if "waiting" in line:  # a share of the time since the line before
            trained += line["seconds"] - before
            waited += line["waiting"] * (line["seconds"] - before)
        before = line["seconds"]
    steps = sum({line["stage"]: line["step"] for line in log if "step" in line}.values())
    last = [line for line in log if "photos_reached" in line][-1]
    cells = [
        f"{last['photos']:,}",
        f"{sum(shard.stat().st_size for shard in shards) / 1e9:.2g}",
        f"{3 * WIDTH * HEIGHT * last['photos'] / 1e9:.3g}",
        f"{peak / 1e9:.2f}",
        f"{waited / trained:.1%}",
        f"{last['photos_reached']:,}",
        f"{steps / trained:.1f}",
        f"{whole - before:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=int, help=f"default: {PHOTOS}, or {TIFF_PHOTOS} with --tiff")
    parser.add_argument("--tiff", action="store_true", help="uncompressed, as Ibadan's")
    parser.add_argument("--recipe", default="vanilla")
    parser.add_argument("--seconds", type=float, default=60, help="of each run; 0 for the recipe's own length")
    parser.add_argument("--folder", type=Path, help="where to keep the stand-in; a temporary folder by default")
    options, rest = parser.parse_known_args()
    arguments = [options.recipe, *[f"--max-time={options.seconds}"] * bool(options.seconds), *rest]
    with tempfile.TemporaryDirectory() as scratch:
        counts = options.photos or (TIFF_PHOTOS if options.tiff else PHOTOS), FEW_PHOTOS
        datasets = [stand_in(options.folder or Path(scratch), count, options.tiff) for count in counts]
        rows = [measure(dataset, arguments) for dataset in datasets]
    print(f"`train {' '.join(arguments)}` on drawn {'TIFF' if options.tiff else 'JPEG'}s, {os.cpu_count()} cores.\n")
    print("| Photos | On disk, GB | Pixels, GB | Peak memory, GB | Waiting | Photos reached | Steps/s | Start-up, s |")
    print("|--:" * 8 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
