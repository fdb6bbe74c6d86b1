"""From a download to a dataset."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench.building.audit import Written, check_boxes_fit, describe_config
from malaria_bench.building.card import Built, render_card
from malaria_bench.building.classes import settle_classes
from malaria_bench.building.expectations import Comparison, check_complete, compare_counts
from malaria_bench.building.placing import place
from malaria_bench.building.reading import Reader, find_reader, load_reader
from malaria_bench.building.samples import settle_samples
from malaria_bench.building.shards import plan_shards, shard_path, write_shards
from malaria_bench.building.staging import check_replaceable, install, staging
from malaria_bench.building.transferred import still_missing, transferred
from malaria_bench.core.catalog import shipped_names
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike
from malaria_bench.core.labels import Classes, Field, Origin
from malaria_bench.data.builder import DEFAULT_CONFIG, Builder, Config, Frame, read_builder
from malaria_bench.data.download import download as fetch_archives
from malaria_bench.data.manifest import NAME_PATTERN, Manifest
from malaria_bench.data.store import datasets_folder, read_fields
from malaria_bench.data.tally import tally
from malaria_bench.formats.renames import Renames, parse_renames
from malaria_bench.sources.drawn import heed_drawn_mark
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawTree

FORMATS = ("coco", "voc", "yolo")


def build(
    name: PathLike,
    raw: PathLike | Sequence[PathLike],
    *,
    root: PathLike | None = None,
    format: str | None = None,
    download: bool = False,
    allow_partial: bool = False,
    classes: Renames = (),
    white_cells: Renames = (),
    patient: str | None = None,
    boxes_on: Frame | None = None,
    object_size: float | None = None,
    origin: Origin | None = None,
    version: str | None = None,
    reader: PathLike | Reader | None = None,
    save_as: str | None = None,
    transfer: bool = False,
    corrections: PathLike | None = None,
) -> Built:
    """Write `<root>/malaria_bench/<name>/` from the folders or zips in `raw`, replacing an earlier build.

    `name` is a known dataset, the path of a builder's TOML file, or any new name if `format` or `reader` is given.
    `transfer` writes `<name>-transferred`, whose other views take their boxes from HCM 1000x, with `corrections`.
    """
    if corrections and not transfer:
        raise InputError(corrections, "corrects transferred boxes", "Add --transfer.")
    roots = [Path(each) for each in (raw if isinstance(raw, Sequence) and not isinstance(raw, str) else [raw])]
    builder = _choose_builder(str(name), format, has_reader=reader is not None)
    read = (
        find_reader(builder.reader, name)
        if reader is None
        else reader
        if callable(reader)
        else load_reader(Path(reader))
    )
    own_name = re.sub(r"(?i)^(.*[/\\])?(.*)\.toml$", r"\2", str(name)) + ("-transferred" if transfer else "")
    folder = datasets_folder(root) / _checked_name(save_as or own_name)
    check_replaceable(folder)
    if download:
        _download(builder, name, roots[0])
    with RawTree(roots) as tree:
        builder = heed_drawn_mark(tree, builder)
        settings = {"patient": patient, "boxes_on": boxes_on, "origin": origin, "version": version}
        builder = _override(builder, object_size, white_cells=tuple(parse_renames(white_cells)) or None, **settings)
        source = read(tree, builder)
        settle_samples(source, tree, builder)
        comparisons = compare_counts(source, builder)
        if transfer:
            source.missing = still_missing(source.missing)
        source.missing = check_complete(source, comparisons, tree, allow_partial=allow_partial)
        settled = settle_classes(source, builder, parse_renames(classes), tree)
        if builder.boxes_on:
            source.fields = [replace(field, boxes_on=builder.boxes_on) for field in source.fields]
        with transferred(source, settled.names, folder, corrections) if transfer else nullcontext():
            return _write(folder, builder, source, settled, comparisons)


def _choose_builder(name: str, format: str | None, *, has_reader: bool) -> Builder:
    is_toml = name.lower().endswith(".toml")
    if format is not None:
        if format.lower() not in FORMATS:
            raise InputError("--format", f"{format!r} is not a format", suggest(format, FORMATS))
        return (
            msgspec.structs.replace(read_builder(name), reader=format.lower())
            if is_toml
            else Builder(reader=format.lower())
        )
    if is_toml or name in shipped_names("builders"):
        return read_builder(name)
    if has_reader:
        return Builder()
    fix = f"{suggest(name, shipped_names('builders'))} For your own data, add --format {'|'.join(FORMATS)}."
    raise InputError(name, "is not a known dataset", fix)


def _checked_name(name: str) -> str:
    if not re.match(NAME_PATTERN, name):
        raise InputError(
            name, "cannot name a dataset", "Use letters, digits, `_`, `-` and `.`, and start with a letter."
        )
    return name


def _download(builder: Builder, name: PathLike, folder: Path) -> None:
    if not builder.archives:
        raise InputError(
            name, "cannot be downloaded for you", builder.fetch_by_hand.strip() or "Build without --download."
        )
    fetch_archives(builder.archives, folder)


def _override(builder: Builder, object_size: float | None, **settings: Any) -> Builder:
    """The builder with what the user gave, checked as its TOML file is."""
    given = {key: value for key, value in settings.items() if value is not None}
    if object_size is not None:
        given["configs"] = {name: {"object_size": object_size} for name in builder.configs or [DEFAULT_CONFIG]}
    try:
        return msgspec.convert(msgspec.to_builtins(builder) | given, Builder)
    except msgspec.ValidationError as error:
        raise InputError("build", f"cannot use an option ({error})", "See `malaria-bench build --help`.") from error


def _write(folder: Path, builder: Builder, source: Source, classes: Classes, comparisons: list[Comparison]) -> Built:
    plans = plan_shards(place(source, builder), classes)
    with staging(folder) as work:
        shards = list(map(Written, plans, write_shards(plans, classes, work)))
        check_boxes_fit(shards)
        configs = {
            config: describe_config(
                [shard for shard in shards if shard.plan.config == config],
                classes,
                builder.configs.get(config, Config()).object_size,
                source.findings,
            )
            for config in dict.fromkeys(plan.config for plan in plans)
        }
        manifest = Manifest(
            name=folder.name,
            version=builder.version,
            origin=source.origin if builder.origin == "real" else builder.origin,
            partial=bool(source.missing),
            classes=classes.names,
            white_cells=classes.white_cells,
            partly_labelled=classes.partly_labelled,
            configs=configs,
        )
        fields: dict[tuple[str, str], list[Field]] = {}
        for plan in plans:
            fields.setdefault((plan.config, plan.split), []).extend(read_fields(shard_path(work, plan)))
        tallies = {key: tally(rows, classes.names) for key, rows in fields.items()}
        built = Built(folder, manifest, tallies, comparisons, source.missing, source.notes, dict(source.findings.kinds))
        card = render_card(built, builder, published_split=any(field.split for field in source.fields))
        install(work, folder, {shard.receipt.name: shard_path(work, shard.plan) for shard in shards}, manifest, card)
    return built
