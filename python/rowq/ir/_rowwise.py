"""Builders for the ops on rows with their own scale."""

from .._dtypes import DTypeLike
from ._builder import Shape, Value, clause, flag, join, refine
from ._format import RowFormat


def _packed(format: RowFormat, rows: Shape) -> tuple[str, Shape]:
    return "uint8", (*rows, format.row_bytes)


def _unpacked(format: RowFormat, rows: Shape) -> list[tuple[str, Shape]]:
    return [(format.dtype, (*rows, format.columns)), *((dtype, rows) for dtype in format.params)]


def quantize_rowwise(
    x: Value,
    format: RowFormat,
    *,
    scale_ub: Value | None = None,
    min_max: Value | None = None,
    valid_rows: Value | None = None,
    check: bool = False,
    packed: bool = False,
) -> list[Value]:
    """`rowq.quantize_rowwise`: the codes and their parameters, or the packed rows alone."""
    syntax = (
        f"rowq.quantize_rowwise {format} {x}{clause('scale_ub({})', scale_ub)}"
        f"{clause('min_max({})', min_max)}{clause('valid_rows({})', valid_rows)}"
        f"{flag('check', check)}"
    )
    rows = refine(x.shape[:-1], valid_rows, min_max)
    types = [_packed(format, rows)] if packed else _unpacked(format, rows)
    return x.function.append(syntax, (x, scale_ub, min_max, valid_rows), *types)


def dequantize_rowwise(
    data: Value, *params: Value | None, format: RowFormat, dtype: DTypeLike = "float32"
) -> Value:
    """`rowq.dequantize_rowwise`, of packed rows or of codes and their parameters.

    Packed rows are followed by the tensors of `format.separate`.
    """
    syntax = f"rowq.dequantize_rowwise {format} {join(data, *params)}"
    is_shared = any(field.rank and field.height != 1 for field in format.separate)
    shape = (*refine(data.shape[:-1], *(() if is_shared else params)), format.columns)
    return data.function.append(syntax, (data, *params), (dtype, shape))[0]


def pack_rows(codes: Value, *params: Value | None, format: RowFormat) -> Value:
    """`rowq.pack_rows`: codes and their parameters to bytes."""
    syntax = f"rowq.pack_rows {format} {join(codes, *params)}"
    type = _packed(format, refine(codes.shape[:-1], *params))
    return codes.function.append(syntax, (codes, *params), type)[0]


def unpack_rows(rows: Value, *, format: RowFormat) -> list[Value]:
    """`rowq.unpack_rows`: the codes and their parameters."""
    syntax = f"rowq.unpack_rows {format} {rows}"
    return rows.function.append(syntax, (rows,), *_unpacked(format, rows.shape[:-1]))


def repack_rows(rows: Value, *, format: RowFormat, to: RowFormat, check: bool = False) -> Value:
    """`rowq.repack_rows`: the same codes in another layout."""
    syntax = f"rowq.repack_rows {format} {rows} to {to}{flag('check', check)}"
    return rows.function.append(syntax, (rows,), _packed(to, rows.shape[:-1]))[0]
