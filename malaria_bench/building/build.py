"""From a download to a dataset."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from malaria_bench.building.audit import Written, check_boxes_fit, describe_config
from malaria_bench.building.card import Built, render_card
from malaria_bench.building.choices import Reader, choose_builder, choose_name, choose_reader, override
from malaria_bench.building.classes import settle_classes
from malaria_bench.building.expectations import Comparison, check_complete, compare_counts
from malaria_bench.building.placing import place, tell_names_apart
from malaria_bench.building.samples import settle_samples
from malaria_bench.building.shards import plan_shards, shard_path, write_shards
from malaria_bench.building.staging import check_replaceable, install, staging
from malaria_bench.building.transferred import still_missing, transferred
from malaria_bench.core.arguments import with_plain_numbers
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.core.labels import Classes, Field
from malaria_bench.core.limits import check_class_count
from malaria_bench.data.builder import Builder, Config, Frame
from malaria_bench.data.download import download as fetch_archives
from malaria_bench.data.manifest import Manifest
from malaria_bench.data.store import datasets_folder, read_fields
from malaria_bench.data.tally import tally
from malaria_bench.formats.renames import Renames, parse_renames
from malaria_bench.sources.drawn import heed_drawn_mark
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawTree


@with_plain_numbers
def build(
    name: PathLike,
    raw: PathLike | Sequence[PathLike] = (),
    *,
    root: PathLike | None = None,
    format: str | None = None,
    download: bool = False,
    allow_partial: bool = False,
    classes: Renames = (),
    white_cells: Renames = (),
    patient: str | None = None,
    resplit: bool = False,
    boxes_on: Frame | None = None,
    object_size: float | None = None,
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
    name = os.fspath(name)
    builder = choose_builder(name, format, has_reader=reader is not None)
    read = choose_reader(reader, builder, name)
    folder = datasets_folder(root) / choose_name(name, save_as, "-transferred" if transfer else "")
    check_replaceable(folder)
    roots = _fetch(builder, name, one_or_many(raw), download=download)
    with RawTree(roots) as tree:
        builder = heed_drawn_mark(tree, builder)
        settings = {"patient": patient, "boxes_on": boxes_on, "version": version}
        builder = override(builder, object_size, white_cells=tuple(parse_renames(white_cells)) or None, **settings)
        source = read(tree, builder)
        check_class_count(tree, len(source.classes or builder.classes))
        for kind, path in tree.left_out:
            source.findings.add(kind, path)
        if resplit:
            source.fields = [replace(field, split=None) for field in source.fields]
            builder = override(builder, None, split_samples={}, split_rule="")
        elif folder_name := source.doubtful_split:
            cause = f"has a folder {folder_name!r} that may be a held-out split, and none for training"
            raise InputError(tree, cause, "If it is one, call it `test` or `val`. If not, pass --resplit.")
        tell_names_apart(source)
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


def _fetch(builder: Builder, name: str, raw: Sequence[PathLike], *, download: bool) -> list[Path]:
    by_hand = builder.fetch_by_hand.strip() or "Pass your data's folder or zip files as --raw."
    if download and not builder.archives:
        raise InputError(name, "cannot be downloaded for you", by_hand)
    if not raw:
        fix = "Pass its folder as --raw. With --download, it is first fetched into that folder."
        raise InputError(name, "is built from your own download", fix if builder.archives else by_hand)
    if download:
        fetch_archives(builder.archives, Path(raw[0]))
    if not Path(raw[0]).exists():
        raise InputError(
            raw[0], "does not exist", "Check the path, or add --download." if builder.archives else by_hand
        )
    return [Path(each) for each in raw]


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
        card = render_card(
            built, builder, published_split=any(field.split for field in source.fields) or bool(builder.split_samples)
        )
        install(work, folder, {shard.receipt.name: shard_path(work, shard.plan) for shard in shards}, manifest, card)
    return built
