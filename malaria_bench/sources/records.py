"""What a reader hands to the build. A reader is a module with `read(tree: RawTree, builder: Builder) -> Source`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from malaria_bench.core.labels import Objects, Origin
from malaria_bench.data.builder import DEFAULT_CONFIG, Frame
from malaria_bench.sources.tree import RawFile

Box = tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class RawField:
    """One photo as the source gives it. The build opens the photo, repairs the boxes and assigns what is None."""

    photo: RawFile
    file_name: str  # unique within its split, and the same from every layout of the download
    sample_id: str  # empty where the source names none
    annotated: bool  # False where nobody boxed the parasites; such a field may still hold white cells
    objects: Objects = field(default_factory=Objects)
    boxes_on: Frame | None = "stored"  # None where the source does not say
    normalised: bool = False  # the boxes are shares of the photo's size, as in YOLO
    declared_size: tuple[int, int] | None = None  # the build refuses a photo of another size
    config: str = DEFAULT_CONFIG
    split: str | None = None
    image_id: int | None = None
    patient: str | None = None  # where one patient gave several samples, which then share a split and a fold
    label: int | None = None
    parasitemia: float | None = None
    region_id: str | None = None
    box_source: str = "source"


@dataclass
class Findings:
    """Every repair and exclusion, by kind, each with the files that it touched."""

    kinds: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, kind: str, where: object) -> None:
        """`kind` reads well before a count: "Annotation files without a photo, left out"."""
        self.kinds[kind].append(where.inner_path if isinstance(where, RawFile) else str(where))


@dataclass
class Source:
    fields: list[RawField] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    notes: list[str] = field(default_factory=list)  # sentences for the screen and the card
    missing: list[str] = field(default_factory=list)  # parts of the download that are absent: a partial build
    classes: tuple[str, ...] = ()  # only where the builder names none
    class_ids: dict[str, str] = field(default_factory=dict)  # the source's own id for each of those classes
    origin: Origin = "real"
    doubtful_split: str | None = None  # a folder whose name alone, and only perhaps, makes it the held-out split


def objects_from(rows: Sequence[tuple[Box, int, bool]]) -> Objects:
    """From one (box, category, is a crowd) per object."""
    boxes = np.array([row[0] for row in rows], np.float64).reshape(-1, 4)
    return Objects(boxes, np.array([row[1] for row in rows], np.int64), np.array([row[2] for row in rows], bool))


def ignore_region(box: Box, classes: Sequence[str]) -> list[tuple[Box, int, bool]]:
    """Rows for a region where a detection of any class is neither right nor wrong."""
    return [(box, category, True) for category in range(1, len(classes) + 1)]
