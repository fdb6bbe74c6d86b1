"""Chittagong-1: one download of *P. vivax* patients, and one of uninfected patients."""

import math
from dataclasses import replace

from malaria_bench.data.builder import Builder
from malaria_bench.sources.nlm import PARASITE, PHOTO, patient_code, patient_files, read_fields
from malaria_bench.sources.pairing import account_for_photos
from malaria_bench.sources.records import RawField, Source
from malaria_bench.sources.tree import RawTree

_LAYOUT = "All_PvTk/<patient>/<stamp>.jpg or Uninfected Patients/<patient>/tiled/<stamp>.tiff"


def read(tree: RawTree, builder: Builder) -> Source:
    source = Source()
    findings = source.findings
    positives = patient_files(tree, "All_PvTk/([^/]+)", PHOTO)
    negatives = patient_files(tree, "Uninfected[ _]Patients/([^/]+)(?:/tiled)?", PHOTO)
    account_for_photos(tree, (photo for _, photo in positives + negatives), _LAYOUT, findings)

    source.fields += read_fields(positives, patient_files(tree, "All_annotations/([^/]+)", "txt"), 1, builder, findings)
    if not positives:
        source.missing.append("the infected patients (NIH-NLM-ThickBloodSmearsPV) are missing")
    elif not any(field.annotated for field in source.fields):
        source.missing.append("the infected patients' annotations (All_annotations) are missing")
    elif unboxed := _patients_that_lost_their_annotations(source.fields, builder):
        source.missing.append(f"{len(unboxed):,} infected patients, such as {unboxed[0]}, have no annotation file")
    if not negatives:
        source.missing.append("the uninfected patients (NIH-NLM-ThickBloodSmearsU) are missing")

    for field in read_fields(negatives, patient_files(tree, "Annotations/([^/]+)", "txt"), 0, builder, findings):
        source.fields.append(replace(field, patient=patient_code(field.sample_id) or None))
    return source


def _patients_that_lost_their_annotations(infected: list[RawField], builder: Builder) -> list[str]:
    """Nobody has seen whether each patient has some, so none is missed while every parasite is accounted for."""
    if sum(len(field.objects) for field in infected) >= builder.expect.boxes.get(PARASITE, math.inf):
        return []
    return sorted({field.sample_id for field in infected} - {field.sample_id for field in infected if field.annotated})
