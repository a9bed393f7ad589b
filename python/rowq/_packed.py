"""Tables whose rows have a format, packed into bytes or not."""

import math
import re
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _underflow, ir
from ._affine import CODES_ROLE, Quantized
from ._arrays import Role, adopt, adopt_beside, check_kept, floats, is_literal
from ._calls import declare, kernel
from ._dtypes import DTYPES, FLOATS, DTypeLike, name_of, to_dtype
from ._lookup import LookupOptions, look_up
from ._params import copy_param, cover, has_short_group, shape_of, to_scale, to_zero_point
from ._places import Array, Shape, place_of
from ._table import Layout, Storage, Table, new_record
from ._tracers import eager
from ._traversal import TABLE_ROLES, declare_separate
from ._wrapping import BYTES, check_width, needs_reading, read_arrays, split_buffer, to_bytes
from .ir import RowFormat

_R = TypeVar("_R", bound="_Rows")

#: In the order in which ops take them.
_SEPARATE = ("scale", "tensor_scale", "zero_point", "bias")

ROW_CODES = (CODES_ROLE, floats("scale").optional(), floats("bias").optional())


class _Decoding(NamedTuple):
    format: RowFormat
    dtype: str


class _Repacking(NamedTuple):
    format: RowFormat
    to: RowFormat
    check: bool


@kernel(*ROW_CODES)
def _dequantize_codes(options: _Decoding, codes: ir.Value, *params: ir.Value | None) -> ir.Value:
    declare(codes, options.format.columns)
    return ir.dequantize_rowwise(codes, *params, format=options.format, dtype=options.dtype)


@kernel(BYTES, *TABLE_ROLES[1:])
def _dequantize_rows(options: _Decoding, rows: ir.Value, *params: ir.Value | None) -> ir.Value:
    declare(rows, options.format.row_bytes)
    tensors = declare_separate(options.format, *params)
    return ir.dequantize_rowwise(rows, *tensors, format=options.format, dtype=options.dtype)


@kernel(BYTES)
def _unpack_rows(format: RowFormat, rows: ir.Value) -> list[ir.Value]:
    declare(rows, format.row_bytes)
    return ir.unpack_rows(rows, format=format)


@kernel(BYTES)
def _repack_rows(options: _Repacking, rows: ir.Value) -> ir.Value:
    declare(rows, options.format.row_bytes)
    return ir.repack_rows(rows, format=options.format, to=options.to, check=options.check)


def await_check(array: Array) -> None:
    """Makes a GPU report bad rows now, as the CPU does, unless a graph is being captured."""
    place = place_of(array)
    if place.driver and not place.is_capturing():
        place.synchronize()


def check_plain(format: RowFormat, action: str) -> RowFormat:
    if not format.is_plain:
        writing = ", and quantize_rows writes them" if format.is_writable else ""
        raise ValueError(
            f"{format.preset} rows cannot be {action}, since they have parameters for each block "
            f"or group of columns: dequantize reads them{writing}"
        )
    return format


def to_plain_format(name: str, columns: int, align: int, action: str) -> RowFormat:
    if needs_reading(name):
        raise ValueError(f"{name} rows cannot be {action}, since their parameters are in groups")
    return check_plain(RowFormat(name, columns, align), action)


class _Rows(Table):
    """What packed and unpacked rows share."""

    __slots__ = ("_format", "_given", "_storage")
    _format: RowFormat
    #: The scale and zero point of rows whose format has none, as they were given.
    _given: tuple[Any, Any]
    _storage: Storage
    #: What pickles of version 0.1 call `_storage`.
    _table = property(fset=lambda self, storage: setattr(self, "_storage", storage))

    @property
    def row_format(self) -> RowFormat:
        """Its format as a `RowFormat`."""
        return self._format

    @property
    def format(self) -> str:
        """The name of its format, such as "int4"."""
        return self._format.preset

    @property
    def columns(self) -> int:
        """How many values a row has."""
        return self._format.columns

    @property
    def shape(self) -> Shape:
        return (*self._storage.data.shape[:-1], self.columns)

    @classmethod
    def _of_result(cls: type[_R], row: RowFormat, storage: Storage) -> _R:
        """Wraps what a kernel has made, without checking it again."""
        self = cls.__new__(cls)
        self._format, self._storage, self._given = row, storage, (None, None)
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.format}{list(self.shape)}>"


class PackedRows(_Rows):
    """Rows of bytes in one of the formats of docs/formats.md. Dense arrays are not copied.

    Some formats keep parameters in separate tensors, which are `scale`, `zero_point`, `bias`
    and `tensor_scale`. `group` is how many columns share a scale, and is needed only where
    the shapes do not tell. ExecuTorch's formats take `scale` and `zero_point` as `Quantized`
    does, or with one value per row.
    """

    __slots__ = ()
    _KIND = None
    _SETTINGS = ("format", "columns"), ("align", "group")
    _ARRAYS = ("data",), _SEPARATE

    def __init__(
        self,
        data: Array,
        format: str,
        *,
        columns: int,
        align: int = 1,
        scale: Any = None,
        zero_point: Any = None,
        bias: Any = None,
        tensor_scale: Any = None,
        group: int | None = None,
    ) -> None:
        self._given = (None, None)
        params, given = (scale, tensor_scale, zero_point, bias), {}
        if not scale is tensor_scale is zero_point is bias is None:
            given = {name: value for name, value in zip(_SEPARATE, params) if value is not None}
        if needs_reading(format) or not (row := RowFormat(format, columns, align)).is_plain:
            row, rows, tensors = read_arrays(data, format, columns, align, group, given)
            self._format, self._storage = row, Storage(Layout(row.columns, row), rows, **tensors)
            return
        rows = split_buffer(data, to_bytes(data, "data"), row)
        check_width(rows, row)
        self._format, self._storage = row, Storage(Layout(row.columns, row), rows)
        is_bare = not row.params and row.dtype not in FLOATS
        for name in given:
            if not is_bare or name in ("bias", "tensor_scale"):
                raise ValueError(f"{format} rows take no separate {name}")
        if is_bare:
            self._attach(scale, zero_point, group)
        elif group is not None:
            raise ValueError(f"{format} rows have no groups, got group={group!r:.80}")

    def _attach(self, scale: Any, zero_point: Any, group: int | None) -> None:
        if scale is None:
            raise ValueError(f"{self.format} rows hold no parameters, so they need a scale")
        if self.data.ndim != 2:
            raise ValueError(f"{self.format} data must have 2 dimensions, got {self.data.ndim}")
        place = place_of(self.data)
        scale = to_scale(scale, place)
        zero = to_zero_point(zero_point, DTYPES[self._format.dtype], place, is_exact=False)
        scale, zero = (p.reshape((-1, 1)) if len(shape_of(p)) == 1 else p for p in (scale, zero))
        params = cover(self.shape, scale, zero, group)
        self._given = (scale, zero if shape_of(zero) else zero_point)
        layout = Layout(self.columns, self._format, block=params.block)
        self._storage = Storage(layout, self.data, params.scale, params.zero_point)

    @property
    def data(self) -> Array:
        """The bytes, as uint8, with one row along the last dimension."""
        return self._storage.data

    @property
    def align(self) -> int:
        """Each row is padded to a multiple of this many bytes."""
        return self._format.align

    @property
    def scale(self) -> Any:
        """The scale that is kept outside the rows, or None. Scales of 8 bits are uint8."""
        return self._list_arrays()["scale"]

    @property
    def zero_point(self) -> Any:
        """The zero point that is kept outside the rows, or None."""
        return self._list_arrays()["zero_point"]

    @property
    def bias(self) -> Array:
        """The bias that is kept outside the rows, or None."""
        return self._storage.bias

    @property
    def tensor_scale(self) -> Array:
        """The factor for the whole table, as NVFP4 has, or None."""
        return self._storage.tensor_scale

    @property
    def group(self) -> int | None:
        """How many columns share a scale, unless the format or the scale's shape fixes that."""
        if block := self._storage.layout.block:
            return block[-1] if has_short_group(self.shape, block) else None
        match = re.search(r"\bgroup *= *(\d+)", self._format.name)
        return int(match[1]) if match else None

    def _list_arrays(self) -> dict[str, Any]:
        _, data, scale, zero, bias, tensor_scale = self._storage
        if self._given[0] is not None:
            scale, zero = self._given
        return {"data": data, **dict(zip(_SEPARATE, (scale, tensor_scale, zero, bias)))}

    def _list_settings(self) -> dict[str, Any]:
        settings = {"format": self.format, "columns": self.columns, "align": self.align}
        return settings if self.group is None else settings | {"group": self.group}

    def _rebuild(self, data: Array, **params: Any) -> "PackedRows":
        return PackedRows(data, **params, **self._list_settings())

    def _find_height(self, name: str) -> int | None:
        if self._given[0] is not None:
            return (self._storage.layout.block or (None,))[0]
        return next((field.height for field in self._format.separate if field.name == name), 1)

    @eager
    def dequantize(self, dtype: DTypeLike = "float32", *, out: Array = None) -> Array:
        dtype = to_dtype(dtype, "dtype", FLOATS).name
        storage, format = self._storage, self._format
        is_matrix = storage.data.ndim == 2
        # Rows with separate tensors decode only as a matrix, and those without a scale in a lookup.
        if (format.params or format.has_scale) and (is_matrix or not format.separate):
            return _dequantize_rows.run(new_record(_Decoding, (format, dtype)), storage[1:], out)
        check_kept(storage.data, "data")
        leading = self.shape[:-1]
        count = math.prod(leading)
        if len(leading) != 1:
            parts = (a.reshape((count, a.shape[-1])) if shape_of(a) else a for a in storage[1:])
            storage = Storage(storage.layout, *parts)
        every_row = place_of(storage.data).from_numpy(np.arange(count).reshape(leading))
        options = LookupOptions(storage.layout, "none", dtype=dtype)
        return look_up(storage, options, every_row, out=out)

    @eager
    def unpack(self) -> "RowCodes | Quantized":
        """One code per element, and the parameters in arrays of their own."""
        if check_plain(self._format, "unpacked").dtype in FLOATS:
            raise ValueError(f"{self.format} rows hold no codes; use dequantize")
        parts = _unpack_rows.run(self._format, (self.data,))
        if self._format.params:
            return RowCodes(*parts, format=self.format)
        scale = copy_param(self.scale)
        zero = 0 if self.zero_point is None else copy_param(self.zero_point)
        return Quantized(parts, scale, zero, dtype=self._format.dtype, group_size=self.group)

    @eager
    def convert(self, format: str, *, align: int = 1, check: bool = True) -> "PackedRows":
        """The same codes in another layout, such as int4 to tbe_int4.

        With `check`, a row whose parameters overflow their new type is an error.
        """
        check_plain(self._format, "converted")
        to = to_plain_format(format, self.columns, align, "made by convert")
        if (to.dtype, len(to.params)) != (self._format.dtype, len(self._format.params)):
            raise ValueError(f"{self.format} rows cannot become {format} without quantizing again")
        data = _repack_rows.run(_Repacking(self._format, to, bool(check)), (self.data,))
        if check:
            await_check(data)
        if to.params != self._format.params and _underflow.can_happen(to, data, check):
            _underflow.check_converted(data, to)
        scale, zero = copy_param(self.scale), copy_param(self.zero_point)
        outside = {"scale": scale, "zero_point": zero, "group": self.group}
        return PackedRows(data, to.name, columns=to.columns, align=to.align, **outside)


class RowCodes(_Rows):
    """Codes that stand for code * scale + bias, with a scale and bias per row.

    `format` gives their types. fp8 rows have no bias.
    """

    __slots__ = ()
    _KIND = "row_codes"
    _SETTINGS = ("format",), ()
    _ARRAYS = ("data", "scale"), ("bias",)

    def __init__(self, codes: Array, scale: Array, bias: Array = None, *, format: str) -> None:
        # Every block divides this width.
        dtype = to_plain_format(format, 1024, 1, "unpacked").dtype
        codes = adopt(codes, Role("codes", (dtype,)))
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
        if is_literal(scale) and _underflow.can_happen(row, codes, can_wait=True):
            _underflow.check_codes(codes, params[0], row)
        layout = Layout(row.columns, dtype=row.dtype)
        self._storage = Storage(layout, codes, params[0], None, *params[1:])

    @property
    def codes(self) -> Array:
        """One code for each value."""
        return self._storage.data

    @property
    def scale(self) -> Array:
        """One scale for each row."""
        return self._storage.scale

    @property
    def bias(self) -> Array:
        """One bias for each row, or None for fp8."""
        return self._storage.bias

    def _list_arrays(self) -> dict[str, Any]:
        return {"data": self.codes, "scale": self.scale, "bias": self.bias}

    def _list_settings(self) -> dict[str, Any]:
        return {"format": self.format}

    def _rebuild(self, data: Array, **params: Any) -> "RowCodes":
        return RowCodes(data, **params, format=self.format)

    @eager
    def dequantize(self, dtype: DTypeLike = "float32", *, out: Array = None) -> Array:
        options = new_record(_Decoding, (self._format, to_dtype(dtype, "dtype", FLOATS).name))
        return _dequantize_codes.run(options, (self.codes, self.scale, self.bias), out)


def _spell_number(dtype: str) -> str:
    return DTYPES[dtype].code or DTYPES[dtype].mlir


def spell_out(table: Table, height: int | None = 0) -> PackedRows:
    """`Table._as_packed`. Where it is not 0, `height` says anew how many rows share a scale."""
    layout, data, *params = table._storage
    if isinstance(table, PackedRows) and (table.row_format.has_scale or params[0] is None):
        return table
    check_kept(data, "data")
    if layout.format:
        parts = [layout.format.spelled_out]
    else:
        # A code of under 8 bits has a byte to itself.
        code = DTYPES[layout.dtype or ""]
        is_whole = code.limits or code.storage == code.name
        codes = f"{_spell_number(code.storage)} at 0" if is_whole else f"{code.code} at 0 [?:8]"
        parts = [f"codes = {codes}"]
    own, group = layout.block or (1, None)
    height = own if height == 0 else height
    covers = (f"per {group} " if group else "") + f"rows {height or '?'}"
    place, tensors = place_of(data), {}
    for name, param in zip(Storage._fields[2:], params):
        if param is None:
            continue
        is_single = not shape_of(param)
        array = table._bring(param) if is_single else param
        number = _spell_number(name_of(array.dtype))
        text = f"{number} {'rows ?' if is_single else covers} in {name}"
        parts.append(f"{name.removesuffix('_point')} = {text}")
        tensors[name] = array
    row = RowFormat(", ".join(parts), layout.columns, layout.format.align if layout.format else 1)
    for field in row.separate:
        shape = (field.count_rows(len(data)), field.width) if field.rank else ()
        tensors[field.name] = tensors[field.name].reshape(shape)
    rows = place.as_bytes(data)
    return PackedRows._of_result(row, Storage(Layout(row.columns, row), rows, **tensors))
