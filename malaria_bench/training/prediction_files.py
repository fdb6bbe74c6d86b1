"""A submission and the record beside it, which are replaced together."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from malaria_bench.core.detections import Detections, Sidecar, sidecar_path, write_sidecar
from malaria_bench.core.folders import scratch_folder
from malaria_bench.core.labels import Classes, Field
from malaria_bench.formats.submissions import submission_format, write_submission
from malaria_bench.training.processes import on_leader


@on_leader
def write_predictions(
    out: Path, found: Detections, fields: Sequence[Field], classes: Classes, sidecar: Sidecar, *, by_name: bool = False
) -> None:
    """A failure leaves the earlier pair, and one run's record never lies beside another's boxes."""
    record = sidecar_path(out)
    with scratch_folder(record) as scratch:
        staged, earlier = scratch / out.name, scratch / ".earlier"
        write_sidecar(staged, sidecar)
        if is_file := submission_format(out):
            write_submission(staged, found, fields, classes, by_name=by_name)
        with suppress(FileNotFoundError):
            record.rename(earlier)
        try:
            # A folder of YOLO files is staged by its own writer, which also checks what it replaces.
            staged.replace(out) if is_file else write_submission(out, found, fields, classes, by_name=by_name)
        except BaseException:
            with suppress(FileNotFoundError):
                earlier.rename(record)
            raise
        sidecar_path(staged).rename(record)
