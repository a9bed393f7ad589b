"""Packs integer codes into a format that keeps a scale per group apart from them."""

import math

import numpy as np

from . import ir
from ._affine import Quantized
from ._bits import pack_bits
from ._dtypes import DTYPES, FLOATS, name_of
from ._packed import PackedRows
from ._params import copy_param, shape_of
from ._places import place_of
from ._table import Table
from ._wrapping import infer_group, spell_preset


def _find_least(field: ir.Field) -> int:
    """The least value of an integer field."""
    return -(1 << field.bits - 1) if field.number[0] == "i" else -field.offset


def _find_codes(name: str, has_zero_point: bool, columns: int) -> ir.Field | None:
    """How the preset `name` stores codes, if it has scales of floats and any zeros of integers."""
    options = {"group": True, "scale": True} | ({"zero_point": False} if has_zero_point else {})
    if (preset := ir.Preset(name, options)) not in ir.list_presets():
        return None
    return ir.RowFormat(spell_preset(preset, {"scale": "float32"}, columns), columns).fields[0]


def can_pack_groups(table: PackedRows) -> bool:
    """Whether `pack_groups` makes rows of this very format, given the right type of scale."""
    row, has_zero = table.row_format, table.zero_point is not None
    bare, full = (_find_codes(row.preset, has_zero, row.columns) for has_zero in (False, True))
    if bare is None or full is None or name_of(table.scale.dtype) not in FLOATS:
        return False
    return name_of(table.zero_point.dtype) not in FLOATS if has_zero else _find_least(bare) < 0


def pack_groups(table: Table, name: str, align: int) -> PackedRows:
    """The same values in the format `name`. Codes and zero points may shift by a constant."""
    columns = table.shape[-1] if table.shape else 0
    bare, full = (_find_codes(name, has_zero, columns) for has_zero in (False, True))
    if bare is None or full is None:
        raise ValueError(
            f"pack_rows cannot make {name} rows, whose parameters are not a scale and a zero point"
        )
    limits = DTYPES[table.dtype].limits if isinstance(table, Quantized) else None
    if not limits or limits[1] - limits[0] + 1 != 1 << bare.bits:
        raise ValueError(f"{name} rows take a Quantized with {bare.bits}-bit integers, got {table}")
    layout, codes, scale, zero, *_ = table._storage
    if not layout.block or shape_of(scale)[:-1] != table.shape[:-1]:
        raise ValueError(
            f"{name} rows each have scales of their own, but codes of the shape {table.shape} "
            f"have a scale of the shape {shape_of(scale)}"
        )
    if name_of(zero.dtype) in FLOATS:
        raise ValueError(f"pack_rows needs integers as the zero_point, got {name_of(zero.dtype)}")

    place, (least, most) = place_of(codes), limits
    zeros = place_of(zero).to_numpy(zero)
    if math.prod(zeros.shape) and not least <= zeros.min() <= zeros.max() <= most:
        found = zeros.min() if zeros.min() < least else zeros.max()
        raise ValueError(f"{name} rows need a zero_point in [{least}, {most}], got {found}")
    is_bare = not shape_of(zero) and int(zeros) - least + _find_least(bare) == 0
    field = bare if is_bare else full
    shift = _find_least(field) - least + field.offset
    if not is_bare and not shape_of(zero):
        zero = place.from_numpy(np.full(shape_of(scale), zeros))
    return PackedRows(
        pack_bits(codes, field.bits, least, shift, align),
        name,
        columns=columns,
        align=align,
        scale=copy_param(scale),
        zero_point=None if is_bare else pack_bits(zero, field.bits, least, shift),
        group=layout.block[-1] or infer_group(columns, 1),
    )
