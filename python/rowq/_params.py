"""Scales and zero points, in the forms that kernels take."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native, ir
from ._arrays import Role, adopt_beside, check_kept, rename
from ._calls import declare
from ._dtypes import DTYPES, FLOATS, ITEM_SIZE, DType, name_of, to_integer
from ._places import Place, Shape, place_of

Block = tuple[int | None, ...] | None

FLOAT32_MAX = float(np.finfo(np.float32).max)
_FLOAT32_LIMITS = (1 / FLOAT32_MAX, FLOAT32_MAX)
#: The largest float16 whose reciprocal overflows.
_FLOAT16_POLE = 2.0**-16
_NUMBERS = (float, int, np.integer)
_SEQUENCES = (list, tuple)
_SIGNED = ("int64", "int32", "int16", "int8")
_UNSIGNED = ("uint32", "uint16", "uint8")

_known_blocks: dict[tuple[int | None, ...], None] = {}

SCALE = Role("scale", ("float64", *FLOATS))
INTEGER_ZERO_POINT = Role("zero_point", _SIGNED + _UNSIGNED, ("uint64",))
ZERO_POINT = Role("zero_point", FLOATS + _SIGNED + _UNSIGNED, ("float64",), is_optional=True)


class Params(NamedTuple):
    """Operands for the scale and zero point of one tensor, and how they cover it."""

    scale: Any
    zero_point: Any
    #: None if there is one scale.
    block: Block


def _is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and type(value) is not bool


def is_zero(zero_point: Any) -> bool:
    """Whether a zero point is absent, or the number 0."""
    return zero_point is None or (isinstance(zero_point, _NUMBERS) and zero_point == 0)


def to_scale(value: Any, place: Place, name: str = "scale") -> Any:
    if _is_number(value):
        try:
            return float(value)
        except OverflowError:
            raise ValueError(f"{name} does not fit float64: {value!r:.80}") from None
    return adopt_beside(value, rename(SCALE, name), place)


def peek(scale: Any) -> float | None:
    """The value of a single scale on the host, or else None."""
    if type(scale) is float:
        return scale
    if math.prod(shape_of(scale)) != 1 or place_of(scale).driver:
        return None
    check_kept(scale, "scale")
    return float(scale.item())


def _quote(scale: Any, magnitude: float) -> str:
    """The first scale of that magnitude, and where it is."""
    if not shape_of(scale):
        return str(peek(scale))
    place = place_of(scale)
    values = place.to_numpy(place.copy(scale, "float64"))
    is_found = np.isnan(values) if math.isnan(magnitude) else abs(values) == magnitude
    at = np.argwhere(is_found)[0].tolist()
    return f"{values[tuple(at)]} at {at}"


def check_divisor(scale: Any, name: str, formula: str = "divide") -> None:
    """Refuses scales on the host that no value can be quantized with. A GPU's are not read."""
    if type(scale) is float:
        extremes: tuple[float, ...] | None = (scale,)
    elif (place := place_of(scale)).driver:
        return
    elif (extremes := _native.find_magnitudes(scale)) is None:
        extremes = _native.find_magnitudes(place.readable(scale))
    for value in extremes or ():
        if not _FLOAT32_LIMITS[0] <= abs(value) <= _FLOAT32_LIMITS[1]:
            found = _quote(scale, value)
            raise ValueError(f"{name} and its reciprocal must be finite in float32, got {found}")
        # The other formulas take the reciprocal in the scale's own type.
        is_tiny = abs(value) <= _FLOAT16_POLE and formula != "divide"
        if is_tiny and type(scale) is not float and name_of(scale.dtype) == "float16":
            found = _quote(scale, value)
            raise ValueError(f"the reciprocal of {name} must be finite in float16, got {found}")


def check_factor(scale: Any, name: str) -> float | None:
    """Refuses a single scale whose products would be NaN, which codes cannot hold. Gives it."""
    value = peek(scale)
    if value is not None and not abs(value) <= FLOAT32_MAX:
        raise ValueError(f"with out_scale, {name} must be finite in float32, got {value}")
    return value


@functools.lru_cache(maxsize=1024, typed=True)
def _from_number(value: Any, dtype: DType, name: str, is_exact: bool) -> Any:
    if not dtype.limits and value == 0:
        return None
    if not dtype.limits and is_exact:
        raise ValueError(f"{dtype.name} codes take no {name}, got {value}")
    if not dtype.limits or (isinstance(value, float) and not value.is_integer()):
        if is_exact:
            raise TypeError(f"{name} must be an integer, got {value}")
        return np.float32(value)
    low, high = dtype.limits
    if not low <= value <= high:
        raise ValueError(f"{name} must be in [{low}, {high}] for {dtype.name}, got {value}")
    # In the codes' own type it cannot be out of range, so no kernel has to check it.
    return np.dtype(dtype.storage).type(value)


def to_zero_point(
    value: Any, dtype: DType, place: Place, name: str = "zero_point", is_exact: bool = True
) -> Any:
    """`is_exact` asks for one that can be quantized with: an integer, or none for floats."""
    if value is None or _is_number(value):
        return _from_number(value or 0, dtype, name, is_exact)
    if is_exact and not dtype.limits:
        # `choose_qparams` gives zeros.
        array = adopt_beside(value, rename(ZERO_POINT, name), place)
        values = place_of(array).to_numpy(array)
        return _from_number(next(iter(values[values != 0].tolist()), 0), dtype, name, is_exact)
    is_integer = isinstance(value, _SEQUENCES) and np.asarray(value).dtype.kind in "iu"
    role = INTEGER_ZERO_POINT if is_exact or is_integer else ZERO_POINT
    array = adopt_beside(value, rename(role, name), place)

    # Kernels read an integer as wide as the codes like the codes, and any other as signed.
    found = name_of(array.dtype)
    if found in FLOATS or (dtype.limits and found == dtype.storage):
        return array
    if found in _UNSIGNED or (dtype.limits and ITEM_SIZE[found] == ITEM_SIZE[dtype.storage]):
        return place_of(array).copy(array, "int64")
    return array


@functools.lru_cache(maxsize=1024)
def from_numbers(scale: float, zero_point: int, code: str, prefix: str = "") -> Params:
    """The parameters of a result, checked once for all calls that give these numbers."""
    check_divisor(scale, f"{prefix}scale")
    return Params(scale, _from_number(zero_point, DTYPES[code], f"{prefix}zero_point", True), None)


def shape_of(operand: Any) -> Shape:
    return tuple(getattr(operand, "shape", ()))


def copy_param(param: Any) -> Any:
    """For a new table, whose parameters an update of the old one must not change."""
    if not shape_of(param):
        return param
    check_kept(param, "a parameter")
    return place_of(param).copy(param, name_of(param.dtype))


def to_single(operand: Any, name: str) -> Any:
    """One value, with rank 0."""
    if not (shape := getattr(operand, "shape", None)):
        return operand
    if math.prod(shape) != 1:
        raise ValueError(f"{name} must be a single value, got the shape {tuple(shape)}")
    return operand.reshape(())


@functools.lru_cache(maxsize=1024)
def _find_block(shape: Shape, counts: Shape, group_size: int | None) -> Block:
    # As if a short last group were whole. A lone group is the whole row whatever its size.
    padded = (*shape[:-1], counts[-1] * group_size) if group_size and counts[-1] > 1 else shape
    if len(counts) != len(shape) or any(n % c if c else n for n, c in zip(padded, counts)):
        raise ValueError(
            f"a scale must be a scalar or have the rank of {shape}, with each size dividing that "
            f"one unless group_size allows a short last group; got the shape {counts}"
        )
    # A size of 1 fits two blocks. Take the one that larger batches will have too.
    is_per_channel = counts[-1] == shape[-1] > 1
    block: list[int | None] = []
    for dim, (size, count) in enumerate(zip(padded, counts)):
        if count == 1 and (size != 1 or is_per_channel or dim == len(shape) - 1):
            block.append(None)
        elif count and not size:
            raise ValueError(f"a scale of the shape {counts} cannot cover the shape {shape}")
        else:
            block.append(size // count if count else 1)
    return tuple(block)


def _check_group_size(shape: Shape, counts: Shape, group_size: int) -> int:
    size = to_integer(group_size, "group_size")
    if size < 1:
        raise ValueError(f"group_size must be at least 1, got {size}")
    columns = shape[-1] if shape else 1
    groups = -(-columns // size)
    if (counts[-1] if counts else 1) != groups:
        raise ValueError(
            f"{columns} columns in groups of {size} need a scale with a last size of {groups}, "
            f"got the shape {counts}"
        )
    return size


def has_short_group(shape: Shape, block: Block) -> bool:
    """Whether the last group of each row has fewer columns than `block` says."""
    return bool(block and block[-1] and shape[-1] % block[-1])


def cover(shape: Shape, scale: Any, zero_point: Any, group_size: int | None = None) -> Params:
    """Finds how `scale` and `zero_point` cover a tensor of `shape`.

    Without `group_size`, groups are taken to be whole.
    """
    if group_size is not None:
        group_size = _check_group_size(shape, shape_of(scale), group_size)
    if type(scale) is float:
        return Params(scale, to_single(zero_point, "zero_point"), None)
    counts, zero_counts = shape_of(scale), shape_of(zero_point)
    if math.prod(counts) == 1:
        # With the rank of the tensor, it may be one of many once there are more rows.
        if not counts or len(counts) != len(shape):
            return Params(to_single(scale, "scale"), to_single(zero_point, "zero_point"), None)
        if zero_counts not in ((), counts):
            zero_point, zero_counts = to_single(zero_point, "zero_point"), ()
    if zero_counts not in ((), counts):
        raise ValueError(
            f"zero_point must be a scalar or have the scale's shape {counts}, got {zero_counts}"
        )
    return Params(scale, zero_point, _find_block(shape, counts, group_size))


@functools.lru_cache(maxsize=1024)
def find_likely_blocks(shape: Shape, counts: Shape, block: Block) -> tuple[Block, ...]:
    """`block` and, if a size of 1 leaves it open, its opposite. Empty if no other can fit."""
    assert block is not None
    leading = max(len(shape) - 1, 1)
    # Whole groups of another size may have the same count as groups with a short one.
    if min(counts[:leading]) > 1 or has_short_group(shape, block):
        return ()
    opposite = tuple(
        (None if size else 1) if dim < leading and total == count == 1 else size
        for dim, (size, total, count) in enumerate(zip(block, shape, counts))
    )
    return tuple(dict.fromkeys((block, opposite)))


def find_known_blocks(shape: Shape, counts: Shape) -> Iterator[Block]:
    """Those blocks of this process's kernels with which `counts` scales cover `shape`."""
    for block in tuple(_known_blocks):
        if len(block) == len(shape) and all(
            count == 1 if size is None else size * count == total
            for size, total, count in zip(block, shape, counts)
        ):
            yield block


def static_width(shape: Shape, block: Block) -> int | None:
    """The size that a kernel is compiled for.

    A lone dimension counts rows, so it is not, unless a short group needs it to be.
    """
    return shape[-1] if len(shape) > 1 or has_short_group(shape, block) else None


def declare_params(block: Block, width: int | None, *params: ir.Value | None) -> None:
    if block:
        _known_blocks[block] = None
    for param in params:
        if block and param is not None and param.rank:
            size = block[-1]
            declare(param, 1 if size is None else width and -(-width // size))
            param.shape = tuple(1 if b is None else n for b, n in zip(block, param.shape))


def to_range(code_range: Sequence[int] | None) -> tuple[int, ...] | None:
    if code_range is None:
        return None
    if not isinstance(code_range, Sequence) or len(code_range) != 2:
        raise ValueError(f"a range must be (smallest, largest), got {code_range!r}")
    return tuple(to_integer(bound, "a range") for bound in code_range)
