import struct
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from malaria_bench import InputError, build
from malaria_bench.formats.overlay import draw_boxes
from malaria_bench.formats.photos import bare_photo, decode, read_photo
from tests.building import made

PLACE = "Ward 7, bed 3"
KINDS = {
    "jpeg": ("JPEG", {"comment": PLACE, "xmp": PLACE.encode()}),
    "progressive jpeg": ("JPEG", {"progressive": True}),
    "jpeg with a preview": ("MPO", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
    "jpeg with restarts": ("JPEG", {"restart_marker_rows": 1}),
    "png": ("PNG", {}),
    "tiff": ("TIFF", {}),
    "lzw tiff": ("TIFF", {"compression": "tiff_lzw", "strip_size": 4096}),
    "jpeg tiff": ("TIFF", {"compression": "jpeg"}),
    "pyramid tiff": ("TIFF", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
}


def encoded(pixels, format, orientation=1, **options):
    exif, file = Image.Exif(), BytesIO()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.ImageDescription] = orientation, PLACE
    if format == "PNG":
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_text("Location", PLACE)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file, format, exif=exif, **options)
    return file.getvalue()


def sample(kind, orientation=1):
    return encoded(made.film(), KINDS[kind][0], orientation, **KINDS[kind][1])


@pytest.mark.parametrize("kind", KINDS)
def test_metadata_goes_and_the_pixels_are_copied(kind):
    content = sample(kind, orientation=6) + PLACE.encode()
    photo = bare_photo(content, "x")
    assert (photo.width, photo.height, photo.orientation, photo.converted_from) == (made.WIDTH, made.HEIGHT, 6, None)
    assert PLACE.encode() not in photo.content
    image = Image.open(BytesIO(photo.content))
    assert (getattr(image, "n_frames", 1), image.getexif().get(ExifTags.Base.Orientation)) == (1, None)
    assert np.array_equal(image, Image.open(BytesIO(sample(kind))))
    assert np.array_equal(decode(photo.content), image)


def test_a_real_tiled_pyramid_keeps_its_first_page(shared_data):
    path = next((shared_data / "chittagong1").rglob("*.tiff"))
    photo = bare_photo(path.read_bytes(), path)
    assert len(photo.content) < path.stat().st_size
    assert np.array_equal(decode(photo.content), Image.open(path))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_loose_photo_is_turned_as_pillow_turns_it(format, orientation):
    content = encoded(made.film(), format, orientation)
    Path("photo").write_bytes(content)
    assert np.array_equal(read_photo("photo"), ImageOps.exif_transpose(Image.open(BytesIO(content))))


def scaled(pixels, white):
    return (pixels * (white / 255)).round().astype(np.uint16)


def by_opencv(pixels, suffix):
    return cv2.imencode(suffix, pixels[..., ::-1])[1].tobytes()


COLOUR, GREY = made.film(), made.film()[..., 0]
ODD = {
    "grey": (encoded(GREY, "PNG"), GREY),
    "16-bit grey": (encoded(scaled(GREY, 65535), "PNG"), GREY),
    "big-endian 16-bit grey": (encoded(scaled(GREY, 65535).astype(">u2"), "TIFF"), GREY),
    "12-bit grey": (encoded(scaled(GREY, 4095), "TIFF"), GREY),
    "14-bit grey": (encoded(scaled(GREY, 16383), "TIFF"), GREY),
    "14-bit colour": (by_opencv(scaled(COLOUR, 16383), ".png"), COLOUR),
    "float grey": (encoded(GREY.astype(np.float32) / 255, "TIFF"), GREY),
    "16-bit colour": (by_opencv(scaled(COLOUR, 65535), ".png"), COLOUR),
    "12-bit colour": (by_opencv(scaled(COLOUR, 4095), ".tiff"), COLOUR),
    "rgba": (encoded(np.dstack([COLOUR, np.full_like(GREY, 128)]), "PNG"), COLOUR),
    "rgba tiff": (encoded(np.dstack([COLOUR, np.full_like(GREY, 128)]), "TIFF"), COLOUR),
    "palette": (encoded(Image.fromarray(GREY).convert("P"), "PNG"), GREY),
    "cmyk": (encoded(Image.fromarray(COLOUR).convert("CMYK"), "TIFF"), COLOUR),
    "bmp": (encoded(COLOUR, "BMP"), COLOUR),
}


def test_odd_pixel_formats_reach_stock_datasets_and_loose_reading_as_the_same_rgb():
    for name, (content, _) in ODD.items():
        made.write(f"raw/{name}.txt", made.yolo_text())
        Path(f"raw/{name}.png").write_bytes(content)
    build("own", "raw", format="yolo")
    rows = [row for split in made.stock().values() for row in split]
    assert len(rows) == len(ODD)
    for row in rows:
        expected = np.broadcast_to(np.atleast_3d(ODD[row["file_name"][:-4]][1]), COLOUR.shape)
        assert np.array_equal(row["image"], expected), row["file_name"]
        assert np.array_equal(read_photo(f"raw/{row['file_name']}"), expected), row["file_name"]


@pytest.mark.parametrize("kind", ["jpeg", "png"])
def test_garbage_among_the_coded_pixels_is_refused(kind):
    content = sample(kind)
    with pytest.raises(InputError, match="is a damaged image"):
        bare_photo(content[:-600] + np.random.default_rng(0).bytes(2000) + content[-100:], "x")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["jpeg", "progressive jpeg", "png", "tiff", "lzw tiff"])
@given(share=st.floats(0, 0.97))
def test_a_file_that_is_cut_short_is_refused(kind, share):
    content = sample(kind)
    with pytest.raises(InputError, match=r"^photo\.x: "):
        bare_photo(content[: int(share * len(content))], "photo.x")


def test_a_compressed_tiff_with_a_hole_in_its_pixels_is_refused():
    content = sample("lzw tiff")
    with pytest.raises(InputError, match="is a damaged image"):
        bare_photo(content[:1000] + bytes(500) + content[1500:], "photo.x")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=100)
@given(changes=st.lists(st.tuples(st.integers(-200, 400), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_header_is_read_or_refused_but_never_crashes(kind, changes):
    content = bytearray(sample(kind))
    for position, value in changes:
        content[position] = value
    with suppress(InputError):
        assert bare_photo(bytes(content), "x").width > 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">II5B", side, side, 8, 2, 0, 0, 0)
    content = sample("png")
    with pytest.raises(InputError, match="more than 120 megapixels"):
        bare_photo(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:], "x")


def test_a_missing_or_huge_file_is_refused_unread():
    with pytest.raises(InputError, match="cannot be read"):
        read_photo("none.jpg")
    with Path("huge.jpg").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        read_photo("huge.jpg")


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("shrink", [0.5, 1, 2, 3, 8])
def test_decoding_at_another_size_keeps_objects_in_place(format, shrink):
    content = encoded(made.film([[96, 48, 96, 48]], size=(480, 240)), format)
    pixels = decode(content, (int(480 / shrink), int(240 / shrink)))
    assert cv2.boundingRect((pixels[..., 1] < 120).astype(np.uint8)) == tuple(np.array([96, 48, 96, 48]) / shrink)


def test_a_box_is_drawn_just_outside_its_object_on_a_copy():
    pixels = np.zeros((20, 20, 3), np.uint8)
    drawn = draw_boxes(pixels, np.array([[5.0, 6, 4, 3]]), (255, 0, 0))
    assert cv2.boundingRect(drawn[..., 0].copy()) == (4, 5, 6, 5)
    assert not drawn[6:9, 5:9].any()
    assert not pixels.any()
