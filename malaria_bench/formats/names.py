"""Names for files that stand for fields, as in a folder of YOLO text."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PureWindowsPath

_UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*/\\]|^\.|^$')


def export_stems(file_names: Sequence[str]) -> list[str]:
    """A distinct, safe stem for each of a split's fields: its own, or its whole path where that is shared."""
    paths = [PureWindowsPath(name) for name in file_names]  # reads both kinds of slash
    uses = Counter(path.stem.casefold() for path in paths)
    stems = [
        path.stem if uses[path.stem.casefold()] == 1 else "__".join([*path.parts[:-1], path.stem]) for path in paths
    ]
    stems = [_UNSAFE.sub("_", stem) for stem in stems]
    uses = Counter(map(str.casefold, stems))
    return [stem if uses[stem.casefold()] == 1 else f"{stem}__{row}" for row, stem in enumerate(stems)]
