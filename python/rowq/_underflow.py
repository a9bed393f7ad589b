"""Finds rows that were written with a float16 scale too small to hold their spread.

Their bytes stay as FBGEMM would write them, so all that can be done is to say so.
"""

import functools
import math
import os
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._dtypes import name_of
from ._places import Array, TorchPlace, place_of, to_host
from .ir import RowFormat

_FLOAT16_ONE = 0x3C00
_MAX_GATHERED = 1 << 24
_PACKAGE = os.path.dirname(__file__) + os.sep


class UnderflowWarning(RuntimeWarning):
    """Rows whose values differ will decode to a constant."""

    #: Their numbers, counted through all dimensions but the last.
    rows: Array = ()


class _Columns(NamedTuple):
    """The same stretch of each row of an array."""

    array: Array
    start: int
    stop: int

    def to_dense(self) -> "_Columns":
        place = place_of(self.array)
        if place.is_dense(self.array):
            return self
        return self._replace(array=place.copy(self.array, name_of(self.array.dtype)))

    def to_matrix(self, count: int) -> Array:
        """In a library that can index it: torch's tensors stay where they are."""
        place = place_of(self.array)
        array = self.array if isinstance(place, TorchPlace) else place.to_numpy(self.array)
        return array.reshape(count, -1)[:, self.start : self.stop]


def can_happen(row: RowFormat, array: Array, can_wait: bool) -> bool:
    """Whether rows have a float16 scale, and can be looked at."""
    if row.params[:1] != ("float16",):
        return False
    place = place_of(array)
    return not place.driver or (can_wait and not place.is_capturing())


def _split(data: Array, row: RowFormat) -> tuple[_Columns, _Columns]:
    """The bytes of the scale and of the codes, in rows of one block."""
    codes, scale = row.fields[:2]
    end = codes.first_byte + -(-row.block_columns * codes.bits // 8)
    return (
        _Columns(data, scale.first_byte, scale.first_byte + 2),
        _Columns(data, codes.first_byte, end),
    )


def _find_on_device(count: int, scales: _Columns, bits: int, values: _Columns) -> Array:
    stored = scales.to_matrix(count)
    if name_of(stored.dtype) == "float16":
        is_suspect = abs(stored[:, 0]) == float(np.uint16(bits).view(np.float16))
    else:
        is_suspect = (stored[:, 0] == bits & 0xFF) & (stored[:, 1] & 0x7F == bits >> 8)
    if not is_suspect.any():
        return ()
    rows, matrix = np.flatnonzero(to_host(is_suspect)), values.to_matrix(count)
    parts = np.array_split(rows, 1 + rows.size * matrix.shape[1] // _MAX_GATHERED)
    gathered = (matrix[part] for part in parts)
    return rows[np.concatenate([to_host((part != part[:, :1]).any(1)) for part in gathered])]


def _find_varying(scales: _Columns, bits: int, values: _Columns) -> Array:
    """The rows whose scale has the magnitude `bits`, and whose values are not all equal."""
    count = math.prod(values.array.shape[:-1])
    if not count:
        return ()
    places = place_of(scales.array), place_of(values.array)
    if places[0].driver or places[1].driver:
        return _find_on_device(count, scales, bits, values)
    scales, values = scales.to_dense(), values.to_dense()
    first, second = places[0].readable(scales.array), places[1].readable(values.array)
    found = _native.find_varying_rows(first, scales.start, bits, second, *values[1:])
    assert found is not None
    return np.frombuffer(found, np.int64).copy() if found else ()


def _warn(rows: Array, row: RowFormat) -> None:
    if not len(rows):
        return
    others = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
    part, article = ("row", "the") if row.is_plain else ("block", "a")
    warning = UnderflowWarning(
        f"{article} float16 scale of {row.name} row {rows[0]}{others} underflows, so each such "
        f"{part} decodes to a constant: scale the values up"
    )
    warning.rows = rows
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


@functools.lru_cache(maxsize=1024)
def _find_row_scale(row: RowFormat) -> int | None:
    return row.fields[1].first_byte if row.is_plain else None


def is_clear(x: Array, result: Any, row: RowFormat) -> bool:
    """Whether a quick look at host arrays shows that `check_quantized` would find nothing."""
    if type(result) is tuple:
        return _native.find_varying_rows(result[1], 0, _FLOAT16_ONE, x, 0, row.columns) == b""
    offset = _find_row_scale(row)
    return offset is not None and (
        _native.find_varying_rows(result, offset, _FLOAT16_ONE, x, 0, row.columns) == b""
    )


def _find_blocks(x: Array, data: Array, row: RowFormat) -> Array:
    """The rows with a block whose scale was rounded to 0, which block formats keep."""
    count, size = math.prod(x.shape[:-1]) * row.columns // row.block_columns, row.block_bytes
    per_row = row.columns // row.block_columns
    if count and per_row * size < row.row_bytes:
        data = _Columns(data, 0, per_row * size).to_matrix(count // per_row)
    scales, _ = _split(data.reshape((count, size)), row)
    values = _Columns(x.reshape((count, row.block_columns)), 0, row.block_columns)
    blocks = _find_varying(scales, 0, values)
    return np.unique(blocks // per_row) if len(blocks) else ()


def _find_rows(x: Array, result: Any, row: RowFormat, min_max: Array) -> Array:
    """Plain formats replace a scale of 0 with 1, and then give zero codes."""
    if isinstance(result, tuple):
        codes, scales = _Columns(result[0], 0, row.columns), _Columns(result[1], 0, 1)
    else:
        scales, codes = _split(result, row)
    rows = _find_varying(scales, _FLOAT16_ONE, _Columns(x, 0, row.columns))
    if not len(rows):
        return rows
    # A row can have the scale 1 in its own right.
    stored = codes.to_matrix(math.prod(x.shape[:-1]))
    rows = rows[~to_host((stored[rows] != 0).any(1))]
    if min_max is None:
        return rows
    # With a given range, its codes may then be zeros too.
    low, high = to_host(min_max).reshape(-1, 2)[rows].T
    return rows[(low < high) & (high < low + 1)]


def check_quantized(
    x: Array, result: Any, row: RowFormat, min_max: Array, valid_rows: Array
) -> None:
    rows = _find_rows(x, result, row, min_max) if row.is_plain else _find_blocks(x, result, row)
    if len(rows) and valid_rows is not None:
        matrix, position = np.divmod(rows, x.shape[-2])
        rows = rows[position < to_host(valid_rows).reshape(-1)[matrix]]
    _warn(rows, row)


def check_converted(data: Array, row: RowFormat) -> None:
    """For rows of 8-bit codes whose scale has been narrowed."""
    scales, codes = _split(data, row)
    _warn(_find_varying(scales, 0, codes), row)


def check_codes(codes: Array, scale: Array, row: RowFormat) -> None:
    _warn(_find_varying(_Columns(scale, 0, 1), 0, _Columns(codes, 0, row.columns)), row)
