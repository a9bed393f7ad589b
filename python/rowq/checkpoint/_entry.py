"""Where one tensor lies in a file, and how to read a part of it."""

import dataclasses
import math
import os
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._places import NUMPY
from ._errors import CheckpointError
from ._source import Source

PathLike = str | os.PathLike[str]

#: The safetensors dtypes: their names in NumPy and torch, and their bits.
DTYPES = {
    "BOOL": ("bool", 8),
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"F{bits}": (f"float{bits}", bits) for bits in (16, 32, 64)},
    "BF16": ("bfloat16", 16),
    "C64": ("complex64", 64),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    "F6_E2M3": ("float6_e2m3fn", 6),
    "F6_E3M2": ("float6_e3m2fn", 6),
    "F4": ("float4_e2m1fn", 4),
}
TAGS = {name: tag for tag, (name, _) in DTYPES.items()}

_MAX_RANK = 32

_T = TypeVar("_T", bound="Tensor")


@dataclasses.dataclass(frozen=True)
class Packing:
    """What makes a tensor the rows or codes of a table."""

    #: As from `Table.describe`.
    description: Mapping[str, Any]
    #: The shape of the values.
    shape: tuple[int, ...]
    #: The table's other arrays, under the keys of `Table.arrays`.
    params: Mapping[str, "Tensor"] = dataclasses.field(default_factory=dict)
    #: Why it cannot be read, if so.
    refusal: str | None = None


@dataclasses.dataclass(frozen=True)
class Tensor:
    """What a header says of a tensor."""

    name: str
    #: A key of `DTYPES`.
    dtype: str
    shape: tuple[int, ...]
    packing: Packing | None = None

    @property
    def parts(self: _T) -> dict[str, _T]:
        """Itself as "data", and for a table its parameters."""
        params = self.packing.params if self.packing else {}
        return {"data": self, **cast(Mapping[str, _T], params)}

    @property
    def total_bytes(self) -> int:
        return sum(part.nbytes for part in self.parts.values())

    @property
    def bits(self) -> int:
        return DTYPES[self.dtype][1]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.bits // 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry(Tensor):
    """A tensor in an open checkpoint."""

    source: Source
    offset: int
    is_big_endian: bool = False
    is_column_major: bool = False

    def read_into(self, buffer: memoryview, start: int) -> None:
        """Fills `buffer` from `start` bytes into the tensor."""
        self.source.read_into(buffer, self.offset + start)

    def read(self) -> NDArray[np.uint8]:
        _, allocate_large = NUMPY.allocators("uint8")
        try:
            data: NDArray[np.uint8] = allocate_large((self.nbytes,))
        except MemoryError:
            raise CheckpointError(
                f"{self.source.path}: {self.name!r} needs {self.nbytes} bytes, more than is free"
            ) from None
        self.read_into(data.data, 0)
        return data


@dataclasses.dataclass
class Contents:
    """What the reader of one kind of file gives."""

    entries: dict[str, Entry]
    metadata: dict[str, str] = dataclasses.field(default_factory=dict)
    #: Warnings about what the file holds and `entries` lack.
    notes: list[str] = dataclasses.field(default_factory=list)
    is_gguf: bool = False
    #: The text that says which of `entries` are the parts of tables, if any.
    record: str | None = None


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def to_shape(value: object, name: str) -> tuple[int, ...]:
    if not isinstance(value, list | tuple) or not all(map(is_count, value)):
        raise CheckpointError(f"the shape of {name!r} is not a list of sizes: {value!r:.80}")
    # Even an empty array must have strides that fit 64 bits.
    if len(value) > _MAX_RANK or math.prod(size or 1 for size in value) >= 1 << 60:
        raise CheckpointError(f"the shape of {name!r} is too large: {value!r:.80}")
    return tuple(value)
