"""Copies a photo's encoded pixels into a container with no metadata, and notices a file that was cut short.

Each function raises ValueError on a damaged file.
"""

import struct
import zlib

import numpy as np
from PIL.TiffImagePlugin import STRIPBYTECOUNTS, STRIPOFFSETS, TILEBYTECOUNTS, TILEOFFSETS, ImageFileDirectory_v2
from PIL.TiffTags import LONG

CUT_SHORT = "the file is cut short"

_RESTART, _END_OF_IMAGE, _START_OF_SCAN = 0xD0, 0xD9, 0xDA
_BETWEEN_SCANS = {0xC4, 0xCC, 0xFE, *range(_START_OF_SCAN, 0xDE)}  # scans, their tables, and comments
# APP0 (JFIF) and APP14 (Adobe) stay: they tell a decoder which colour space the pixels are in.
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
# Size, sample layout, compression and colour coding: all that a decoder needs.
_TIFF_PIXEL_TAGS = (
    *(256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 320, 322, 323, 338, 339, 347, 529, 530, 531, 532),
    *(STRIPBYTECOUNTS, TILEBYTECOUNTS),
)


def bare_jpeg(content: bytes) -> bytes:
    """Also drops what follows the picture, where phones append previews that carry their own EXIF."""
    view, position = memoryview(content), 2
    kept = [view[:2]]
    while True:
        position = content.find(b"\xff", position)
        if not 0 <= position <= len(content) - 4:
            raise ValueError(CUT_SHORT)
        marker = content[position + 1]
        if marker == _START_OF_SCAN:
            return b"".join([*kept, view[position : _end_of_jpeg(content, position)]])
        if marker in (0x00, 0xFF):  # padding between segments
            position += 1
            continue
        end = position + 2 + int.from_bytes(view[position + 2 : position + 4])
        if marker not in _JPEG_METADATA:
            kept.append(view[position:end])
        position = end


def _end_of_jpeg(content: bytes, start: int) -> int:
    """Just past the marker that ends the picture. Among coded pixels, FF and a byte that is no marker mean damage."""
    data = np.frombuffer(content, np.uint8)
    places = np.flatnonzero(data[start:-1] == 0xFF) + start
    following = data[places + 1]
    is_marker = (following != 0x00) & (following != 0xFF) & (following & 0xF8 != _RESTART)
    for place in places[is_marker]:
        if place < start:  # inside the last segment
            continue
        if content[place + 1] == _END_OF_IMAGE:
            return int(place) + 2
        if content[place + 1] not in _BETWEEN_SCANS:
            raise ValueError("its coded pixels are corrupt")
        start = place + 2 + int.from_bytes(content[place + 2 : place + 4])
    raise ValueError(CUT_SHORT)


def bare_png(content: bytes) -> bytes:
    view, position = memoryview(content), 8
    kept = [view[:8]]
    while True:
        end = position + 12 + int.from_bytes(view[position : position + 4])
        if end > len(content):
            raise ValueError(CUT_SHORT)
        kind = content[position + 4 : position + 8]
        if kind in _PNG_PIXEL_CHUNKS:
            if zlib.crc32(view[position + 4 : end - 4]) != int.from_bytes(view[end - 4 : end]):
                raise ValueError("a checksum is wrong")
            kept.append(view[position:end])
        if kind == b"IEND":
            return b"".join(kept)
        position = end


def bare_tiff(content: bytes, tags: ImageFileDirectory_v2) -> bytes:
    """The one page that `tags` describes, as a TIFF of its own."""
    offsets_tag, sizes_tag = (TILEOFFSETS, TILEBYTECOUNTS) if TILEOFFSETS in tags else (STRIPOFFSETS, STRIPBYTECOUNTS)
    if sizes_tag not in tags:
        raise ValueError("it does not say where its pixels are")
    spans = list(zip(tags[offsets_tag], tags[sizes_tag], strict=True))
    if max(start + size for start, size in spans) > len(content) or sum(tags[sizes_tag]) > len(content):
        raise ValueError(CUT_SHORT)

    bare = ImageFileDirectory_v2(prefix=tags.prefix)
    for tag in filter(tags.__contains__, _TIFF_PIXEL_TAGS):
        bare.tagtype[tag] = LONG if tag == sizes_tag else tags.tagtype[tag]
        bare[tag] = tags[tag]
    header = tags.prefix + struct.pack("<HI" if tags.prefix == b"II" else ">HI", 42, 8)
    starts = np.cumsum([0, *tags[sizes_tag][:-1]])
    bare.tagtype[offsets_tag] = LONG
    bare[offsets_tag] = tuple(starts.tolist())
    if offsets_tag == TILEOFFSETS:  # Pillow moves strip offsets past the directory by itself, but not tile offsets
        bare[offsets_tag] = tuple((starts + len(header) + len(bare.tobytes(len(header)))).tolist())
    view = memoryview(content)
    return b"".join([header, bare.tobytes(len(header)), *(view[start : start + size] for start, size in spans)])
