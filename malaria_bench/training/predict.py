"""`predict`: from a run to a submission, or to counts and overlays for loose photos."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec

from malaria_bench.core.detections import Sidecar
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.data.store import StoredDataset, open_dataset
from malaria_bench.formats.submissions import submission_format
from malaria_bench.models.backbones import fold_norms
from malaria_bench.training.detectors import create_detector
from malaria_bench.training.device import choose_compute
from malaria_bench.training.examples import with_decoys
from malaria_bench.training.finder import Finder
from malaria_bench.training.hub_runs import find_run
from malaria_bench.training.inputs import check_same_patients
from malaria_bench.training.loose_photos import find_photos, predict_loose
from malaria_bench.training.plugins import plugged_in
from malaria_bench.training.prediction_files import write_predictions
from malaria_bench.training.processes import check_alike, together
from malaria_bench.training.run import Run, RunRecord
from malaria_bench.training.settings import Settings
from malaria_bench.training.sizing import ScaledFinder
from malaria_bench.training.split_prediction import check_classes, gather, score_samples, split_photos
from malaria_bench.training.weights import load_weights


@together()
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

    `run` is a folder or a Hub id. Loose photos also get a table of counts and a folder of overlays, beside `out`.
    Under `torchrun`, every process makes this call, and they share the photos out.
    """
    images = one_or_many(images)
    if bool(images) == (data is not None):
        raise InputError("predict", "takes either --data or photos", "Give one of the two.")
    if object_size is not None and not (math.isfinite(object_size) and object_size >= 1):
        raise InputError(f"--object-size {object_size}", "is not a size", "Give a parasite's width in pixels.")
    out, stored = Path(out), find_run(run)
    if Path.cwd().is_relative_to(out.resolve()):
        raise InputError(f"--out {out}", "would replace the current folder", "Name a file, or a new folder for YOLO.")
    submission_format(out)
    record = stored.read_finished()
    if out.resolve() in (stored.record_file.resolve(), stored.log_file.resolve()):
        raise InputError(out, "is part of the run", "Choose another --out.")
    with plugged_in(plugins):
        finder = load_finder(stored, record, device)
    sidecar = Sidecar(
        threshold=record.threshold, threshold_fitted_on=record.threshold_fitted_on, provenance=record.provenance
    )
    if data is None:
        paths = find_photos(images, out)
        check_alike(run=record, photos=paths, object_size=object_size)
        predict_loose(finder, paths, out, sidecar, object_size)
    else:
        _predict_split(finder, stored, record, open_dataset(data, root), split, out, object_size, sidecar)
    return out


def load_finder(run: Run, record: RunRecord, device: str) -> ScaledFinder:
    try:
        common = {key: value for key, value in record.provenance.settings.items() if key in Settings.__struct_fields__}
        settings = msgspec.convert(common, Settings)
    except msgspec.ValidationError as error:
        raise InputError(run.record_file, f"its settings are damaged ({error})", "Copy the run again.") from error
    detector = create_detector(settings, with_decoys(record.classes, record.decoys), record.scale, pretrained=False)
    fold_norms(load_weights(run.weights_file, detector))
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
    sidecar: Sidecar,
) -> None:
    split = dataset.split(name)
    check_alike(run=record, data=split.used, object_size=object_size)
    check_classes(record.classes, split)
    seen = (*record.provenance.trained_on, record.provenance.target)
    own = {used.name for used in seen if used and used.fingerprint == dataset.fingerprint("train")}
    if not own:
        check_same_patients(record, dataset, name)
    cameras = [camera for camera in record.scale.cameras if camera.dataset in own and object_size is None]
    photos = split_photos(split)
    stated = object_size or split.object_size
    sizes = finder.object_sizes(photos, cameras, stated)
    found = finder.find_each(photos, sizes)
    detections = gather(found, [field.image_id for field in split.fields], record.classes, split.classes)
    sample_scores = score_samples(run.folder, finder, split, sizes)
    sidecar = msgspec.structs.replace(
        sidecar, sample_scores=sample_scores, predicted_on=split.used, object_size=stated or 0
    )
    write_predictions(out, detections, split.fields, split.classes, sidecar)
