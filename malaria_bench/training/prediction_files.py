"""A submission and the record beside it, which are replaced together."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from malaria_bench.core.detections import Detections, Sidecar, sidecar_path, write_sidecar
from malaria_bench.core.files import write_bytes
from malaria_bench.core.folders import scratch_folder
from malaria_bench.core.labels import Classes, Field
from malaria_bench.formats.submissions import submission_format, write_submission
from malaria_bench.training.processes import on_leader


@on_leader
def write_predictions(
    out: Path, found: Detections, fields: Sequence[Field], classes: Classes, sidecar: Sidecar, *, by_name: bool = False
) -> None:
    """A failure leaves the earlier pair. The record goes first, so that after a kill it shows the boxes to be stale."""
    record = sidecar_path(out)
    with scratch_folder(record) as scratch:
        staged, earlier = scratch / out.name, scratch / ".earlier"
        write_sidecar(staged, msgspec.structs.replace(sidecar, rows=len(found), score_sum=float(found.scores.sum())))
        if is_file := submission_format(out):
            write_submission(staged, found, fields, classes, by_name=by_name)
        if record.exists():
            write_bytes(earlier, record.read_bytes())
        sidecar_path(staged).replace(record)
        try:
            # A folder of YOLO files is staged by its own writer, which also checks what it replaces.
            staged.replace(out) if is_file else write_submission(out, found, fields, classes, by_name=by_name)
        except BaseException:
            earlier.replace(record) if earlier.exists() else record.unlink()
            raise
