"""What a build tells its user, on the screen and on the dataset's card."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from malaria_bench.building.expectations import Comparison
from malaria_bench.data.budgets import BUDGETS
from malaria_bench.data.builder import Builder
from malaria_bench.data.manifest import Manifest
from malaria_bench.data.tally import Tally, tally_table
from malaria_bench.formats.escaping import for_markdown, plain
from malaria_bench.formats.text_tables import aligned, markdown

_EXAMPLES_ON_SCREEN = 3
_ORIGINS = {
    "synthetic": "These photos are drawn, not real blood films. They show that code runs, not that a method works.",
    "simulated": "These photos are simulated from others, not taken through the microscopes that they stand for.",
}


@dataclass(frozen=True)
class Built:
    """A finished build. It can be passed wherever a dataset's folder goes."""

    folder: Path
    manifest: Manifest
    tallies: dict[tuple[str, str], Tally]  # by config and split
    comparisons: list[Comparison]
    missing: list[str]
    notes: list[str]
    findings: dict[str, list[str]]

    def __fspath__(self) -> str:
        return str(self.folder)

    __str__ = __fspath__

    @property
    def summary(self) -> str:
        parts = [f"Built {self.manifest.name} {self.manifest.version} in {self.folder}", aligned(_counts(self))]
        if self.comparisons:
            parts.append(aligned(_expectations(self.comparisons)))
        lines = [*_warnings(self), *self.notes]
        for kind, places in self.findings.items():
            named = _tallied(places)
            rest = ", and more on the card" if len(named) > _EXAMPLES_ON_SCREEN else ""
            lines.append(f"{kind}: {len(places):,} ({', '.join(named[:_EXAMPLES_ON_SCREEN])}{rest})")
        return "\n\n".join([*parts, "\n".join(map(plain, lines))]).rstrip()


def render_card(built: Built, builder: Builder, *, published_split: bool) -> str:
    manifest = built.manifest
    configs = [
        {
            "config_name": name,
            **({"default": True} if index == 0 else {}),
            "data_files": [{"split": split, "path": list(entry.shards)} for split, entry in config.splits.items()],
        }
        for index, (name, config) in enumerate(manifest.configs.items())
    ]
    header = {
        "pretty_name": builder.title or manifest.name,
        "license": "unknown",
        "task_categories": ["object-detection"],
        "tags": ["malaria", "microscopy", "malaria-bench", *([manifest.origin] if manifest.origin != "real" else [])],
        "configs": configs,
    }
    environment = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"text": for_markdown, "table": markdown, "tallied": _tallied}
    return environment.get_template("card.md").render(
        header=yaml.safe_dump(header, sort_keys=False, allow_unicode=True),
        built=built,
        manifest=manifest,
        builder=builder,
        published_split=published_split,
        budgets=BUDGETS,
        warnings=_warnings(built),
        counts=_counts(built),
        expectations=_expectations(built.comparisons),
    )


def _warnings(built: Built) -> list[str]:
    partial = f"Partial build, never ranked with a complete one: {'; '.join(built.missing)}." if built.missing else None
    return list(filter(None, [_ORIGINS.get(built.manifest.origin), partial]))


def _counts(built: Built) -> list[list[str]]:
    configs = built.manifest.configs
    named = {
        f"{config} {split}" if len(configs) > 1 else split: each for (config, split), each in built.tallies.items()
    }
    return tally_table(named, "split", [configs[config].splits[split].fingerprint for config, split in built.tallies])


def _expectations(comparisons: Sequence[Comparison]) -> list[list[str]]:
    columns: dict[str, list[int | None]] = {
        "found": [each.found for each in comparisons],
        "expected": [each.expected for each in comparisons],
        "difference": [
            None if each.expected in (None, each.found) else each.found - (each.expected or 0) for each in comparisons
        ],
        "reported by others": [each.reported for each in comparisons],
    }
    shown = {name: counts for name, counts in columns.items() if any(count is not None for count in counts)}
    rows = zip(comparisons, *shown.values(), strict=True)
    return [
        ["in the download", *shown],
        *([each.what, *("" if n is None else f"{n:,}" for n in counts)] for each, *counts in rows),
    ]


def _tallied(places: Sequence[str]) -> list[str]:
    return [place if count == 1 else f"{place} ×{count}" for place, count in Counter(places).items()]
