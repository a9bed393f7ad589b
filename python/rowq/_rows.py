"""Makes rows, from floats or from codes."""

import functools
from typing import Any, Literal, NamedTuple, overload

from . import _underflow, ir
from ._affine import Quantized
from ._arrays import Role, adopt, adopt_beside, floats, integers
from ._calls import declare, kernel
from ._dtypes import FP8
from ._groups import pack_groups
from ._native import host_width
from ._packed import ROW_CODES, await_check, check_plain
from ._packed import PackedRows as PackedRows
from ._packed import RowCodes as RowCodes
from ._params import copy_param, peek, shape_of, to_scale, to_single
from ._places import Array, Place, place_of
from ._table import Layout, Storage, new_record
from ._tracers import eager
from ._wrapping import needs_reading
from .ir import RowFormat

_X = floats("x")
_OTHER_FLOATS = ("float64", "float16", "bfloat16")
_SCALE_UB = Role("scale_ub", ("float32",), _OTHER_FLOATS, is_optional=True)
_MIN_MAX = Role("min_max", ("float32",), _OTHER_FLOATS, is_optional=True)
_VALID_ROWS = integers("valid_rows").optional()


class _Encoding(NamedTuple):
    format: RowFormat
    check: bool
    packed: bool


@kernel(_X, _SCALE_UB, _MIN_MAX, _VALID_ROWS)
def _quantize_rows(
    options: _Encoding,
    x: ir.Value,
    scale_ub: ir.Value | None,
    min_max: ir.Value | None,
    valid_rows: ir.Value | None,
) -> list[ir.Value]:
    declare(x, options.format.columns)
    declare(min_max, 2)
    return ir.quantize_rowwise(
        x, scale_ub=scale_ub, min_max=min_max, valid_rows=valid_rows, **options._asdict()
    )


@kernel(*ROW_CODES)
def _pack_rows(format: RowFormat, codes: ir.Value, *params: ir.Value | None) -> ir.Value:
    declare(codes, format.columns)
    return ir.pack_rows(codes, *params, format=format)


def _is_on_host(result: Any) -> bool:
    return not any(place_of(a).driver for a in (result if isinstance(result, tuple) else (result,)))


@eager
def pack_rows(
    rows: RowCodes | Quantized, format: str | None = None, *, align: int = 1
) -> PackedRows:
    """Packs codes and their parameters as bytes, which is the inverse of `PackedRows.unpack`.

    A `Quantized` needs a format, such as "ort_int4".
    """
    if not isinstance(rows, RowCodes | Quantized):
        raise TypeError(f"rows must be a RowCodes or a Quantized, got {type(rows).__name__}")
    if format is not None and needs_reading(format):
        return pack_groups(rows, format, align)
    if isinstance(rows, RowCodes):
        row = RowFormat(format or rows.format, rows.columns, align)
        found, stored, outside = rows.row_format[3:5], (rows.scale, rows.bias), {}
    else:
        row = RowFormat(format, rows.shape[-1] if rows.shape else 0, align)  # type: ignore[arg-type]
        found, stored = (rows.dtype, ()), (None, None)
        scale, zero = copy_param(rows.scale), copy_param(rows.zero_point)
        outside = {"scale": scale, "zero_point": zero, "group": rows.group_size}
    if found != check_plain(row, "made by pack_rows")[3:5]:
        raise ValueError(
            f"{row.name} rows hold {row.dtype} codes and the parameters {row.params}; "
            f"got {found[0]} and {found[1]}"
        )
    data = _pack_rows.run(row, (rows.codes, *stored))
    if _underflow.can_happen(row, data, can_wait=False):
        _underflow.check_codes(rows.codes, rows.scale, row)
    return PackedRows(data, row.name, columns=row.columns, align=row.align, **outside)


def _refuse_format(format: str, columns: int, align: int) -> ValueError:
    """Says why `quantize_rows` cannot write `format`."""
    bare = [preset.name for preset in ir.list_presets() if not preset.options]
    if (format in bare or not needs_reading(format)) and RowFormat(format, columns, align).is_plain:
        return ValueError(f"{format} rows have no scale of their own; see quantize and pack_rows")
    # Every block divides this width.
    written = ", ".join(name for name in bare if RowFormat(name, 1024).is_writable)
    return ValueError(
        f"quantize_rows cannot write {format} rows; it writes {written}. For a format with a scale "
        "and a zero point for each group, such as ort_int4, use quantize and pack_rows"
    )


@functools.lru_cache(maxsize=1024)
def _plan_encoding(
    format: str, columns: int, align: int, check: bool, packed: bool
) -> tuple[_Encoding, Layout]:
    """The options of the kernel, and the layout of its result."""
    try:
        row = RowFormat(format, columns, align)
    except ValueError:
        if needs_reading(format) and ir.Preset(format, {}) not in ir.list_presets():
            raise _refuse_format(format, columns, align) from None
        raise
    if not row.is_writable:
        raise _refuse_format(*row[:3])
    if packed:
        return _Encoding(row, check, packed), Layout(row.columns, row)
    check_plain(row, "unpacked")
    if align != 1:
        raise ValueError(f"align is for packed rows, got {align} with packed=False")
    return _Encoding(row, check, packed), Layout(row.columns, dtype=row.dtype)


def _to_min_max(value: Any, x: Array, row: RowFormat) -> Array:
    if not row.is_plain:
        raise ValueError(
            f"min_max is for rows with one scale, but {row.name} has one for each "
            f"{row.block_columns} columns, so shards of whole blocks need none"
        )
    limits = adopt_beside(value, _MIN_MAX, place_of(x))
    if shape_of(limits) != (expected := (*x.shape[:-1], 2)):
        raise ValueError(
            f"min_max must have the shape {expected} for x of the shape {shape_of(x)}, "
            f"got {shape_of(limits)}"
        )
    return limits


def _to_scale_ub(value: Any, place: Place) -> Array:
    bound = to_single(to_scale(value, place, "scale_ub"), "scale_ub")
    if (number := peek(bound)) is not None and not number > 0:
        raise ValueError(f"scale_ub must be positive, got {number}")
    return adopt(bound, _SCALE_UB)


def _to_valid_rows(value: Any, x: Array) -> Array:
    counts = adopt_beside(value, _VALID_ROWS, place_of(x))
    if x.ndim < 2 or shape_of(counts) != shape_of(x)[:-2]:
        raise ValueError(
            f"valid_rows must have the shape of x {shape_of(x)} without its last two "
            f"sizes, got {shape_of(counts)}"
        )
    place = place_of(counts)
    if not place.driver and (least := place.to_numpy(counts).min(initial=0)) < 0:
        raise ValueError(f"valid_rows must not be negative, got {least}")
    return counts


@overload
def quantize_rows(
    x: Array,
    format: str,
    *,
    align: int = ...,
    scale_ub: Any = ...,
    min_max: Array = ...,
    check: bool = ...,
    valid_rows: Array = ...,
    packed: Literal[True] = ...,
    out: Array = ...,
) -> PackedRows: ...
@overload
def quantize_rows(
    x: Array,
    format: str,
    *,
    scale_ub: Any = ...,
    min_max: Array = ...,
    check: bool = ...,
    valid_rows: Array = ...,
    packed: Literal[False],
    out: tuple[Array, ...] | None = ...,
) -> RowCodes: ...
@eager
def quantize_rows(
    x: Array,
    format: str,
    *,
    align: int = 1,
    scale_ub: Any = None,
    min_max: Array = None,
    check: bool = True,
    valid_rows: Array = None,
    packed: bool = True,
    out: Any = None,
) -> PackedRows | RowCodes:
    """Quantizes each row of `x`, its last dimension, with a scale of its own or per block.

    A row that the format cannot represent is an error, or without `check` decodes to
    NaN. For fp8, `scale_ub` bounds the row maximum. `min_max`, of the shape [..., 2], gives
    each row's range, as a shard of its columns needs. `valid_rows` counts, for each matrix
    of `x`, the rows that hold data; the others become zeros. Rows whose float16 scale
    underflows give an `UnderflowWarning`. `align` pads each row to a multiple of so many bytes.
    Without `packed`, the result is a `RowCodes`.
    """
    result, is_on_device = None, False
    is_simple = scale_ub is min_max is valid_rows is out is None
    if is_simple and type(format) is str and type(align) is int and (columns := host_width(x)):
        options, layout = _plan_encoding(format, columns, align, bool(check), bool(packed))
        result = _quantize_rows.try_warm(options, (x, None, None, None))
    if result is None:
        x = adopt(x, _X)
        if not (shape := x.shape):
            raise ValueError("x must have at least 1 dimension, got 0")
        if type(format) is not str or type(align) is not int:
            format, _, align = RowFormat(format, shape[-1], align)[:3]
        options, layout = _plan_encoding(format, shape[-1], align, bool(check), bool(packed))
        if scale_ub is not None:
            if options.format.dtype not in FP8:
                raise ValueError(f"scale_ub is for fp8 rows, not {format}")
            scale_ub = _to_scale_ub(scale_ub, place_of(x))
        if min_max is not None:
            min_max = _to_min_max(min_max, x, options.format)
        if valid_rows is not None:
            valid_rows = _to_valid_rows(valid_rows, x)
        result = _quantize_rows.run(options, (x, scale_ub, min_max, valid_rows), out)
        is_on_device = bool(place_of(x).driver) or (out is not None and not _is_on_host(result))
    row = options.format
    if is_on_device:
        if check:
            await_check(x)
        may_warn = _underflow.can_happen(row, x, check)
    else:
        may_warn = row.params[0] == "float16" and not _underflow.is_clear(x, result, row)
    if may_warn:
        _underflow.check_quantized(x, result, row, min_max, valid_rows)
    if packed:
        return PackedRows._of_result(
            row, new_record(Storage, (layout, result, None, None, None, None))
        )
    codes, scale, *bias = result
    return RowCodes._of_result(row, Storage(layout, codes, scale, None, *bias))
