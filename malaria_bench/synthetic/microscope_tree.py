"""Turns a built dataset into a six-view tree in M5's layout, with the exact map to every view."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from malaria_bench.core.files import PathLike, write_bytes, write_json
from malaria_bench.core.folders import check_ours, staged_entries
from malaria_bench.core.labels import Field
from malaria_bench.core.progress import track
from malaria_bench.data.builder import DRAWN_MARK_FILE
from malaria_bench.data.store import StoredDataset, open_dataset
from malaria_bench.formats.photos import decode, encode, suffix_of
from malaria_bench.formats.voc import format_voc
from malaria_bench.sources.drawn import DrawnMark
from malaria_bench.synthetic.microscope import Optics, photograph
from malaria_bench.transfer.annotations import place_of
from malaria_bench.transfer.boxes import move_objects

MAPS_FILE = "maps.json"
MAPS_VERSION = 1
_SCALES = {"1000x": 1.0, "400x": 0.4, "100x": 0.1}
_SMALLEST_SIDE = 256  # M5's own 100x views are larger still
_BLUR_PER_SIDE = 1 / 320


def _scale(magnification: str, field: Field) -> float:
    return max(_SCALES[magnification], min(_SMALLEST_SIDE / max(field.width, field.height), 1))


def _costly(scale: float, rng: np.random.Generator) -> Optics:
    shift = tuple(rng.uniform(-0.005, 0.005, 2))
    return Optics(scale=scale, field=0.96, turn=rng.uniform(-1, 1), shift=shift, vignetting=0.05, noise=1)


def _cheap(scale: float, side: int, severity: float, rng: np.random.Generator) -> Optics:
    blur, contrast, saturation, tint, vignetting = severity * rng.uniform(0.75, 1.25, 5)
    return Optics(
        scale=scale,
        field=0.8,
        turn=rng.uniform(-8, 8),
        shift=tuple(rng.uniform(-0.02, 0.02, 2)),
        blur=blur * side * _BLUR_PER_SIDE,
        contrast=0.6**contrast,
        saturation=0.6**saturation,
        tint=(1.04**tint, 0.97**tint, 0.82**tint),
        vignetting=0.25 * vignetting,
        noise=3 * severity,
    )


def _write_region(
    tree: Path,
    region: str,
    split: str,
    field: Field,
    content: bytes,
    views: dict[str, Optics | None],
    names: tuple[str, ...],
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Returns each view's map. A view with no optics is the photo itself."""
    photo, maps = decode(content), {}
    for view, optics in views.items():
        pixels, matrix = photograph(photo, optics, rng) if optics else (photo, np.eye(3))
        encoded = encode(pixels, ".jpg") if optics else content
        place, stem = place_of(view, split), f"{region}_{view.partition('-')[2]}"
        name, (height, width) = stem + suffix_of(encoded), pixels.shape[:2]
        write_bytes(tree / "Images" / place / name, encoded)
        if field.annotated:
            objects = field.objects[~field.objects.crowd]  # M5's XML has no crowds
            objects = move_objects(objects, matrix, (width, height)).objects if optics else objects
            seen = replace(field, file_name=name, width=width, height=height, objects=objects)
            write_bytes(tree / "Annotations" / place / f"{stem}.xml", format_voc(seen, names))
        maps[view] = matrix.tolist()
    return maps


def _views(field: Field, severity: float, rng: np.random.Generator) -> dict[str, Optics | None]:
    side = max(field.width, field.height)
    costly = {f"hcm-{name}": _costly(_scale(name, field), rng) for name in _SCALES}
    cheap = {f"lcm-{name}": _cheap(_scale(name, field), side, severity, rng) for name in _SCALES}
    return costly | cheap | {"hcm-1000x": None}


def _mark(stored: StoredDataset) -> DrawnMark:
    manifest, split = stored.manifest, stored.split(stored.split_names[0])
    sizes = {
        f"{microscope}-{name}": split.object_size * _scale(name, split.fields[0])
        for microscope in ("hcm", "lcm")
        for name in _SCALES
        if split.object_size
    }
    return DrawnMark(
        origin="synthetic" if manifest.origin == "synthetic" else "simulated",
        object_size=sizes,
        classes=tuple(map(str.casefold, manifest.classes)),  # as M5's reader reads them
        white_cells=manifest.white_cells,
        partly_labelled=manifest.partly_labelled,
    )


def simulate_tree(
    dataset: PathLike,
    out: PathLike,
    *,
    severity: float = 1.0,
    limit: int | None = None,
    seed: int = 0,
    root: PathLike | None = None,
) -> int:
    """Each field becomes a region's HCM 1000x view, in its own split. Returns the number of regions.

    `severity`, from 0 to 2, scales the cheap microscope's faults. `limit` is the most regions in a split.
    """
    stored, out = open_dataset(dataset, root), Path(out)
    slides: dict[str, int] = {}
    regions = {}
    with staged_entries(out) as tree:
        check_ours(out, MAPS_FILE)
        (tree / "Annotations").mkdir()
        for split_number, name in enumerate(stored.split_names):
            split = stored.split(name)
            fields = split.fields[:limit]
            photos = track(split.photos(range(len(fields))), f"Simulating {name}", len(fields))
            for row, (field, content) in enumerate(zip(fields, photos, strict=True)):
                rng = np.random.default_rng([seed, split_number, row])
                region = f"Malaria_CM{slides.setdefault(field.sample_id, len(slides) + 1)}_{name}{row:05d}"
                views = _views(field, severity, rng)
                maps = _write_region(tree, region, name, field, content, views, stored.classes.names, rng)
                regions[region] = {"source": field.file_name, "sample_id": field.sample_id, "maps": maps}
        write_json(tree / DRAWN_MARK_FILE, _mark(stored))
        write_json(
            tree / MAPS_FILE, {"format_version": MAPS_VERSION, "severity": severity, "seed": seed, "regions": regions}
        )
    return len(regions)
