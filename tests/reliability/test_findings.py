"""Files that once ended in a traceback, or could. Each is one edit of a file that `test_fuzz` starts from."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from malaria_bench import InputError
from malaria_bench.formats.photos import read_photo
from tests.reliability.test_fuzz import TARGETS

LONG = b"9" * 5000
# The target, the file, what is replaced and by what.
FINDINGS = {
    "a count of 5,000 digits": ("layout chittagong-1", "*.txt", b"Circle,2", b"Circle," + LONG),
    "a header of 5,000 digits": ("layout chittagong-1", "*.txt", b",", LONG + b","),
    "a TIFF without strip offsets": ("photo lzw tiff", "photo", b"\x11\x01\x04\x00", b"\x11\x09\x04\x00"),
    "a TIFF tag with too many values": ("photo float grey", "photo", b"\x06\x01\x03\x00\x01", b"\x06\x01\x03\x00\x22"),
    "a shard whose text is not UTF-8": ("dataset", "test-*", b"images/p00", b"images/\xe4\xe4\xe4"),
    "a class that the manifest lacks": ("dataset", "manifest.json", b'"parasite",', b""),
    "a date that is none": ("own_data yolo", "data.yaml", b"nc: 2", b"nc: 2020-13-45"),
    "a deep mark": ("layout m5", "SYNTHETIC.json", b"{", b'{"a":' + b"[" * 5000),
    "a NUL in a path": ("recipe milca", "recipe.toml", b'"vanilla"', b'"\\u0000.toml"'),
    "a width past 64 bits": ("truth", "annotations.json", b'"width": 96', b'"width": ' + LONG[:19]),
    "a camera of no size": ("run_record", "run.json", b'"short_side": 64', b'"short_side": 0'),
    "parasites of no size": ("run_record", "run.json", b'"object_size": 11.', b'"object_size": 1e-320, "was": 1.'),
    "a vast working size": ("run_record", "run.json", b'\n    "working_size": 14.0', b'"working_size": 1e308'),
    "a count past any float": ("entry", "entry.json", b'"fields": 1', b'"fields": ' + LONG[:400]),
    "a seed too long for a file's name": ("sidecar", "*.meta.json", b'"seed": 0', b'"seed": ' + LONG[:400]),
}


@pytest.mark.parametrize("finding", FINDINGS)
def test_it_is_refused(finding):
    name, pattern, old, new = FINDINGS[finding]
    _, prepare, variant = TARGETS[name]
    _, check = prepare(*variant)
    path = next(path for path in sorted(Path().rglob(pattern)) if old in path.read_bytes())
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(InputError):
        check()


@pytest.mark.filterwarnings("error")
def test_wild_floating_point_pixels_are_black_or_white():
    Image.fromarray(np.array([[-3e38, np.nan, 0.2, 1, np.inf]], np.float32)).save("wild.tiff")
    assert read_photo("wild.tiff")[0, :, 0].tolist() == [0, 0, 51, 255, 255]
