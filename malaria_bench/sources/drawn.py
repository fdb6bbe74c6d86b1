"""A drawn or simulated copy of a download says so in a file, and is not held to the real one's counts."""

import re

import msgspec

from malaria_bench.core.labels import Origin
from malaria_bench.data.builder import DRAWN_MARK_FILE, Builder, Config, Counts
from malaria_bench.sources.tree import RawTree


class DrawnMark(msgspec.Struct):
    origin: Origin = "synthetic"
    object_size: dict[str, float] = {}
    classes: tuple[str, ...] = ()  # with the next two, replaces the builder's where it is given
    white_cells: tuple[str, ...] = ()
    partly_labelled: tuple[str, ...] = ()


def heed_drawn_mark(tree: RawTree, builder: Builder) -> Builder:
    file = tree.first(re.escape(DRAWN_MARK_FILE))
    if file is None:
        return builder
    mark = file.read_json(DrawnMark, "the expected JSON", "Draw the data again.")
    if mark.classes:
        builder = msgspec.structs.replace(
            builder, classes=mark.classes, white_cells=mark.white_cells, partly_labelled=mark.partly_labelled
        )
    configs = {name: Config(object_size=mark.object_size.get(name)) for name in builder.configs or mark.object_size}
    return msgspec.structs.replace(builder, origin=mark.origin, configs=configs, expect=Counts(), reported=Counts())
