"""The row format attribute. Its sizes come from the dialect."""

import functools
import re
from typing import NamedTuple

from .. import _native
from .._dtypes import name_of, to_integer


class _Fields(NamedTuple):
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
def _describe(name: str, columns: int, align: int) -> "RowFormat":
    try:
        if not re.fullmatch(r"[\w =,]+", name, re.ASCII):
            raise ValueError("expected a name such as int8")
        code, param, count, _, _, row_bytes = _native.describe_row_format(
            "#rowq.row_format" + _spell(name, columns, align)
        )
    except ValueError as error:
        raise ValueError(f"bad row format {name!r}: {error}") from None
    fields = name, columns, align, name_of(code), (name_of(param),) * count, row_bytes
    return tuple.__new__(RowFormat, fields)


class RowFormat(_Fields):
    """The bytes of one packed row.

    `name` is a preset such as "int4", or the attribute's other fields, as in
    "code = e5m2, params = f32".
    """

    __slots__ = ()

    def __new__(cls, name: str, columns: int, align: int = 1) -> "RowFormat":
        if not isinstance(name, str):
            raise TypeError(f"format must be a name such as 'int8', got {name!r}")
        return _describe(name, to_integer(columns, "columns"), to_integer(align, "align"))

    def __getnewargs__(self) -> tuple[str, int, int]:
        return self.name, self.columns, self.align

    def __str__(self) -> str:
        return _spell(self.name, self.columns, self.align)

    def __repr__(self) -> str:
        return f"RowFormat({self.name!r}, columns={self.columns}, align={self.align})"
