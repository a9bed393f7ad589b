"""The one kernel behind every lookup in a single table."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import ir
from ._affine import CODES_ROLE
from ._arrays import Role, adopt, floats, integers
from ._calls import Kernel, declare, run_any
from ._dtypes import FLOATS, to_choice, to_dtype
from ._params import SCALE, ZERO_POINT, Block, declare_params, find_known_blocks, find_likely_blocks
from .ir._padding import PADDING_MARK, mark_padding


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
_SKIPPED = {role.name: role._replace(is_lossy=True) for role in (INDICES, ROW_MAP)}


class LookupKernel(Kernel):
    """A kernel whose fifth option is `bounds`. Where bad indices are skipped, huge ones are."""

    def _find_roles(self, options: Any) -> Sequence[Role]:
        if isinstance(options[4], str) and options[4] == "skip":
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


def check_vector(value: ir.Value | None, name: str) -> None:
    if value is not None and value.rank != 1:
        raise ValueError(f"{name} must have 1 dimension, got {value.rank}")


def _check_bags(mode: str, indices: ir.Value, offsets: ir.Value | None) -> None:
    if offsets is not None:
        check_vector(offsets, "offsets")
        check_vector(indices, "with offsets, indices")
    elif mode != "none" and indices.rank != 2:
        raise ValueError(f"without offsets, indices must have 2 dimensions, got {indices.rank}")


@lookup_kernel(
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
    if padding_idx is not None and padding_idx < 0:
        indices, padding_idx = mark_padding(indices, row_map or table, padding_idx), PADDING_MARK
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


def run_blocked_lookup(options: tuple[Any, ...], operands: tuple[Any, ...], out: Any) -> Any:
    """`lookup.run`, for a table with a scale per block."""
    if (result := lookup.run_if_warm(options, operands, out)) is not None:
        return result
    layout, data, counts = options[0], operands[0], tuple(operands[1].shape)
    shape = (data.shape[0], layout.columns)
    blocks = find_likely_blocks(shape, counts, layout.block)
    if not blocks:
        return lookup.run(options, operands, out)

    def to_options(block: Block) -> tuple[Any, ...]:
        return options if block is layout.block else (layout._replace(block=block), *options[1:])

    likely, others = [*map(to_options, blocks)], map(to_options, find_known_blocks(shape, counts))
    return run_any(lookup, operands, likely, others, lambda o, y: lookup.run(o, operands, y), out)
