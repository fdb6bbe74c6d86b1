"""A field as a Parquet row, in the form that `datasets` reads without help."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from malaria_bench.core.labels import Field, Objects

BACKGROUND = "background"
_PLAIN_COLUMNS = {
    "width": "int32",
    "height": "int32",
    "image_id": "int64",
    "file_name": "string",
    "sample_id": "string",
    "label": "int8",
    "parasitemia": "float64",
    "annotated": "bool",
    "fold": "int8",
    "region_id": "string",
    "box_source": "string",
}
LABEL_COLUMNS = [*_PLAIN_COLUMNS, "objects", "budget"]
_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_OBJECTS = pa.struct(
    {"bbox": pa.list_(pa.list_(pa.float64(), 4)), "category": pa.list_(pa.int64()), "iscrowd": pa.list_(pa.int8())}
)


def row_schema(classes: Sequence[str]) -> pa.Schema:
    """Written out here because importing `datasets` would take longer than a small build."""

    def value(dtype: str) -> dict[str, Any]:
        return {"_type": "Value", "dtype": dtype}

    def listed(feature: dict[str, Any], length: int = -1) -> dict[str, Any]:
        return {"_type": "Sequence", "feature": feature, "length": length}

    features = {
        "image": {"_type": "Image"},
        **{name: value(dtype) for name, dtype in _PLAIN_COLUMNS.items()},
        "objects": {
            "bbox": listed(listed(value("float64"), 4)),
            "category": listed({"_type": "ClassLabel", "names": [BACKGROUND, *classes]}),
            "iscrowd": listed(value("int8")),
        },
        "budget": listed(value("int8")),
    }
    plain = {name: pa.type_for_alias(dtype) for name, dtype in _PLAIN_COLUMNS.items()}
    columns = {"image": _IMAGE, **plain, "objects": _OBJECTS, "budget": pa.list_(pa.int8())}
    return pa.schema(columns, {"huggingface": msgspec.json.encode({"info": {"features": features}})})


def image_column(photos: Sequence[bytes], paths: Sequence[str]) -> pa.ChunkedArray:
    """One chunk a photo, each a view of its bytes: converting a list would copy them all."""
    chunks = []
    for content, path in zip(photos, paths, strict=True):
        buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int32)), pa.py_buffer(content)]
        parts = [pa.Array.from_buffers(pa.binary(), 1, buffers), pa.array([path])]
        chunks.append(pa.StructArray.from_arrays(parts, fields=list(_IMAGE)))
    return pa.chunked_array(chunks, _IMAGE)


def to_table(fields: Sequence[Field], images: pa.ChunkedArray | list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    columns = {name: [getattr(field, name) for field in fields] for name in (*_PLAIN_COLUMNS, "budget")}
    columns["objects"] = [
        {"bbox": each.boxes.tolist(), "category": each.categories.tolist(), "iscrowd": each.crowd.astype(int).tolist()}
        for each in (field.objects for field in fields)
    ]
    return pa.table({"image": images, **columns}, schema)


def to_fields(table: pa.Table) -> list[Field]:
    """From the label columns. Boxes are sliced from whole columns, and never become Python objects."""
    bbox, category, iscrowd = table["objects"].combine_chunks().flatten()
    # `values`, because a list's `flatten` imports all of pyarrow.compute.
    boxes = _to_numpy(bbox.values.values, np.float64).reshape(-1, 4)
    categories, crowd = _to_numpy(category.values, np.int64), _to_numpy(iscrowd.values, np.int8) != 0
    spans = (slice(*ends) for ends in pairwise(bbox.offsets.to_pylist()))
    rows = table.select(list(_PLAIN_COLUMNS)).to_pylist()
    return [
        Field(**row, budget=tuple(budget), objects=Objects(boxes[span], categories[span], crowd[span]))
        for row, budget, span in zip(rows, table["budget"].to_pylist(), spans, strict=True)
    ]


def _to_numpy(array: pa.Array, dtype: type[np.generic]) -> Any:
    """Arrow's own `to_numpy` imports pandas, which would double the time that `eval` takes."""
    return np.from_dlpack(array).astype(dtype)
