"""The row format attribute. All that is known of a format comes from the dialect."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from .. import _native
from .._dtypes import ITEM_SIZE, name_of, to_integer


class Preset(NamedTuple):
    """A format with a name. Presets with other separate tensors may share it."""

    name: str
    #: "group" and the separate tensors, each with whether the preset leaves its value open.
    options: Mapping[str, bool]


@functools.cache
def list_presets() -> tuple[Preset, ...]:
    """Every format that has a name."""
    spellings = (text.split(", ") for text in _native.list_presets())
    return tuple(
        Preset(name, {option.partition(" ")[0]: "=" in option for option in options})
        for name, *options in spellings
    )


class Field(NamedTuple):
    """The codes of a format, or one factor of a parameter."""

    #: "codes", "zero", "scale" or "bias".
    role: str
    #: "row", or the name of the separate tensor that holds the field.
    name: str
    #: What an entry is, such as "u4", "e8m0" or "f16".
    number: str
    bits: int
    #: What is subtracted from an unsigned entry.
    offset: int
    #: Whether an entry picks its value from a list.
    is_listed: bool
    #: How many columns share an entry.
    group: int
    #: How many rows share an entry, or None if all do.
    height: int | None
    first_byte: int
    #: That of the tensor that holds the field. `rank` is its rank, and `width` its last size.
    dtype: str
    rank: int
    width: int

    @property
    def row_bytes(self) -> int:
        """The bytes in one row of the tensor that holds the field."""
        return self.width * ITEM_SIZE[self.dtype]

    @property
    def entry_dtype(self) -> str:
        """What array libraries call an entry, such as "uint4", or else `number`."""
        if self.number[0] in "iu":
            return f"{'u' * (self.number[0] == 'u')}int{self.bits}"
        others = {"e2m1": "float4_e2m1fn", "e8m0": "float8_e8m0fnu", "f64": "float64"}
        return others.get(self.number) or name_of(self.number)

    def count_rows(self, rows: int) -> int:
        """How many rows its tensor has, in a table of `rows`."""
        return 1 if self.height is None else -(-rows // self.height)


class _Details(NamedTuple):
    spelling: str
    spelled_out: str
    row_bytes: int
    block_columns: int
    block_bytes: int
    is_plain: bool
    is_writable: bool
    fields: tuple[Field, ...]
    separate: tuple[Field, ...]


class _Summary(NamedTuple):
    name: str
    columns: int
    align: int
    #: The dtype of the codes, such as "uint4".
    dtype: str
    #: The dtypes of the scale and the bias, as far as rows hold them.
    params: tuple[str, ...]
    row_bytes: int


def _spell(name: str, columns: int, align: int) -> str:
    return f"<{name}, columns = {columns}, align = {align}>"


@functools.lru_cache(maxsize=16384)
def _find_details(name: str, columns: int, align: int) -> _Details:
    try:
        if not re.fullmatch(r"[\w =,:*?\[\]-]+", name, re.ASCII):
            raise ValueError("expected a name such as int8")
        found = _native.describe_format("#rowq.row_format" + _spell(name, columns, align))
    except ValueError as error:
        raise ValueError(f"bad row format {name!r}: {error}") from None
    for key in ("fields", "separate"):
        found[key] = tuple(Field(**field) for field in found[key])
    return _Details(**found)


@functools.lru_cache(maxsize=16384)
def _describe(name: str, columns: int, align: int) -> "RowFormat":
    details = _find_details(name, columns, align)
    codes, *others = details.fields
    dtype = codes.entry_dtype.removeprefix("u" if codes.offset else "")
    params: dict[str, str] = {}
    for field in others:
        if field.name == "row" and field.role != "zero":
            params.setdefault(field.role, field.entry_dtype)
    summary = name, columns, align, dtype, tuple(params.values()), details.row_bytes
    return tuple.__new__(RowFormat, summary)


class RowFormat(_Summary):
    """How the bytes of a table become values.

    `name` is the text of `#rowq.row_format` without its columns and alignment: a preset such
    as "q4_k" or "ort_int4, group = 32, scale = f16", or the attribute's own keys, as in
    "code = e5m2, params = f32".
    """

    __slots__ = ()

    def __new__(cls, name: str, columns: int, align: int = 1) -> "RowFormat":
        if not isinstance(name, str):
            raise TypeError(f"format must be a name such as 'int8', got {name!r}")
        return _describe(name, to_integer(columns, "columns"), to_integer(align, "align"))

    @property
    def _details(self) -> _Details:
        return _find_details(self.name, self.columns, self.align)

    @property
    def preset(self) -> str:
        """`name` without the options that follow a preset."""
        head = self.name.partition(",")[0]
        return self.name if "=" in head else head

    @property
    def spelled_out(self) -> str:
        """A name for the same format that lists its fields: "codes = ..."."""
        return self._details.spelled_out

    @property
    def fields(self) -> tuple[Field, ...]:
        """The codes, and then every factor of the parameters."""
        return self._details.fields

    @property
    def separate(self) -> tuple[Field, ...]:
        """A field for each separate tensor, in the order in which ops take them."""
        return self._details.separate

    @property
    def block_columns(self) -> int:
        """A row is whole blocks of so many columns. It may be just one."""
        return self._details.block_columns

    @property
    def block_bytes(self) -> int:
        """The bytes that one block takes in a row."""
        return self._details.block_bytes

    @property
    def has_scale(self) -> bool:
        """Whether it says how codes are scaled, wherever the scale lies."""
        return len(self._details.fields) > 1

    @property
    def is_plain(self) -> bool:
        """Whether its rows can be packed, unpacked and converted."""
        return self._details.is_plain

    @property
    def is_writable(self) -> bool:
        """Whether `quantize_rows` can make its rows."""
        return self._details.is_writable

    def __getnewargs__(self) -> tuple[str, int, int]:
        return self.name, self.columns, self.align

    def __str__(self) -> str:
        return _spell(self.name, self.columns, self.align)

    def __repr__(self) -> str:
        return f"RowFormat({self.name!r}, columns={self.columns}, align={self.align})"
