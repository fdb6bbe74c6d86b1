"""What a source's reader hands to the build."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import Path as ZipPath

from malaria_bench.core.labels import Objects

# A file of a download, unpacked or still inside its zip.
RawPath = Path | ZipPath


@dataclass(frozen=True, kw_only=True)
class RawField:
    """One photo as the source gives it. The build opens the photo, repairs the boxes and assigns what is None."""

    photo: RawPath
    file_name: str
    sample_id: str
    objects: Objects | None  # None where nobody boxed the parasites
    config: str = "default"
    split: str | None = None
    image_id: int | None = None
    label: int | None = None
    parasitemia: float | None = None
    region_id: str | None = None
    box_source: str = "source"


@dataclass
class Findings:
    """Every repair and exclusion, by kind, each with the files that it touched."""

    kinds: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, kind: str, where: object) -> None:
        self.kinds[kind].append(str(where))
