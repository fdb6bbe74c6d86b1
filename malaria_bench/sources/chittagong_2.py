"""Chittagong-2: `TF<n>_<code>/<stamp>.jpg` with `GT_updated/TF<n>_<code>/<stamp>.txt`. Every patient is positive."""

from dataclasses import replace

from malaria_bench.data.builder import Builder
from malaria_bench.sources.nlm import patient_code, patient_files, read_fields
from malaria_bench.sources.pairing import account_for_photos
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawTree

_PATIENT = r"(TF\d+_[^/]+)"


def read(tree: RawTree, builder: Builder) -> Source:
    source = Source()
    photos, texts = patient_files(tree, _PATIENT, "jpe?g"), patient_files(tree, f"GT_updated/(?:.*/)?{_PATIENT}", "txt")
    account_for_photos(tree, (photo for _, photo in photos), "TF<n>_<code>/<stamp>.jpg", source.findings)

    first_folder: dict[str, str] = {}
    for folder in sorted({folder for folder, _ in photos}, key=lambda name: (int(name[2:].partition("_")[0]), name)):
        first = first_folder.setdefault(patient_code(folder), folder)
        if first != folder:
            source.findings.add("Patient folders that repeat a patient's code, made one sample", f"{folder} in {first}")
    source.fields = [
        replace(field, sample_id=first_folder[patient_code(field.sample_id)], split="test")
        for field in read_fields(photos, texts, 1, builder, source.findings)
    ]
    return source
