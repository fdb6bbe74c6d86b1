"""Fingerprints of source bytes and labels. Leaderboard entries name them, so what goes into them must never change."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np
import xxhash

from malaria_bench.core.labels import Classes, Field

BOX_DECIMALS = 4


def photo_digest(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def field_digest(field: Field, source_digest: str) -> str:
    """The order of a field's boxes does not count."""
    objects = field.objects
    whole_numbers = np.rint(objects.boxes * 10**BOX_DECIMALS).astype(np.int64)
    boxes = sorted(np.column_stack([whole_numbers, objects.categories, objects.crowd]).tolist())
    identity = [source_digest, field.image_id, field.file_name, field.sample_id, field.region_id]
    diagnosis = [field.label, None if field.parasitemia is None else float(field.parasitemia)]
    return digest([*identity, *diagnosis, field.annotated, field.box_source, field.budget, field.fold, boxes])


def fingerprint(field_digests: Iterable[str], classes: Classes) -> str:
    return digest([classes.names, classes.scored, classes.parasites, sorted(field_digests)])[:16]


def digest(plain_data: object) -> str:
    return hashlib.sha256(json.dumps(plain_data).encode()).hexdigest()
