"""Submissions as Parquet. Arrays cross to numpy by their buffers, since pyarrow's own conversions import pandas."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats
from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.core.limits import check_rows, check_size, read_bounded
from malaria_bench.formats.submissions.rows import (
    COLUMNS,
    BoxRows,
    KeyColumns,
    Keys,
    SampleRows,
    assemble,
    id_columns,
    needed_roles,
    no_rows,
)
from malaria_bench.formats.tables import find_columns

_CONTRADICTION = re.compile("histogram size|Unencoded byte array")
_FIX = "Give the columns image_id, category_id, bbox (a list of four numbers) and score."


@dataclass
class _Source:
    path: Path
    columns: dict[str, pa.Array]

    def place(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"

    def keys(self, role: str) -> Keys:
        column = self.columns.pop(role)
        if not (pa.types.is_integer(column.type) and not column.null_count):
            column = column.dictionary_encode()
            codes = self._values(column.indices, role)
            return Keys([str(value) for value in column.dictionary.to_pylist()], codes.astype(np.int64))
        # Ids come in runs, and sorting the runs is much less work than sorting the rows.
        ids = self._values(column, role)
        starts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]]))
        values, codes = np.unique(ids[starts], return_inverse=True)
        return Keys(values.tolist(), np.repeat(codes, np.diff(starts, append=len(ids))))

    def numbers(self, role: str) -> Floats:
        return self._values(self.columns.pop(role), role).astype(np.float64, copy=False)

    def boxes(self) -> Floats:
        column = self.columns.pop("bbox")
        self._refuse_nulls(column, "bbox", 1)
        if pa.types.is_fixed_size_list(column.type):
            lengths = np.array([column.type.list_size])
        elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            lengths = np.diff(np.from_dlpack(column.offsets))
        else:
            raise InputError(self.path, f"has a bbox column of type {column.type}", _FIX)
        if (lengths != 4).any():
            row = int((lengths != 4).argmax())
            raise InputError(self.place(row), f"bbox has {lengths[row]} numbers", _FIX)
        return self._values(column.values, "bbox", 4).astype(np.float64, copy=False).reshape(-1, 4)

    def _values(self, column: pa.Array, role: str, per_row: int = 1) -> NDArray[Any]:
        self._refuse_nulls(column, role, per_row)
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            column = column.cast(pa.float64())
        return np.from_dlpack(column)

    def _refuse_nulls(self, column: pa.Array, role: str, per_row: int) -> None:
        if column.null_count:
            row = column.is_null().to_pylist().index(True) // per_row
            raise InputError(self.place(row), f"{role} is missing or NaN", _FIX)


def read_parquet_rows(path: Path) -> BoxRows | SampleRows:
    content = pa.py_buffer(read_bounded(path))
    try:
        layout = pq.read_metadata(pa.BufferReader(content))
        if not layout.num_rows:
            return no_rows()
        _check_column_chunks(layout, len(content))
        _check_unpacked_size(path, layout)
        schema = layout.schema.to_arrow_schema()
        places = find_columns(schema.names, COLUMNS)
        names = {role: schema.names[places[role]] for role in needed_roles(places, path)}
        # As dictionaries, a long text that every row repeats is held once.
        texts = [column.path for column in layout.schema if column.physical_type == "BYTE_ARRAY"]
        file = pq.ParquetFile(pa.BufferReader(content), metadata=layout, read_dictionary=texts)
        table = file.read(list(names.values()), use_threads=False)
        table.validate(full=True)
        return assemble(_Source(path, {role: _one_array(table[name]) for role, name in names.items()}), names)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(path, f"is not a readable Parquet submission ({error})", _FIX) from error


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which always copies


def _check_column_chunks(layout: pq.FileMetaData, size: int) -> None:
    """`RowGroupMetaData.column` aborts the process on a chunk that contradicts the schema, where the reader raises.

    So the reader meets them first. It is given blank pages, at which it stops before unpacking anything.
    """
    try:
        blank = pq.ParquetFile(pa.BufferReader(bytes(size)), metadata=layout, pre_buffer=True)
        next(blank.iter_batches(1, use_threads=False), None)
    except (pa.ArrowException, OSError) as error:
        if _CONTRADICTION.search(str(error)):
            raise


def _check_unpacked_size(path: Path, layout: pq.FileMetaData) -> None:
    check_rows(path, layout.num_rows)
    groups = list(map(layout.row_group, range(layout.num_row_groups)))
    chunks = [group.column(place) for group in groups for place in range(layout.num_columns)]
    check_size(path, sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks))


def format_parquet_rows(detections: Detections, keys: KeyColumns | None = None) -> bytes:
    values = pa.array(detections.boxes.astype(np.float64).ravel())
    keys = keys or id_columns(detections)
    table = pa.table(
        {
            **{name: pa.array(column, None if column else pa.int64()) for name, column in keys.items()},
            "bbox": pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 4, dtype=np.int32), values),
            "score": detections.scores.astype(np.float64),
        }
    )
    content = io.BytesIO()
    pq.write_table(table, content, compression="zstd")
    return content.getvalue()
