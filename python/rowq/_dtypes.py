"""Element types, named as in NumPy, and checks of scalar options."""

import functools
import operator
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from . import _native

#: A name such as "int4", or a NumPy or torch dtype.
DTypeLike = Any

FLOATS = ("float32", "float16", "bfloat16")
FP8 = ("float8_e4m3fn", "float8_e5m2")
FP4 = "float4_e2m1fn"

#: The position of each stored type in the C API's enumeration, and its size in bytes.
TYPE_INDEX = {type.name: index for index, type in enumerate(_native.ELEMENT_TYPES)}
ITEM_SIZE = {type.name: type.size for type in _native.ELEMENT_TYPES}


class DType(NamedTuple):
    """One kind of element."""

    name: str
    #: The array dtype that holds it: codes of 2 and 4 bits take a byte each.
    storage: str
    mlir: str
    #: The dialect's code type, if there is one.
    code: str | None = None
    #: The smallest and largest value of an integer.
    limits: tuple[int, int] | None = None


def _integer(bits: int, signed: bool) -> DType:
    stem, stored = "int" if signed else "uint", max(bits, 8)
    low = -(1 << bits - 1) if signed else 0
    code = f"{stem[0]}{bits}" if bits <= 32 else None
    limits = (low, low + (1 << bits) - 1)
    return DType(f"{stem}{bits}", f"{stem}{stored}", f"i{stored}", code, limits)


DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(_integer(bits, signed) for bits in (2, 4, 8, 16, 32, 64) for signed in (True, False)),
        DType(FP4, "uint8", "i8", "e2m1"),
        DType("float8_e4m3fn", "float8_e4m3fn", "f8E4M3FN", "e4m3"),
        DType("float8_e5m2", "float8_e5m2", "f8E5M2", "e5m2"),
        DType("float16", "float16", "f16", "f16"),
        DType("bfloat16", "bfloat16", "bf16", "bf16"),
        DType("float32", "float32", "f32", "f32"),
        DType("float64", "float64", "f64"),
        DType("bool", "bool", "i1"),
    )
}
#: What values can be quantized to.
CODES = tuple(name for name, dtype in DTYPES.items() if dtype.code and name not in FLOATS)

_ALIASES = {
    "fp8": "float8_e4m3fn",
    "e4m3fn": "float8_e4m3fn",
    **{dtype.code: name for name, dtype in DTYPES.items() if dtype.code},
}


@functools.lru_cache(maxsize=256, typed=True)
def name_of(dtype: DTypeLike) -> str:
    """The NumPy name of any kind of dtype, known to RowQ or not."""
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        return np.dtype(dtype).name
    name = str(dtype).removeprefix("torch.")
    return _ALIASES.get(name, name)


def to_dtype(dtype: DTypeLike, what: str = "dtype", allowed: Collection[str] = DTYPES) -> DType:
    try:
        name = name_of(dtype)
    except TypeError:
        name = ""
    if name not in allowed:
        raise ValueError(f"{what} must be one of {', '.join(allowed)}; got {dtype!r}")
    return DTYPES[name]


def to_numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16" and name not in FP8:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"NumPy has no {name}: install ml_dtypes, or use torch tensors") from None
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def to_integer(value: Any, what: str) -> int:
    try:
        if not isinstance(value, bool) and not hasattr(type(value), "mask"):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{what} must be an integer, got {value!r}")


def to_choice(value: object, what: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}; got {value!r}")
    return next(choice for choice in choices if choice == value)
