"""Turns floats into rows that fit an existing table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._affine import Quantized, choose_qparams, quantize
from ._arrays import adopt, floats
from ._device import DevicePlace
from ._dtypes import DTYPES, FLOATS, FP4, name_of
from ._groups import can_pack_groups
from ._packed import PackedRows, RowCodes
from ._params import shape_of
from ._places import Array, place_of, to_host
from ._recipe import check_finite
from ._rows import pack_rows, quantize_rows
from ._table import Table

_VALUES = floats("values")
#: Halfway from the greatest value of each float code to the next one that it would have.
_FLOAT_REACH = {FP4: 7, "float8_e4m3fn": 464, "float8_e5m2": 61440}


def read_param(table: Table, name: str, rows: Sequence[int]) -> Array:
    """The entries of a parameter that hold for `rows`, on the host. A shared one comes once."""
    param = table._list_arrays()[name]
    array = np.asarray(to_host(param))
    height = table._find_height(name) if array.ndim else None
    return array if height is None else array[np.asarray(rows, np.int64) // height]


def _refuse(table: Table) -> ValueError:
    return ValueError(
        f"RowQ cannot quantize floats for {table!r}: pass the new rows as a table of its format"
    )


def _cast_rows(table: PackedRows, values: Array) -> Array:
    row, place = table.row_format, place_of(values)
    cast = place.copy(values, row.dtype)
    check_finite(cast, f"does not fit {row.dtype}, and so holds")
    data = place.as_bytes(cast)
    padding = row.row_bytes - data.shape[1]
    return np.pad(to_host(data), ((0, 0), (0, padding))) if padding else data


def _keep_params(table: Table, rows: Array, values: Array, code: str, group: int | None) -> Table:
    """Quantizes with the parameters that the table's other rows depend on."""
    values, names = to_host(values).astype(np.float32), table.arrays()
    scale = read_param(table, "scale", rows)
    zero = read_param(table, "zero_point", rows) if "zero_point" in names else 0
    new = quantize(values, scale, zero, dtype=code, group_size=group if scale.ndim else None)
    step = abs(scale.astype(np.float32))
    if step.ndim:
        step = step.repeat(group or values.shape[1], 1)[:, : values.shape[1]]
    if DTYPES[code].limits:
        is_outside = abs(new.dequantize() - values) > np.maximum(step, abs(values) * 2.0**-20)
    else:
        is_outside = abs(values) / _FLOAT_REACH[code] > step
    if (outside := np.argwhere(is_outside)).size:
        raise ValueError(
            f"row {outside[0][0]} holds {values[tuple(outside[0])]}, which is out of range for the "
            "scale that the table shares. To saturate it, pass what rowq.quantize gives"
        )
    return new


def _choose_params(table: Table, values: Array, code: str, group: int | None, scheme: Any) -> Table:
    arrays, place = table.arrays(), place_of(values)
    has_zeros, dtype = table._owns("zero_point"), name_of(arrays["scale"].dtype)
    if scheme is None:
        scheme = "asymmetric" if has_zeros and DTYPES[code].limits else "symmetric"
    least = 2.0**-24 if dtype == "float16" else float(np.finfo(np.float32).tiny)
    scale, zero = choose_qparams(
        values, dtype=code, scheme=scheme, block=group or "token", eps=least
    )
    stored = place.copy(scale, dtype)
    check_finite(stored, "spans too wide a range, so a scale is")
    if not has_zeros:
        fixed = read_param(table, "zero_point", ()) if "zero_point" in arrays else np.int32(0)
        if (to_host(zero) != fixed).any():
            raise ValueError(
                f"all rows of the table have the zero point {fixed}, which the scheme {scheme!r} "
                "does not give: pass the new rows as a table of its format"
            )
        zero = int(fixed)
    codes = quantize(
        values, place.copy(stored, "float32"), zero, dtype=code, group_size=group
    ).codes
    return Quantized(codes, stored, zero, dtype=code, group_size=group)


def _encode_affine(table: Table, rows: Array, values: Array, scheme: Any) -> dict[str, Array]:
    """For codes whose scales and zero points lie in arrays of their own."""
    if isinstance(table, Quantized):
        code, group = table.dtype, table.group_size
    elif not isinstance(table, PackedRows) or table.scale is None:
        raise _refuse(table)
    elif table.row_format.is_plain:
        code, group = table.row_format.dtype, (table._storage.layout.block or (None,))[-1]
        scheme = scheme or ("symmetric" if code.startswith("int") else None)
    elif can_pack_groups(table):
        # As `Recipe` does, so that a table from `rowq quantize` gets the bytes that it would give.
        sign = "u" if table._owns("zero_point") else ""
        code, group = f"{sign}int{table.row_format.fields[0].bits}", table.group
    else:
        raise _refuse(table)
    check_finite(values, "holds")
    new: Any
    if table._owns("scale"):
        new = _choose_params(table, values, code, group, scheme)
    else:
        new = _keep_params(table, rows, values, code, group)
    if isinstance(table, PackedRows):
        new = pack_rows(new, table.format, align=table.align)
    arrays: dict[str, Array] = new.arrays()
    if table._owns("zero_point"):
        dtype = name_of(table.arrays()["zero_point"].dtype)
        zeros = arrays["zero_point"]
        arrays["zero_point"] = place_of(zeros).copy(zeros, dtype)
        if (lost := to_host(zeros)[to_host(arrays["zero_point"]) != to_host(zeros)]).size:
            raise ValueError(f"a row needs the zero point {lost[0]}, which does not fit {dtype}")
    return arrays


def encode(table: Table, rows: Array, values: Any, scheme: Any) -> dict[str, Array]:
    """The `arrays()` of the rows that stand for `values` at `rows` of `table`."""
    values, shape = adopt(values, _VALUES), (len(rows), table.shape[1])
    if shape_of(values) != shape and (rows.size or shape_of(values) != (0,)):
        raise ValueError(f"values must have the shape {shape}, got {shape_of(values)}")
    if not rows.size:
        return {}
    row = table.row_format if isinstance(table, PackedRows | RowCodes) else None
    is_fixed = row is not None and (row.is_writable or row.dtype in FLOATS)
    if scheme is not None and (is_fixed or not table._owns("scale")):
        raise ValueError(f"scheme is for tables with an array of scales to choose, not {table!r}")
    if isinstance(table, RowCodes):
        return quantize_rows(values, table.row_format.name, packed=False).arrays()
    if row and row.is_writable:
        return quantize_rows(values, row.name, align=row.align).arrays()
    if isinstance(place_of(values), DevicePlace):
        values = values.numpy()
    if isinstance(table, PackedRows) and is_fixed and not table.row_format.has_scale:
        return {"data": _cast_rows(table, values)}
    return _encode_affine(table, rows, values, scheme)
