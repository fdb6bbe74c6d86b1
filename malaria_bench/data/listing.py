"""`list`: what ships with the package, and what is built here."""

import re
import textwrap
from dataclasses import dataclass

import msgspec

from malaria_bench.core.catalog import find_toml, shipped_names
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, read_toml
from malaria_bench.data.builder import read_builder
from malaria_bench.data.manifest import MANIFEST_FILE
from malaria_bench.data.store import datasets_folder, open_dataset

_WIDTH = 100
_SENTENCE_END = re.compile(r"(?<=\.)\s+(?=[A-Z`])")


class _Described(msgspec.Struct):
    description: str = ""


@dataclass(frozen=True)
class Listing:
    """Names, each with a line about it."""

    datasets: dict[str, str]
    recipes: dict[str, str]
    studies: dict[str, str]
    built: dict[str, str]

    def __str__(self) -> str:
        sections = {"Datasets": self.datasets, "Recipes": self.recipes, "Studies": self.studies, "Built": self.built}
        width = max(len(name) for section in sections.values() for name in section) + 4
        lines = []
        for title, section in sections.items():
            lines += [f"\n{title}"] if section else []
            for name, text in section.items():
                lines += textwrap.wrap(
                    text or "-", _WIDTH, initial_indent=f"  {name}".ljust(width), subsequent_indent=" " * width
                )
        return "\n".join(lines if self.built else [*lines, "\nNothing is built here yet."]).lstrip()


def list_everything(root: PathLike | None = None) -> Listing:
    manifests = sorted(datasets_folder(root).glob(f"*/{MANIFEST_FILE}"))
    return Listing(
        datasets={name: _describe_source(name) for name in shipped_names("builders")},
        recipes=_descriptions("baselines"),
        studies=_descriptions("baselines/studies"),
        built={path.parent.name: _describe_built(path.parent.name, root) for path in manifests},
    )


def _descriptions(folder: str) -> dict[str, str]:
    return {name: read_toml(find_toml(folder, name), _Described).description for name in shipped_names(folder)}


def _describe_source(name: str) -> str:
    builder = read_builder(name)
    first_sentence = _SENTENCE_END.split(builder.description.strip().replace("*", ""))[0]
    return f"{first_sentence} {'Takes --download.' if builder.archives else 'Fetched by hand.'}"


def _describe_built(name: str, root: PathLike | None) -> str:
    try:
        manifest = open_dataset(name, root).manifest
    except InputError as error:
        return f"cannot be opened: its manifest {error.cause}"
    splits = next(iter(manifest.configs.values())).splits
    facts = [
        f"version {manifest.version}",
        manifest.origin + (", partial" if manifest.partial else ""),
        ", ".join(f"{entry.fields:,} {split}" for split, entry in splits.items()) + " fields",
        *([f"configs {', '.join(manifest.configs)}"] if len(manifest.configs) > 1 else []),
    ]
    return "; ".join(facts)
