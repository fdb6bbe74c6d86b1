"""Photos in, 8-bit RGB out."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, IMAGELENGTH, IMAGEWIDTH, TiffImageFile

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.core.limits import MAX_PHOTO_BYTES, LimitError, read_bounded
from malaria_bench.formats.containers import bare_jpeg, bare_png, bare_tiff
from malaria_bench.formats.orientation import turn_upright, upright_size

Pixels = NDArray[np.uint8]

PHOTO_SUFFIXES = (".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_PIXELS = 120_000_000
MAX_SIDE = 65_500  # the most that a JPEG can have

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_SUFFIX_BY_START = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"II": ".tiff", b"MM": ".tiff"}
# Beside a colour flag, these set the size alone.
_REDUCED_JPEG = {factor: getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{factor}") for factor in (8, 4, 2)}
_PNG_DEPTH_BYTE = 24
_FETCH_AGAIN = "Copy or download it again, or remove it."
_TOO_LARGE = (
    f"has more than {MAX_PIXELS // 10**6} megapixels, or a side above {MAX_SIDE:,} pixels",
    "Cut it into fields.",
)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit
warnings.filterwarnings("ignore", "Corrupt EXIF data", module="PIL")  # a damaged photo is refused by name


@dataclass(frozen=True)
class BarePhoto:
    """One page of 8-bit RGB with no metadata, so that every decoder shows the same pixels."""

    content: bytes
    width: int
    height: int
    orientation: int  # the EXIF orientation that was dropped; the pixels stay as stored
    converted_from: str | None = None  # set where the pixels had to be encoded again, losslessly


def bare_photo(content: bytes, where: object) -> BarePhoto:
    with _blaming(where):
        photo = _strip(content, where)
        if photo.converted_from is None:
            _check_compressed_tiff(photo.content)
            return photo
        encoded = encode(_convert(photo.content), ".png")
        return BarePhoto(encoded, photo.width, photo.height, photo.orientation, photo.converted_from)


def read_photo(path: PathLike, size: tuple[int, int] | None = None) -> Pixels:
    """A loose photo as (height, width, 3) RGB, turned upright by its EXIF orientation, and then of `size` if given."""
    photo = _open_loose(path)
    stored = upright_size(*size, photo.orientation) if size else None
    with _blaming(path):
        pixels = _convert(photo.content) if photo.converted_from else _decode_at_least(photo.content, stored, path)
    upright = turn_upright(pixels, photo.orientation)
    return resize(upright, size) if size else upright


def photo_size(path: PathLike) -> tuple[int, int]:
    """A loose photo's upright (width, height), without decoding it."""
    photo = _open_loose(path)
    return upright_size(photo.width, photo.height, photo.orientation)


def _open_loose(path: PathLike) -> BarePhoto:
    content = read_bounded(Path(path), MAX_PHOTO_BYTES)
    with _blaming(path):
        return _strip(content, path)


def decode(content: bytes, size: tuple[int, int] | None = None, *, where: object = "a stored photo") -> Pixels:
    """A dataset's photo as (height, width, 3) RGB, resized to `size` = (width, height) if that is given."""
    pixels = _decode_at_least(content, size, where)
    return resize(pixels, size) if size else pixels


def _decode_at_least(content: bytes, size: tuple[int, int] | None, where: object) -> Pixels:
    """A JPEG is decoded at a half, a quarter or an eighth of its size, where that still covers `size`."""
    with _blaming(where):
        image = _open(content, where)
        if image.info.get("compression") == "raw" and image.mode == "RGB":  # a TIFF: OpenCV takes five times as long
            return np.array(image)
    flag = cv2.IMREAD_COLOR_RGB
    if size and suffix_of(content) == ".jpg":
        shrink = min(image.width / size[0], image.height / size[1])
        flag |= next((reduced for factor, reduced in _REDUCED_JPEG.items() if factor <= shrink), 0)
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flag | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise InputError(where, "is a damaged image (its pixels cannot be decoded)", _FETCH_AGAIN)
    return np.asarray(pixels, np.uint8)


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """To `size` = (width, height), without aliasing."""
    if size == pixels.shape[1::-1]:
        return pixels
    method = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=method), np.uint8)


def encode(pixels: Pixels, suffix: str) -> bytes:
    """RGB pixels as a file of the kind that `suffix` names."""
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def suffix_of(content: bytes) -> str:
    """The suffix that fits a dataset's photo, which may differ from its source's."""
    return _SUFFIX_BY_START.get(content[:2], "")


def _open(content: bytes, where: object) -> Image.Image:
    """Reads the header only."""
    image = Image.open(BytesIO(content), formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise LimitError(where, *_TOO_LARGE)
    return image


@contextmanager
def _blaming(where: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(where, *_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise InputError(where, f"is not a readable {', '.join(_FORMATS[:-1])} or WebP image", _FETCH_AGAIN) from error
    except (
        OSError,
        ValueError,
        SyntaxError,
        TypeError,
        LookupError,
        ArithmeticError,
        struct.error,
        cv2.error,
    ) as error:
        raise InputError(where, f"is a damaged image ({error})", _FETCH_AGAIN) from error


def _strip(content: bytes, where: object) -> BarePhoto:
    """Drop the metadata. `converted_from` is set where the pixels still have to be converted."""
    image = _open(content, where)
    (width, height), depth = image.size, 8
    # A PNG's own getexif decodes the pixels, in case the tag follows them.
    exif = Image.Image.getexif(image) if image.format == "PNG" and b"eXIf" not in content[-65536:] else image.getexif()
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    kind = None if image.mode == "RGB" else f"{image.mode} pixels"
    if isinstance(image, TiffImageFile):
        tags = image.tag_v2
        width, height, depth = tags[IMAGEWIDTH], tags[IMAGELENGTH], tags.get(BITSPERSAMPLE, (1,))[0]
        content = bare_tiff(content, tags)
    elif image.format == "PNG":
        content, depth = bare_png(content), content[_PNG_DEPTH_BYTE]
    elif image.format in ("JPEG", "MPO"):
        content = bare_jpeg(content)
    else:
        kind = image.format
    kind = f"{depth}-bit pixels" if depth > 8 else kind
    return BarePhoto(content, width, height, int(orientation) if orientation in range(1, 9) else 1, kind)


def _check_compressed_tiff(content: bytes) -> None:
    """It has no checksums or end marker, so only decoding shows the damage that would stop a later reader."""
    if suffix_of(content) == ".tiff" and (image := Image.open(BytesIO(content))).info["compression"] != "raw":
        image.load()


def _convert(content: bytes) -> Pixels:
    image = Image.open(BytesIO(content))
    if image.mode.startswith(("I", "F")):
        return np.repeat(_to_8_bits(np.asarray(image))[..., None], 3, axis=2)
    if image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF"):
        # Pillow keeps only the high byte of 16-bit colour, which is nearly black from a 12-bit camera.
        deep = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        if deep is not None and deep.dtype != np.uint8:
            return _to_8_bits(deep[..., ::-1])
    return np.array(image.convert("RGB"))


def _to_8_bits(values: NDArray[Any]) -> Pixels:
    """Scale by the narrowest usual range that holds the values: a film's background is near its camera's white."""
    brightest = float(np.max(values, where=np.isfinite(values), initial=0))
    white = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if brightest <= top), brightest)
    pixels = np.empty(values.shape, np.uint8)
    for band in (slice(top, top + 256) for top in range(0, len(values), 256)):  # so that no photo is held as floats
        pixels[band] = (
            (np.nan_to_num(values[band], posinf=white).clip(0) * np.float32(255 / white)).clip(0, 255).round()
        )
    return pixels
