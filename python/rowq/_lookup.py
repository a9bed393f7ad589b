"""The one kernel behind every lookup in a single table."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import _native, ir
from ._arrays import Role, adopt, floats, integers
from ._calls import Fetch, Kernel
from ._dtypes import FLOATS, DTypeLike, to_choice, to_dtype
from ._params import SCALE, ZERO_POINT
from ._places import Array
from ._table import Layout as Layout
from ._table import Storage
from ._traversal import TABLE_ROLES, check_vector, declare_table, run_on_table
from .ir._padding import PADDING_MARK, mark_padding

#: Pickles of version 0.1 look here for `Layout`, and for `Storage` by this name.
Table = Storage


class LookupOptions(NamedTuple):
    """All that is static in a lookup."""

    layout: Layout
    mode: str
    include_last_offset: bool = False
    padding_idx: int | None = None
    bounds: str = "error"
    dtype: DTypeLike = None
    out_range: Sequence[int] | None = None
    out_formula: str = "reciprocal"


INDICES = integers("indices")
OFFSETS = integers("offsets")
WEIGHTS = floats("per_sample_weights", is_differentiable=True).optional()
ROW_MAP = integers("row_map").optional()
_SKIPPED = {role.name: role._replace(is_lossy=True) for role in (INDICES, ROW_MAP)}


class LookupKernel(Kernel):
    """A kernel with the option `bounds`. Where bad indices are skipped, huge ones are."""

    def _find_roles(self, options: Any) -> Sequence[Role]:
        if isinstance(options.bounds, str) and options.bounds == "skip":
            return [_SKIPPED.get(role.name, role) for role in self._roles]
        return self._roles


def lookup_kernel(*roles: Role) -> Callable[[Callable[..., ir.Value]], Kernel]:
    return lambda build: LookupKernel(build, *roles)


def find_shape(value: Any, role: Role) -> tuple[int, ...]:
    return tuple(adopt(value, _SKIPPED[role.name]).shape)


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
    shape = find_shape(indices, INDICES)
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


def _check_bags(mode: str, indices: ir.Value, offsets: ir.Value | None) -> None:
    if offsets is not None:
        check_vector(offsets, "offsets")
        check_vector(indices, "with offsets, indices")
    elif mode != "none" and indices.rank != 2:
        raise ValueError(f"without offsets, indices must have 2 dimensions, got {indices.rank}")


@lookup_kernel(
    *TABLE_ROLES, INDICES, OFFSETS.optional(), WEIGHTS, ROW_MAP, SCALE.optional(), ZERO_POINT
)
def _lookup(
    options: LookupOptions,
    table: ir.Value,
    scale: ir.Value | None,
    zero_point: ir.Value | None,
    bias: ir.Value | None,
    tensor_scale: ir.Value | None,
    indices: ir.Value,
    offsets: ir.Value | None,
    weights: ir.Value | None,
    row_map: ir.Value | None,
    out_scale: ir.Value | None,
    out_zero_point: ir.Value | None,
) -> ir.Value:
    padding_idx, dtype = options.padding_idx, options.dtype
    stored = declare_table(options.layout, table, (scale, zero_point, bias, tensor_scale))
    check_pooling(options.mode, weights, indices)
    _check_bags(options.mode, indices, offsets)
    check_vector(row_map, "row_map")
    if out_scale is None:
        dtype = to_dtype(dtype or "float32", "without out_scale, out_dtype", FLOATS).name
    if padding_idx is not None and padding_idx < 0:
        indices, padding_idx = mark_padding(indices, row_map or table, padding_idx), PADDING_MARK
    return ir.scaled_embedding_bag(
        table,
        indices,
        offsets,
        mode=options.mode,
        **stored,
        weights=weights,
        row_map=row_map,
        include_last_offset=bool(options.include_last_offset) and offsets is not None,
        padding_idx=padding_idx,
        bounds=options.bounds,
        dtype=dtype,
        out_scale=out_scale,
        out_zero_point=out_zero_point,
        out_range=options.out_range,
        out_formula=options.out_formula,
    )


@_lookup.fetches
def _plan_fetch(options: LookupOptions, arrays: Sequence[Array]) -> Fetch:
    count = len(TABLE_ROLES)
    return lambda operands: _native.fetch_rows(operands[:count], operands[count], operands[-3])


#: For callers that try `dispatch` themselves.
LOOKUP_CALLS = _lookup._calls


def run_lookup(options: LookupOptions, operands: tuple[Any, ...], out: Array) -> Array:
    try:
        return run_on_table(_lookup, options, operands, out)
    except ValueError:
        indices, offsets, weights = operands[len(TABLE_ROLES) : -3]
        check_sizes(indices, offsets, weights, options.include_last_offset)
        raise


def look_up(
    storage: Storage,
    options: LookupOptions,
    indices: Array,
    offsets: Array = None,
    weights: Array = None,
    row_map: Array = None,
    out: Array = None,
) -> Array:
    """Runs the lookup in `storage`, whose layout is that of `options`, for a result of floats."""
    _, data, scale, zero, bias, factor = storage
    operands = (data, scale, zero, bias, factor, indices, offsets, weights, row_map, None, None)
    return run_lookup(options, operands, out)
