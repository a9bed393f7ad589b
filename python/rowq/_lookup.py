"""The one kernel behind every lookup in a single table."""

import math
from typing import Any, NamedTuple

from . import ir
from ._affine import CODES_ROLE
from ._arrays import Role, adopt, floats, integers
from ._calls import declare, kernel
from ._dtypes import FLOATS, to_choice, to_dtype
from ._params import SCALE, ZERO_POINT, Block, declare_params


class Layout(NamedTuple):
    """What a kernel knows of a table when it is compiled."""

    columns: int
    #: For packed rows.
    format: ir.RowFormat | None = None
    #: For one code per element.
    dtype: str | None = None
    block: Block = None


class Table(NamedTuple):
    layout: Layout
    data: Any
    scale: Any = None
    zero_point: Any = None
    bias: Any = None


INDICES = integers("indices")
OFFSETS = integers("offsets")
WEIGHTS = floats("per_sample_weights", is_differentiable=True).optional()
ROW_MAP = integers("row_map").optional()


def check_pooling(mode: str, weights: ir.Value | None, indices: ir.Value) -> None:
    to_choice(mode, "mode", ir.MODES)
    if weights is not None and mode not in ("sum", "mean"):
        raise ValueError(f"per_sample_weights need the mode sum or mean, got {mode!r}")
    if weights is not None and weights.rank != indices.rank:
        raise ValueError(
            f"per_sample_weights have {weights.rank} dimensions, but indices {indices.rank}"
        )


def check_sizes(
    indices: Any, offsets: Any, weights: Any, include_last_offset: bool, features: int = 1
) -> None:
    """Names sizes that do not fit. Kernels check them too, so call this only if one fails."""
    shape = adopt(indices, INDICES).shape
    if weights is not None and (found := adopt(weights, WEIGHTS).shape) != shape:
        raise ValueError(
            f"per_sample_weights must have the shape of indices {tuple(shape)}, got {tuple(found)}"
        ) from None
    if offsets is None:
        return
    count, excess = math.prod(adopt(offsets, OFFSETS).shape), int(bool(include_last_offset))
    if count < excess or (count - excess) % features:
        expected = "B" if features == 1 else f"{features} features * B"
        raise ValueError(
            f"expected {expected}{' + 1' * excess} offsets for B bags, got {count} offsets"
        ) from None


def check_vector(value: ir.Value | None, name: str) -> None:
    if value is not None and value.rank != 1:
        raise ValueError(f"{name} must have 1 dimension, got {value.rank}")


def _check_bags(mode: str, indices: ir.Value, offsets: ir.Value | None) -> None:
    if offsets is not None:
        check_vector(offsets, "offsets")
        check_vector(indices, "with offsets, indices")
    elif mode != "none" and indices.rank != 2:
        raise ValueError(f"without offsets, indices must have 2 dimensions, got {indices.rank}")


@kernel(
    Role("table", CODES_ROLE.dtypes + FLOATS),
    SCALE.optional(),
    ZERO_POINT,
    floats("bias").optional(),
    INDICES,
    OFFSETS.optional(),
    WEIGHTS,
    ROW_MAP,
    SCALE.optional(),
    ZERO_POINT,
)
def lookup(
    options: Any,
    table: ir.Value,
    scale: ir.Value | None,
    zero_point: ir.Value | None,
    bias: ir.Value | None,
    indices: ir.Value,
    offsets: ir.Value | None,
    weights: ir.Value | None,
    row_map: ir.Value | None,
    out_scale: ir.Value | None,
    out_zero_point: ir.Value | None,
) -> ir.Value:
    layout, mode, include_last_offset, padding_idx, bounds, dtype, out_range, formula = options
    if table.rank != 2:
        raise ValueError(f"table must have 2 dimensions, got {table.rank}")
    check_pooling(mode, weights, indices)
    _check_bags(mode, indices, offsets)
    check_vector(row_map, "row_map")
    if out_scale is None:
        dtype = to_dtype(dtype or "float32", "without out_scale, out_dtype", FLOATS).name
    declare(table, layout.format.row_bytes if layout.format else layout.columns, layout.dtype)
    declare_params(layout.block, layout.columns, scale, zero_point)
    return ir.scaled_embedding_bag(
        table,
        indices,
        offsets,
        mode=mode,
        format=layout.format,
        scale=scale,
        zero_point=zero_point,
        bias=bias,
        block=layout.block,
        weights=weights,
        row_map=row_map,
        include_last_offset=bool(include_last_offset) and offsets is not None,
        padding_idx=padding_idx,
        bounds=bounds,
        dtype=dtype,
        out_scale=out_scale,
        out_zero_point=out_zero_point,
        out_range=out_range,
        out_formula=formula,
    )
