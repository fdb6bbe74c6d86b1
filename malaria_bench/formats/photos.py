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
from malaria_bench.formats.containers import bare_jpeg, bare_png, bare_tiff
from malaria_bench.formats.orientation import turn_upright

Pixels = NDArray[np.uint8]

PHOTO_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_PIXELS = 120_000_000
MAX_PHOTO_BYTES = 512 * 2**20

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_SUFFIX_BY_START = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"II": ".tiff", b"MM": ".tiff"}
_REDUCED_JPEG = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_PNG_DEPTH_BYTE = 24
_FETCH_AGAIN = "Copy or download it again, or remove it."
_TOO_LARGE = f"has more than {MAX_PIXELS // 10**6} megapixels", "Cut it into fields."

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


def read_photo(path: PathLike) -> Pixels:
    """A loose photo as (height, width, 3) RGB, turned upright by its EXIF orientation."""
    try:
        check_file_size(Path(path).stat().st_size, path)
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from error
    with _blaming(path):
        photo = _strip(content, path)
        pixels = _convert(photo.content) if photo.converted_from else decode(photo.content, where=path)
    return turn_upright(pixels, photo.orientation)


def decode(content: bytes, size: tuple[int, int] | None = None, *, where: object = "a stored photo") -> Pixels:
    """A dataset's photo as (height, width, 3) RGB, resized to `size` = (width, height) if that is given."""
    flag = cv2.IMREAD_COLOR
    if size and suffix_of(content) == ".jpg":
        width, height = Image.open(BytesIO(content)).size
        shrink = min(width / size[0], height / size[1])
        flag = next((reduced for factor, reduced in _REDUCED_JPEG.items() if factor <= shrink), flag)
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flag | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise InputError(where, "is a damaged image (its pixels cannot be decoded)", _FETCH_AGAIN)
    resized = resize(np.asarray(pixels, np.uint8), size) if size else pixels
    return np.asarray(cv2.cvtColor(resized, cv2.COLOR_BGR2RGB, dst=resized), np.uint8)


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


def check_file_size(size: int, where: object) -> None:
    if size > MAX_PHOTO_BYTES:
        raise InputError(where, f"is larger than {MAX_PHOTO_BYTES // 2**20} MiB", "Cut it into smaller files.")


@contextmanager
def _blaming(where: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(where, *_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise InputError(where, f"is not a readable {', '.join(_FORMATS[:-1])} or WebP image", _FETCH_AGAIN) from error
    except (OSError, ValueError, SyntaxError, TypeError, struct.error, cv2.error) as error:
        raise InputError(where, f"is a damaged image ({error})", _FETCH_AGAIN) from error


def _strip(content: bytes, where: object) -> BarePhoto:
    """Drop the metadata. `converted_from` is set where the pixels still have to be converted."""
    image = Image.open(BytesIO(content), formats=_FORMATS)
    (width, height), depth = image.size, 8
    if width * height > MAX_PIXELS:
        raise InputError(where, *_TOO_LARGE)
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
    white = next((top for top in (1, 255, 1023, 4095, 65535) if brightest <= top), brightest)
    pixels = np.empty(values.shape, np.uint8)
    for band in (slice(top, top + 256) for top in range(0, len(values), 256)):  # so that no photo is held as floats
        pixels[band] = np.nan_to_num(values[band] * np.float32(255 / white)).clip(0, 255).round()
    return pixels
