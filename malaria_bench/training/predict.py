"""`predict`: from a run to a submission, or to counts and overlays for loose photos."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec

from malaria_bench.core.detections import DataUsed, Sidecar, sidecar_path, write_sidecar
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.data.store import StoredDataset, open_dataset
from malaria_bench.formats.submissions import submission_format, write_submission
from malaria_bench.training.detectors import create_detector
from malaria_bench.training.device import choose_compute
from malaria_bench.training.examples import with_decoys
from malaria_bench.training.finder import Finder
from malaria_bench.training.loose_photos import find_photos, predict_loose
from malaria_bench.training.plugins import plugged_in
from malaria_bench.training.run import Run, RunRecord
from malaria_bench.training.settings import Settings
from malaria_bench.training.sizing import ScaledFinder
from malaria_bench.training.split_prediction import check_classes, gather, score_samples, split_photos
from malaria_bench.training.weights import load_weights


def predict(
    run: PathLike,
    images: PathLike | Sequence[PathLike] = (),
    *,
    out: PathLike,
    data: PathLike | None = None,
    split: str = "test",
    object_size: float | None = None,
    device: str = "auto",
    root: PathLike | None = None,
    plugins: PathLike | Sequence[PathLike] = (),
) -> Path:
    """Write the detections for a dataset's split, or for photos and folders of them, to `out`, and return its path.

    Loose photos also get a table of counts and a folder of overlays, beside `out`.
    """
    images = one_or_many(images)
    if bool(images) == (data is not None):
        raise InputError("predict", "takes either --data or photos", "Give one of the two.")
    if object_size is not None and not (math.isfinite(object_size) and object_size >= 1):
        raise InputError(f"--object-size {object_size}", "is not a size", "Give a parasite's width in pixels.")
    out, stored = Path(out), Run(Path(run))
    out = out if out.name not in ("", "..") else out.resolve()
    submission_format(out)
    record = stored.read()
    if not record.finished:
        raise InputError(run, "has not finished training", "Run its `train` command again, to resume it.")
    if out.resolve() in (stored.record_file.resolve(), stored.log_file.resolve()):
        raise InputError(out, "is part of the run", "Choose another --out.")
    with plugged_in(plugins):
        finder = _load_finder(stored, record, device)
    sample_scores: dict[str, float] = {}
    if data is None:
        predict_loose(finder, find_photos(images, out), out, record.threshold, object_size)
        predicted_on = None
    else:
        dataset = open_dataset(data, root)
        predicted_on, sample_scores = _predict_split(finder, stored, record, dataset, split, out, object_size)
    sidecar = Sidecar(
        threshold=record.threshold,
        threshold_fitted_on=record.threshold_fitted_on,
        sample_scores=sample_scores,
        predicted_on=predicted_on,
        provenance=record.provenance,
    )
    write_sidecar(out, sidecar)
    return out


def _load_finder(run: Run, record: RunRecord, device: str) -> ScaledFinder:
    try:
        common = {key: value for key, value in record.provenance.settings.items() if key in Settings.__struct_fields__}
        settings = msgspec.convert(common, Settings)
    except msgspec.ValidationError as error:
        raise InputError(run.record_file, f"its settings are damaged ({error})", "Copy the run again.") from error
    detector = create_detector(settings, with_decoys(record.classes, record.decoys), record.scale, pretrained=False)
    load_weights(run.weights_file, detector)
    compute = choose_compute(device, settings.precision)
    return ScaledFinder(Finder(compute.place(detector).eval(), compute, settings), record.classes, record.scale)


def _predict_split(
    finder: ScaledFinder,
    run: Run,
    record: RunRecord,
    dataset: StoredDataset,
    name: str,
    out: Path,
    object_size: float | None,
) -> tuple[DataUsed, dict[str, float]]:
    split = dataset.split(name)
    check_classes(record.classes, split)
    seen = (*record.provenance.trained_on, record.provenance.target)
    own = {used.name for used in seen if used and used.fingerprint == dataset.fingerprint("train")}
    cameras = [camera for camera in record.scale.cameras if camera.dataset in own and object_size is None]
    photos = split_photos(split)
    sizes = finder.object_sizes(photos, cameras, object_size or split.object_size)
    found = finder.find_each(photos, sizes)
    learnt_diagnoses = "diagnoses" in record.provenance.supervision
    sample_scores = score_samples(run.folder, finder, split, sizes, found) if learnt_diagnoses else {}
    detections = gather(found, [field.image_id for field in split.fields], record.classes, split.classes)
    sidecar_path(out).unlink(missing_ok=True)  # an older run's record must never describe these boxes
    write_submission(out, detections, split.fields, split.classes)
    return split.used, sample_scores
