"""`malaria_bench.load`: a split that a stock torch `DataLoader` can batch, however many boxes its fields hold."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import torch
from datasets.formatting import CustomFormatter, _register_formatter
from torch.utils.data._utils.collate import default_collate_fn_map

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.data.budgets import check_budget, in_budget
from malaria_bench.data.loading import as_dataset, read_address
from malaria_bench.data.store import open_dataset
from malaria_bench.formats.photos import Pixels, decode

_FORMAT = "malaria-bench"


def load(
    name: PathLike, split: str = "train", *, budget: int | None = None, draw: int = 0, root: PathLike | None = None
) -> datasets.Dataset:
    """Every field of the split or, given a `budget`, the annotated training fields within it.

    Rows hold tensors: `image` is (3, height, width) uint8, and `objects` has `bbox` (N, 4), `category` and `iscrowd`.
    In a batch, `objects` is a list with one entry a field. `.with_format(None)` gives the rows of `load_dataset`.
    """
    check_budget(budget or 0, draw)
    stored = open_dataset(name, root).split(split)
    rows = list(range(len(stored.fields)))
    if budget is not None and split == "train":
        rows = [row for row in rows if in_budget(stored.fields[row], budget, draw)]
    elif budget not in (None, 100):
        raise InputError("budget", f"selects training fields, not {split} ones", "Leave it out for this split.")
    return as_dataset(stored, rows).with_format(_FORMAT, transform=_to_tensors)


class _Decoding(CustomFormatter):  # type: ignore[misc]
    """Decodes a batch's photos side by side, and straight into arrays: through Pillow they are copied twice more."""

    def format_batch(self, table: pa.Table) -> dict[str, list[Any]]:
        if "image" not in table.column_names or self.features["image"] != datasets.Image():  # the user changed it
            return super().format_batch(table)
        columns = self.python_arrow_extractor().extract_batch(table)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # one in a loader's worker
            photos = list(pool.map(_decode, columns.pop("image")))
        return self.transform({"image": photos} | self.python_features_decoder.decode_batch(columns))


# A spawned worker comes here too, when it unpickles `_to_tensors`.
_register_formatter(_Decoding, _FORMAT)


def _decode(image: dict[str, Any]) -> Pixels:
    return decode(image["bytes"] or read_address(image["path"]))


class _Photo(torch.Tensor):
    """Marks a tensor for `_batch_photos`. Whatever is computed from it is a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


class _Objects(dict[str, torch.Tensor]):
    """Marks a field's boxes, which a batch lists rather than stacks."""


def _batch_photos(photos: list[_Photo], **_: Any) -> torch.Tensor | list[torch.Tensor]:
    plain = [photo.as_subclass(torch.Tensor) for photo in photos]
    return torch.stack(plain) if len({photo.shape for photo in plain}) == 1 else plain


def _batch_objects(objects: list[_Objects], **_: Any) -> list[dict[str, torch.Tensor]]:
    return [dict(each) for each in objects]


default_collate_fn_map.update({_Photo: _batch_photos, _Objects: _batch_objects})

# A batch cannot hold None, so each column that may be null has a stand-in.
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "image": lambda image: torch.from_numpy(np.require(image, requirements="W")).permute(2, 0, 1).as_subclass(_Photo),
    "objects": lambda objects: _Objects(
        bbox=torch.tensor(objects["bbox"], dtype=torch.float32).reshape(-1, 4),
        category=torch.tensor(objects["category"], dtype=torch.int64),
        iscrowd=torch.tensor(objects["iscrowd"], dtype=torch.bool),
    ),
    "label": lambda label: -1 if label is None else label,
    "parasitemia": lambda density: math.nan if density is None else density,
    "budget": lambda budgets: torch.tensor([-1 if budget is None else budget for budget in budgets]),
    "region_id": lambda text: text or "",
    "box_source": lambda text: text or "",
}


def _to_tensors(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {
        name: list(map(_CONVERSIONS[name], column)) if name in _CONVERSIONS else column
        for name, column in columns.items()
    }
