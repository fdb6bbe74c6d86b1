"""What the drawn copies of the raw downloads share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from malaria_bench.core.files import write_bytes, write_json
from malaria_bench.core.labels import Objects
from malaria_bench.data.builder import DRAWN_MARK_FILE
from malaria_bench.formats.photos import Pixels


@dataclass(frozen=True, kw_only=True)
class DrawnField:
    """The row that a build should make of one drawn photo."""

    file_name: str
    sample_id: str | None  # None where the source names no patient
    pixels: Pixels
    objects: Objects
    annotated: bool = True
    label: int | None = None
    config: str = "default"
    split: str | None = None  # None where the build chooses
    region_id: str | None = None


def mark_drawn(folder: Path, object_sizes: Mapping[str, float]) -> None:
    """Leave the file that stops a build from calling this download real."""
    write_json(folder / DRAWN_MARK_FILE, {"origin": "synthetic", "object_size": dict(object_sizes)})


def save_photo(path: Path, pixels: Pixels, *, orientation: int | None = None, **options: Any) -> None:
    """Store the pixels as they are. An EXIF `orientation` asks viewers to turn them."""
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    if path.suffix.lower() == ".jpg":
        options["quality"] = 90
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def save_lines(path: Path, lines: list[str], ending: str = "\n") -> None:
    write_bytes(path, "".join(line + ending for line in lines).encode())
