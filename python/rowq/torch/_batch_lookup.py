"""What the op `batched_embedding_bag` does."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._dtypes import FLOATS, to_dtype
from .._extents import BatchOptions, get_plan, run_batch
from .._lookup import check_sizes
from ..ir import RowFormat


class BatchSpec(NamedTuple):
    """All that is static in a table-batched lookup. The op takes it as JSON."""

    #: The name, columns and alignment of each table's format.
    formats: Sequence[tuple[str, int, int]]
    features: Sequence[int]
    extent_align: int
    mode: str
    allow_pruned: bool
    bounds: str

    def spell(self) -> str:
        return json.dumps(self, separators=(",", ":"))


@functools.lru_cache(maxsize=256)
def _get_options(text: str, dtype: torch.dtype) -> BatchOptions:
    spec = BatchSpec(*json.loads(text))
    formats = tuple(RowFormat(*fields) for fields in spec.formats)
    plan = get_plan(formats, tuple(spec.features), spec.extent_align)
    name = to_dtype(dtype, "dtype", FLOATS).name
    return BatchOptions(plan, spec.mode, True, spec.allow_pruned, spec.bounds, name)


@functools.lru_cache(maxsize=256)
def _split_options(options: BatchOptions) -> list[tuple[int, int, BatchOptions]]:
    """For each feature: its table, the length of that table's extent, and a sum over it alone."""
    plan, parts = options.plan, []
    for table in plan.features:
        format = plan.formats[table]
        own = options._replace(plan=get_plan((format,), (0,), plan.align), mode="sum")
        parts.append((table, 2 + len(format.separate), own))
    return parts


def _find_features(indices: Tensor, offsets: Tensor, features: int) -> list[int]:
    """Where the indices of each feature start, and then where the last ones end."""
    for name, tensor in (("indices", indices), ("offsets", offsets)):
        if tensor.dtype not in (torch.int32, torch.int64):
            raise TypeError(f"{name} must be int32 or int64, got {tensor.dtype}")
        if tensor.ndim != 1:
            raise ValueError(f"{name} must have 1 dimension, got {tensor.ndim}")
    batch, rest = divmod(offsets.shape[0] - 1, features)
    if rest or batch < 0:
        check_sizes(indices, offsets, None, True, features)
    starts: list[int] = offsets[::batch].tolist() if batch else offsets.tolist() * (features + 1)
    if starts[0] != 0 or starts[-1] != indices.shape[0] or starts != sorted(starts):
        raise IndexError(
            f"the offsets of the features must rise from 0 to the {indices.shape[0]} indices, "
            f"got {starts!s:.200}"
        )
    return starts


def _look_up_rows(
    options: BatchOptions,
    rows: Tensor,
    extents: Tensor,
    indices: Tensor,
    offsets: Tensor,
    dtype: torch.dtype,
    row_map: Tensor | None,
    row_map_starts: Tensor | None,
) -> Tensor:
    """Each index is a bag of its own, and each feature fills its rows of the result."""
    spans = itertools.pairwise(_find_features(indices, offsets, len(options.plan.features)))
    count = indices.shape[0]
    result = rows.new_empty((count, options.plan.formats[0].columns), dtype=dtype)
    bags = torch.arange(count + 1, device=rows.device)
    for feature, ((table, length, own), (start, end)) in enumerate(
        zip(_split_options(options), spans)
    ):
        if start < end:
            extent = extents[table : table + 1, :length]
            starts = None if row_map_starts is None else row_map_starts[feature : feature + 2]
            lookup = (indices, bags[start : end + 1], None)
            run_batch(own, rows, extent, *lookup, result[start:end], row_map, starts)
    return result


def batched_embedding_bag(
    rows: Tensor,
    extents: Tensor,
    spec: str,
    indices: Tensor,
    offsets: Tensor,
    weights: Tensor | None,
    dtype: torch.dtype,
    row_map: Tensor | None = None,
    row_map_starts: Tensor | None = None,
) -> Tensor:
    options = _get_options(spec, dtype)
    if options.mode != "none":
        lookup = (indices, offsets, weights)
        result: Tensor = run_batch(options, rows, extents, *lookup, None, row_map, row_map_starts)
        return result
    if weights is not None:
        raise ValueError("per_sample_weights need the mode sum or mean, got 'none'")
    return _look_up_rows(options, rows, extents, indices, offsets, dtype, row_map, row_map_starts)
