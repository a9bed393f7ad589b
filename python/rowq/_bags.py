"""Lookups in one table."""

import inspect
from collections.abc import Sequence
from typing import Any

from ._affine import Quantized
from ._dtypes import CODES, DTypeLike, to_dtype, to_integer
from ._lookup import LOOKUP_CALLS, ROW_MAP, LookupOptions, check_sizes, find_shape, run_lookup
from ._native import dispatch
from ._packed import PackedRows
from ._params import (
    Params,
    check_divisor,
    check_factor,
    is_zero,
    shape_of,
    to_range,
    to_scale,
    to_single,
    to_zero_point,
)
from ._places import Array, place_of
from ._table import new_record
from ._tracers import eager
from ._traversal import TableLike, find_storage

#: The default, which a tiny call knows at a glance.
_NO_ZERO_POINT = 0


def _check_padding(padding_idx: int, data: Array, row_map: Array) -> int:
    padding_idx = to_integer(padding_idx, "padding_idx")
    count = ((shape_of(data) if row_map is None else find_shape(row_map, ROW_MAP)) or (0,))[0]
    if not -count <= padding_idx < count:
        raise ValueError(f"padding_idx must be in [{-count}, {count}), got {padding_idx}")
    return padding_idx


@eager
def embedding_bag(
    table: TableLike,
    indices: Array,
    offsets: Array = None,
    *,
    mode: str,
    include_last_offset: bool = False,
    per_sample_weights: Array = None,
    padding_idx: int | None = None,
    row_map: Array = None,
    bounds: str = "error",
    out_dtype: DTypeLike = None,
    out_scale: Any = None,
    out_zero_point: Any = 0,
    out_range: Sequence[int] | None = None,
    out_formula: str = "reciprocal",
    out: Array = None,
) -> Any:
    """Pools rows of `table` into one row per bag, without dequantizing the table.

    Bag b is `indices[offsets[b]:offsets[b + 1]]`; without offsets, it is row b of 2-D
    indices. `mode` is "sum", "mean" or "max". `row_map` takes each index to a row, or to
    -1 if it is pruned. A bad index raises `IndexError`, unless `bounds` is "skip" or
    "unchecked".

    The result is float32 by default. With `out_scale` it is a `Quantized`, int8 by default.
    `out_zero_point`, `out_range` and `out_formula` are then the `zero_point`, `code_range` and
    `formula` of `quantize`.
    """
    storage = table._storage if type(table) is PackedRows else find_storage(table)
    if padding_idx is not None:
        padding_idx = _check_padding(padding_idx, storage.data, row_map)
    out_zero = None
    if out_scale is not None:
        code = to_dtype(out_dtype or "int8", "with out_scale, out_dtype", CODES)
        place = place_of(storage.data)
        out_scale = to_single(to_scale(out_scale, place, "out_scale"), "out_scale")
        check_divisor(out_scale, "out_scale", out_formula)
        for scale in (storage.scale, storage.tensor_scale):
            if scale is not None:
                check_factor(scale, "the scale of table")
        out_zero = to_zero_point(out_zero_point, code, place, "out_zero_point")
        out_zero = to_single(out_zero, "out_zero_point")
        out_dtype, out_range = code.name, to_range(out_range)
    elif (
        (out_zero_point is not _NO_ZERO_POINT and not is_zero(out_zero_point))
        or out_range is not None
        or out_formula != "reciprocal"
    ):
        raise ValueError("out_zero_point, out_range and out_formula need out_scale")

    # A tiny call has no time for a named tuple or another frame. Equal tuples find the same kernel.
    layout, data, scale, zero, bias, factor = storage
    # fmt: off
    options = (layout, mode, include_last_offset, padding_idx, bounds, out_dtype, out_range,
               out_formula)
    operands = (data, scale, zero, bias, factor, indices, offsets, per_sample_weights, row_map,
                out_scale, out_zero)
    # fmt: on
    try:
        result = dispatch(LOOKUP_CALLS, options, operands, ()) if out is None else None
    except ValueError:
        check_sizes(indices, offsets, per_sample_weights, include_last_offset)
        raise
    if result is None:
        result = run_lookup(new_record(LookupOptions, options), operands, out)
    if out_scale is None:
        return result
    params = Params(out_scale, out_zero, None)
    return Quantized._of_result(result, code, out_scale, out_zero_point, out_zero, params)


#: For a caller that the tracers have seen already.
_embedding_bag = inspect.unwrap(embedding_bag)


@eager
def embedding(
    table: TableLike,
    indices: Array,
    *,
    padding_idx: int | None = None,
    row_map: Array = None,
    bounds: str = "error",
    out_dtype: DTypeLike = None,
    out_scale: Any = None,
    out_zero_point: Any = 0,
    out: Array = None,
) -> Any:
    """Gives the row for each of `indices`, which may have any shape.

    Padding and pruned rows give zeros. The options are those of `embedding_bag`.
    """
    return _embedding_bag(
        table,
        indices,
        mode="none",
        padding_idx=padding_idx,
        row_map=row_map,
        bounds=bounds,
        out_dtype=out_dtype,
        out_scale=out_scale,
        out_zero_point=out_zero_point,
        out=out,
    )
