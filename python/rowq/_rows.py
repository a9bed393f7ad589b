"""Rows with parameters of their own, packed into bytes or not."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

import numpy as np

from . import _underflow, ir
from ._affine import CODES_ROLE, Quantized
from ._arrays import Role, adopt, adopt_beside, check_kept, floats, integers, is_literal, rename
from ._calls import declare, kernel
from ._dtypes import DTYPES, FLOATS, FP8, DTypeLike, name_of, to_dtype
from ._lookup import Layout, Table, lookup, run_blocked_lookup
from ._params import cover, map_param, peek, shape_of, to_scale, to_single, to_zero_point
from ._places import Array, Place, Shape, place_of
from ._tracers import eager
from .ir import RowFormat

_R = TypeVar("_R", bound="_Rows")

_X = floats("x")
_SCALE_UB = Role("scale_ub", ("float32",), ("float64", "float16", "bfloat16"), is_optional=True)
_VALID_ROWS = integers("valid_rows").optional()
BYTES = Role("data", ("uint8", "int8", *FP8))
_ROWS = (CODES_ROLE, floats("scale").optional(), floats("bias").optional())


@kernel(_X, _SCALE_UB, _VALID_ROWS)
def _quantize_rows(
    options: Any, x: ir.Value, scale_ub: ir.Value | None, valid_rows: ir.Value | None
) -> list[ir.Value]:
    format, check, packed = options
    declare(x, format.columns)
    return ir.quantize_rowwise(
        x, format, scale_ub=scale_ub, valid_rows=valid_rows, check=check, packed=packed
    )


@kernel(*_ROWS)
def _dequantize_rows(options: Any, data: ir.Value, *params: ir.Value | None) -> ir.Value:
    format, dtype = options
    declare(data, format.columns if any(params) else format.row_bytes)
    return ir.dequantize_rowwise(data, *params, format=format, dtype=dtype)


@kernel(*_ROWS)
def _pack_rows(format: RowFormat, codes: ir.Value, *params: ir.Value | None) -> ir.Value:
    declare(codes, format.columns)
    return ir.pack_rows(codes, *params, format=format)


@kernel(BYTES)
def _unpack_rows(format: RowFormat, rows: ir.Value) -> list[ir.Value]:
    declare(rows, format.row_bytes)
    return ir.unpack_rows(rows, format=format)


@kernel(BYTES)
def _repack_rows(options: Any, rows: ir.Value) -> ir.Value:
    format, to, check = options
    declare(rows, format.row_bytes)
    return ir.repack_rows(rows, format=format, to=to, check=check)


def _await_check(array: Array) -> None:
    """Makes a GPU report bad rows now, as the CPU does, unless a graph is being captured."""
    place = place_of(array)
    if place.driver and not place.is_capturing():
        place.synchronize()


def _can_underflow(row: RowFormat, array: Array, can_wait: bool) -> bool:
    """Whether rows have a float16 scale, and can be looked at."""
    if row.params[:1] != ("float16",):
        return False
    place = place_of(array)
    return not place.driver or (can_wait and not place.is_capturing())


def _is_on_host(result: Any) -> bool:
    return not any(place_of(a).driver for a in (result if isinstance(result, tuple) else (result,)))


def to_bytes(value: Any, name: str) -> Array:
    array = adopt(value, rename(BYTES, name))
    if array.ndim == 0:
        raise ValueError(f"{name} must have at least 1 dimension, got 0")
    return array if name_of(array.dtype) == "uint8" else place_of(array).as_bytes(array)


class _Rows:
    """What packed and unpacked rows share."""

    __slots__ = ("_format", "_given", "_table")
    #: The scale and zero point that are kept outside packed rows, as they were given.
    _given: tuple[Any, Any]
    _format: RowFormat
    _table: Table

    @property
    def row_format(self) -> RowFormat:
        return self._format

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def columns(self) -> int:
        return self._format.columns

    @property
    def shape(self) -> Shape:
        """The shape of the values that the rows stand for."""
        return (*self._table.data.shape[:-1], self.columns)

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return self._table[1:]

    @classmethod
    def _of_result(cls: type[_R], row: RowFormat, table: Table) -> _R:
        """Wraps what a kernel has made, without checking it again."""
        self = cls.__new__(cls)
        self._format, self._table, self._given = row, table, (None, None)
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.format}{list(self.shape)}>"


class PackedRows(_Rows):
    """Rows of bytes in one of the formats of docs/python.md. Dense `data` is not copied.

    ExecuTorch's formats keep their parameters outside the rows: pass `scale` and
    `zero_point` as for `Quantized`, or with one value per row.
    """

    __slots__ = ()

    def __init__(
        self,
        data: Array,
        format: str,
        *,
        columns: int,
        align: int = 1,
        scale: Any = None,
        zero_point: Any = None,
    ) -> None:
        self._format = row = RowFormat(format, columns, align)
        rows = to_bytes(data, "data")
        is_buffer = not hasattr(data, "dtype") and not is_literal(data) and rows.ndim == 1
        if is_buffer and len(rows) % row.row_bytes == 0:
            rows = rows.reshape(-1, row.row_bytes)
        if rows.shape[-1] != row.row_bytes:
            raise ValueError(
                f"{format} rows of {columns} columns with align={align} take {row.row_bytes} "
                f"bytes, but data has the shape {tuple(rows.shape)}"
            )
        self._table = Table(Layout(row.columns, row), rows)
        self._given = (None, None)
        if not row.params and row.dtype not in FLOATS:
            self._attach(scale, zero_point)
        elif scale is not None or zero_point is not None:
            raise ValueError(f"{format} rows take no separate scale or zero_point")

    def _attach(self, scale: Any, zero_point: Any) -> None:
        if scale is None:
            raise ValueError(f"{self.format} rows hold no parameters, so they need a scale")
        if self.data.ndim != 2:
            raise ValueError(f"{self.format} data must have 2 dimensions, got {self.data.ndim}")
        place = place_of(self.data)
        scale = to_scale(scale, place)
        zero = to_zero_point(zero_point, DTYPES[self._format.dtype], place, is_exact=False)
        scale, zero = (p.reshape((-1, 1)) if len(shape_of(p)) == 1 else p for p in (scale, zero))
        params = cover(self.shape, scale, zero)
        self._given = (scale, zero if shape_of(zero) else zero_point)
        layout = Layout(self.columns, self._format, block=params.block)
        self._table = Table(layout, self.data, params.scale, params.zero_point)

    @property
    def data(self) -> Array:
        """The bytes, as uint8, with one row along the last dimension."""
        return self._table.data

    @property
    def align(self) -> int:
        return self._format.align

    @property
    def scale(self) -> Any:
        """The scale that is kept outside the rows, or None."""
        return self._given[0]

    @property
    def zero_point(self) -> Any:
        return self._given[1]

    @property
    def nbytes(self) -> int:
        return sum(int(array.nbytes) for array in self._table[1:] if shape_of(array))

    @eager
    def dequantize(self, dtype: DTypeLike = "float32", *, out: Array = None) -> Array:
        dtype = to_dtype(dtype, "dtype", FLOATS).name
        if self._format.params:
            return _dequantize_rows.run((self._format, dtype), (self.data, None, None), out)
        layout, data, *params = self._table
        check_kept(data, "data")
        count = math.prod(self.shape[:-1])
        table = data.reshape((count, self._format.row_bytes))
        every_row = place_of(data).from_numpy(np.arange(count).reshape(self.shape[:-1]))
        options = (layout, "none", False, None, "error", dtype, None, "reciprocal")
        run = run_blocked_lookup if layout.block else lookup.run
        return run(options, (table, *params, every_row, *[None] * 5), out)

    @eager
    def unpack(self) -> "RowCodes | Quantized":
        """One code per element, and the parameters in arrays of their own."""
        if self._format.dtype in FLOATS:
            raise ValueError(f"{self.format} rows hold no codes; use dequantize")
        parts = _unpack_rows.run(self._format, (self.data,))
        if self._format.params:
            return RowCodes(*parts, format=self.format)
        zero = 0 if self.zero_point is None else self.zero_point
        return Quantized(parts, self.scale, zero, dtype=self._format.dtype)

    @eager
    def convert(self, format: str, *, align: int = 1, check: bool = True) -> "PackedRows":
        """The same codes in another layout, such as int4 to tbe_int4.

        With `check`, a row whose parameters overflow their new type is an error.
        """
        to = RowFormat(format, self.columns, align)
        if (to.dtype, len(to.params)) != (self._format.dtype, len(self._format.params)):
            raise ValueError(f"{self.format} rows cannot become {format} without quantizing again")
        data = _repack_rows.run((self._format, to, bool(check)), (self.data,))
        if check:
            _await_check(data)
        if to.params != self._format.params and _can_underflow(to, data, check):
            _underflow.check_converted(data, to)
        return _wrap(data, to, *self._given)

    def map_arrays(self, function: Callable[[Array], Array]) -> "PackedRows":
        """The same with each array passed through `function`, such as `torch.Tensor.cuda`."""
        params = (map_param(param, function) for param in self._given)
        return _wrap(function(self.data), self._format, *params)


def _wrap(data: Array, row: RowFormat, scale: Any = None, zero_point: Any = None) -> PackedRows:
    return PackedRows(
        data, row.name, columns=row.columns, align=row.align, scale=scale, zero_point=zero_point
    )


class RowCodes(_Rows):
    """Codes that stand for code * scale + bias, with a scale and bias per row.

    `format` gives their types. fp8 rows have no bias.
    """

    __slots__ = ()

    def __init__(self, codes: Array, scale: Array, bias: Array = None, *, format: str) -> None:
        codes = adopt(codes, Role("codes", (RowFormat(format, 1).dtype,)))
        self._format = row = RowFormat(format, codes.shape[-1] if codes.ndim else 0)
        given = {"scale": scale} if bias is None else {"scale": scale, "bias": bias}
        if len(given) != len(row.params):
            raise ValueError(f"{format} rows have {len(row.params)} parameters, got {len(given)}")
        params = []
        for (name, value), dtype in zip(given.items(), row.params):
            params.append(adopt_beside(value, Role(name, (dtype,)), place_of(codes)))
            if shape_of(params[-1]) != shape_of(codes)[:-1]:
                raise ValueError(
                    f"{name} must have the shape {shape_of(codes)[:-1]}, got {shape_of(params[-1])}"
                )
        if is_literal(scale) and _can_underflow(row, codes, can_wait=True):
            _underflow.check_codes(codes, params[0], row)
        layout = Layout(row.columns, dtype=row.dtype)
        self._table = Table(layout, codes, params[0], None, *params[1:])

    @property
    def codes(self) -> Array:
        return self._table.data

    @property
    def scale(self) -> Array:
        return self._table.scale

    @property
    def bias(self) -> Array:
        return self._table.bias

    @eager
    def dequantize(self, dtype: DTypeLike = "float32", *, out: Array = None) -> Array:
        options = (self._format, to_dtype(dtype, "dtype", FLOATS).name)
        return _dequantize_rows.run(options, (self.codes, self.scale, self.bias), out)

    def map_arrays(self, function: Callable[[Array], Array]) -> "RowCodes":
        params = (map_param(param, function) for param in (self.scale, self.bias))
        return RowCodes(function(self.codes), *params, format=self.format)


@eager
def pack_rows(
    rows: RowCodes | Quantized, format: str | None = None, *, align: int = 1
) -> PackedRows:
    """The inverse of `PackedRows.unpack`. A `Quantized` needs a format, such as et_int4."""
    if not isinstance(rows, RowCodes | Quantized):
        raise TypeError(f"rows must be a RowCodes or a Quantized, got {type(rows).__name__}")
    if isinstance(rows, RowCodes):
        row = RowFormat(format or rows.format, rows.columns, align)
        found, stored, outside = rows.row_format[3:5], (rows.scale, rows.bias), (None, None)
    else:
        if rows.group_size and rows.shape[-1] % rows.group_size:
            raise ValueError(
                f"{format} rows need whole groups, but groups of {rows.group_size} "
                f"do not divide {rows.shape[-1]} columns"
            )
        row = RowFormat(format, rows.shape[-1] if rows.shape else 0, align)  # type: ignore[arg-type]
        found, stored, outside = (rows.dtype, ()), (None, None), (rows.scale, rows.zero_point)
    if found != (row.dtype, row.params):
        raise ValueError(
            f"{row.name} rows hold {row.dtype} codes and the parameters {row.params}; "
            f"got {found[0]} and {found[1]}"
        )
    data = _pack_rows.run(row, (rows.codes, *stored))
    if _can_underflow(row, data, can_wait=False):
        _underflow.check_codes(rows.codes, rows.scale, row)
    return _wrap(data, row, *outside)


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
    check: bool = True,
    valid_rows: Array = None,
    packed: bool = True,
    out: Any = None,
) -> PackedRows | RowCodes:
    """Quantizes each row of `x`, its last dimension, with a scale of its own.

    A row that the format cannot represent is an error, or without `check` decodes to
    NaN. For fp8, `scale_ub` bounds the row maximum. `valid_rows` counts, for each matrix
    of `x`, the rows that hold data; the others become zeros. Rows whose float16 scale
    underflows give an `UnderflowWarning`.
    """
    x = adopt(x, _X)
    if x.ndim == 0:
        raise ValueError("x must have at least 1 dimension, got 0")
    row = RowFormat(format, x.shape[-1], align)
    if not row.params:
        raise ValueError(f"{format} rows have no scale of their own; see quantize and pack_rows")
    if align != 1 and not packed:
        raise ValueError(f"align is for packed rows, got {align} with packed=False")
    if scale_ub is not None:
        if row.dtype not in FP8:
            raise ValueError(f"scale_ub is for fp8 rows, not {format}")
        scale_ub = _to_scale_ub(scale_ub, place_of(x))
    if valid_rows is not None:
        valid_rows = _to_valid_rows(valid_rows, x)
    result = _quantize_rows.run((row, bool(check), bool(packed)), (x, scale_ub, valid_rows), out)
    if place_of(x).driver or (out is not None and not _is_on_host(result)):
        if check:
            _await_check(x)
        may_warn = _can_underflow(row, x, check)
    else:
        may_warn = row.params[0] == "float16" and not _underflow.is_clear(x, result, row)
    if may_warn:
        _underflow.check_quantized(x, result, row, valid_rows)
    if packed:
        return PackedRows._of_result(row, Table(Layout(row.columns, row), result))
    codes, scale, *bias = result
    layout = Layout(row.columns, dtype=row.dtype)
    return RowCodes._of_result(row, Table(layout, codes, scale, None, *bias))
