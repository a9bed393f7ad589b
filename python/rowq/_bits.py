"""Packs integers into the bits that a format stores for them."""

from typing import NamedTuple

from . import ir
from ._arrays import Role
from ._calls import declare, kernel
from ._places import Array
from .ir._integers import wrap_integers

_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")


class _Packing(NamedTuple):
    format: ir.RowFormat
    least: int
    shift: int


@kernel(Role("codes", _INTEGERS))
def _pack_bits(options: _Packing, values: ir.Value) -> ir.Value:
    format, least, shift = options
    declare(values, format.columns)
    stored = wrap_integers(values, format.fields[0].bits, least, shift)
    return ir.pack_rows(stored, format=format)


def pack_bits(values: Array, bits: int, least: int, shift: int = 0, align: int = 1) -> Array:
    """The low `bits` bits of each value plus `shift`, with the first of a byte in its lowest.

    Values saturate to the range of that many bits from `least` up. Each row starts a byte.
    """
    format = ir.RowFormat(f"code = u{bits}", values.shape[-1], align)
    return _pack_bits.run(_Packing(format, least, shift), (values,))
