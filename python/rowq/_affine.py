"""Affine quantization: codes with a scale and zero point per tensor or per block."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import ir
from ._arrays import Role, adopt, flatten, floats, is_literal
from ._calls import Kernel, check_out, declare, kernel, run_any
from ._dtypes import CODES, DTYPES, FLOATS, FP4, DType, DTypeLike, name_of, to_dtype, to_integer
from ._params import (
    SCALE,
    ZERO_POINT,
    Block,
    Params,
    check_divisor,
    cover,
    declare_params,
    find_known_blocks,
    find_likely_blocks,
    from_numbers,
    has_short_group,
    shape_of,
    static_width,
    to_range,
    to_scale,
    to_zero_point,
)
from ._places import Array, Shape, place_of
from ._table import Layout, Storage, Table
from ._tracers import eager

#: None or "tensor", "token", "channel", the size of a group, or a size per dimension.
BlockLike = str | int | Sequence[int | None] | None

_X = floats("x")
#: A kernel's options start with its block and its width. With one scale it has neither.
_PER_TENSOR = (None, None)
_PARAM_NAMES = frozenset(("scale", "zero_point"))
CODES_ROLE = Role("codes", tuple(dict.fromkeys(("int8", *(DTYPES[c].storage for c in CODES)))))
#: The value of each e2m1 code.
_FP4_VALUES = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()


@kernel(_X, SCALE, ZERO_POINT)
def _quantize(options: Any, x: ir.Value, scale: ir.Value, zero: ir.Value | None) -> ir.Value:
    block, width, dtype, code_range, formula = options
    declare(x, width)
    declare_params(block, width, scale, zero)
    return ir.quantize(
        x, scale, zero, dtype=dtype, block=block, code_range=code_range, formula=formula
    )


@kernel(CODES_ROLE, SCALE, ZERO_POINT)
def _dequantize(options: Any, codes: ir.Value, scale: ir.Value, zero: ir.Value | None) -> ir.Value:
    block, width, code, dtype = options
    declare(codes, width, code)
    declare_params(block, width, scale, zero)
    return ir.dequantize(codes, scale, zero, dtype=dtype, block=block)


@kernel(_X)
def _choose_qparams(options: Any, x: ir.Value) -> list[ir.Value]:
    block, width, dtype, scheme, code_range, eps, formula = options
    declare(x, width)
    scale, zero = ir.choose_qparams(
        x, dtype=dtype, scheme=scheme, block=block, code_range=code_range, eps=eps
    )
    if formula is None:
        return [scale, zero]
    params = [scale, zero] if DTYPES[dtype].limits else [scale]
    codes = ir.quantize(
        x, *params, dtype=dtype, block=block, code_range=code_range, formula=formula
    )
    return [codes, *params]


def run_reshaped(run: Callable[[Array], object], seen: Shape, shape: Shape, out: Array) -> Array:
    """Fills `out`, which must have `shape`, with a kernel whose result has the shape `seen`."""
    check_out(out)
    if shape_of(out) != shape:
        raise ValueError(f"out must be an array of the shape {shape}, got {shape_of(out)}")
    dense = out if place_of(out).is_dense(out) else place_of(out).copy(out, name_of(out.dtype))
    run(flatten(dense) if len(seen) == 1 else dense.reshape(seen))
    if dense is not out:
        out[...] = dense
    return out


def run_flat(
    op: Kernel, options: Any, operands: tuple[Any, ...], shape: Shape, out: Array = None
) -> Array:
    """Runs an elementwise op whose operands are flat, so one kernel serves every shape."""
    if out is None:
        result = op.run(options, operands)
        return result if len(shape) == 1 else result.reshape(*shape or ((),))
    return run_reshaped(functools.partial(op.run, options, operands), (-1,), shape, out)


def _run_blocked(op: Kernel, data: Array, params: Params, options: Any, out: Array) -> Array:
    shape = tuple(data.shape)
    if params.block is None:
        return run_flat(op, _PER_TENSOR + options, (flatten(data), *params[:2]), shape, out)
    rest, operands = (static_width(shape, params.block), *options), (data, *params[:2])
    if out is None and (result := op.try_warm((params.block, *rest), operands)) is not None:
        return result
    counts = tuple(params.scale.shape)
    blocks = find_likely_blocks(shape, counts, params.block)
    if not blocks:
        return op.run((params.block, *rest), operands, out)
    likely = [(block, *rest) for block in blocks]
    others = ((block, *rest) for block in find_known_blocks(shape, counts))
    return run_any(op, operands, likely, others, lambda o, out: op.run(o, operands, out), out)


def _encode_fp4(literal: Any) -> Array:
    values = adopt(literal, Role("codes", ("float64",)))
    codes = np.asarray(np.searchsorted(_FP4_VALUES[:7], abs(values)) + 8 * np.signbit(values))
    if (inexact := values[_FP4_VALUES[codes] != values]).size:
        raise ValueError(f"codes holds {inexact[0]}, which is no {FP4} value")
    return codes.astype(np.uint8)


def _adopt_codes(codes: Any, dtype: DTypeLike) -> tuple[Array, DType]:
    """The codes in the array type that kernels take, and their own type."""
    code = None if dtype is None else to_dtype(dtype, "dtype", CODES)
    if isinstance(codes, np.ndarray | np.generic):
        own = DTYPES.get(name_of(codes.dtype))
        if own and own.name != own.storage and code in (None, own):
            # ml_dtypes keeps such a code in the low bits of a byte, without extending its sign.
            code, codes = own, (codes.astype if own.limits else codes.view)(own.storage)
    if code is None:
        codes = adopt(codes, CODES_ROLE)
        return codes, to_dtype(codes.dtype)
    if code.name == FP4 and is_literal(codes):
        return _encode_fp4(codes), code
    return adopt(codes, Role("codes", (code.name,))), code


#: A zero point that is given as one of these is kept as an array.
_LISTS = (list, tuple)


class Quantized(Table):
    """Codes that stand for (code - zero_point) * scale.

    `scale` is a scalar, or has the codes' rank with each size dividing theirs:
    [rows, 1] per token, [1, columns] per channel, [rows, columns / g] per group.
    If the last group of each row is short, give `group_size`: shapes do not show it.
    `zero_point` is a scalar or has the scale's shape. `dtype` is needed only for codes
    of 2 or 4 bits in int8 or uint8 arrays, and for lists that are not int8. A uint8 array
    holds the bits of "float4_e2m1fn" codes, and a list their values.
    """

    __slots__ = ("_codes", "_dtype", "_params", "_scale", "_zero_point")
    _KIND = "quantized"
    _SETTINGS = ("dtype",), ("group_size",)
    _ARRAYS = ("data", "scale"), ("zero_point",)

    def __init__(
        self,
        codes: Array,
        scale: Any,
        zero_point: Any = 0,
        *,
        dtype: DTypeLike = None,
        group_size: int | None = None,
    ) -> None:
        self._codes, self._dtype = _adopt_codes(codes, dtype)
        place = place_of(self._codes)
        self._scale = to_scale(scale, place)
        zero = to_zero_point(zero_point, self._dtype, place, is_exact=False)
        self._zero_point = zero if isinstance(zero_point, _LISTS) else zero_point
        self._params = cover(self.shape, self._scale, zero, group_size)

    @classmethod
    def _of_result(
        cls, codes: Array, dtype: DType, scale: Any, zero_point: Any, zero: Any, params: Params
    ) -> "Quantized":
        """Wraps what a kernel has made, without checking its parameters again."""
        self = cls.__new__(cls)
        self._codes, self._dtype, self._scale, self._params = codes, dtype, scale, params
        self._zero_point = zero if isinstance(zero_point, _LISTS) else zero_point
        return self

    @property
    def codes(self) -> Array:
        """One code for each value."""
        return self._codes

    @property
    def scale(self) -> Any:
        """A single scale, or an array with one for each block of the codes."""
        return self._scale

    @property
    def zero_point(self) -> Any:
        """A single zero point, or an array of the scale's shape."""
        return self._zero_point

    @property
    def dtype(self) -> str:
        """The type of the codes, such as "int4"."""
        return self._dtype.name

    @property
    def shape(self) -> Shape:
        return tuple(self._codes.shape)

    @property
    def group_size(self) -> int | None:
        """How many columns share a scale, or None if a row has just one."""
        block = self._params.block
        return block[-1] if block and self._params.scale.shape[-1] > 1 else None

    @property
    def _storage(self) -> Storage:
        scale, zero_point, block = self._params
        layout = Layout((self._codes.shape or (0,))[-1], None, self._dtype.name, block)
        return Storage(layout, self._codes, scale, zero_point)

    def _list_arrays(self) -> dict[str, Any]:
        return {"data": self._codes, "scale": self._scale, "zero_point": self._zero_point}

    def _list_settings(self) -> dict[str, Any]:
        is_short = has_short_group(self.shape, self._params.block)
        return {"dtype": self.dtype} | ({"group_size": self.group_size} if is_short else {})

    def _rebuild(self, data: Array, **params: Any) -> "Quantized":
        return Quantized(data, **params, **self._list_settings())

    def _find_height(self, name: str) -> int | None:
        return self._params.block[0] if self._params.block else None

    def __bool__(self) -> bool:
        """True, even for codes without rows or without dimensions."""
        return True

    @eager
    def dequantize(self, dtype: DTypeLike = "float32", *, out: Array = None) -> Array:
        options = (self._dtype.name, to_dtype(dtype, "dtype", FLOATS).name)
        return _run_blocked(_dequantize, self._codes, self._params, options, out)

    def __repr__(self) -> str:
        scale = f"of shape {shape_of(self._scale)}" if self._params.block else self._scale
        return f"<Quantized {self.dtype}{list(self.shape)}, scale {scale}>"


@eager
def quantize(
    x: Array,
    scale: Any,
    zero_point: Any = 0,
    *,
    dtype: DTypeLike,
    group_size: int | None = None,
    formula: str = "reciprocal",
    code_range: Sequence[int] | None = None,
    out: Array = None,
) -> Quantized:
    """Quantizes `x` to codes of `dtype`, saturating. Parameters are as for `Quantized`.

    `formula` is "reciprocal", rne(x * (1 / scale)) + zero_point; "zero_point_first",
    which adds before it rounds; or "divide". `code_range` narrows the clamp.
    """
    code = to_dtype(dtype, "dtype", CODES)
    options = (code.name, None if code_range is None else to_range(code_range), formula)
    if group_size is None and out is None and type(scale) is float and type(zero_point) is int:
        params = from_numbers(scale, zero_point, code.name)
        zero = params.zero_point
        codes = _quantize.try_warm_flat(_PER_TENSOR + options, (x, scale, zero))
        if codes is not None:
            return Quantized._of_result(codes, code, scale, zero_point, zero, params)
    x = adopt(x, _X)
    place = place_of(x)
    has_arrays = bool(shape_of(scale) or shape_of(zero_point))
    scale = to_scale(scale, place)
    check_divisor(scale, "scale", formula)
    zero = to_zero_point(zero_point, code, place)
    params = cover(tuple(x.shape), scale, zero, group_size)
    codes = _run_blocked(_quantize, x, params, options, out)
    result = Quantized._of_result(codes, code, scale, zero_point, zero, params)
    if has_arrays:
        # They are still the caller's, who may give them to other tables too.
        result._borrowed = _PARAM_NAMES
    return result


def _to_block(block: BlockLike, shape: Shape) -> Block:
    if block is None or (isinstance(block, str) and block == "tensor"):
        return None
    sizes: list[int | None]
    if isinstance(block, str):
        if block not in ("token", "channel"):
            raise ValueError(f"block must be tensor, token, channel or sizes; got {block!r}")
        leading, last = (1, None) if block == "token" else (None, 1)
        sizes = [*[leading] * (len(shape) - 1), last]
    elif isinstance(block, Sequence):
        sizes = [None if size is None else to_integer(size, "a block size") for size in block]
    else:
        sizes = [*[1] * (len(shape) - 1), to_integer(block, "block")]
    if (
        len(sizes) != len(shape)
        or any(size is not None and size < 1 for size in sizes)
        # Only the last dimension may end in a short group.
        or any(size and total % size for size, total in zip(sizes[:-1], shape))
    ):
        raise ValueError(f"blocks of {tuple(sizes)} do not divide the shape {shape}")
    return tuple(sizes) or None


def _choose(x: Array, block: BlockLike, *options: Any) -> Any:
    shape = tuple(x.shape)
    sizes = _to_block(block, shape)
    if sizes is None:
        return _choose_qparams.run(_PER_TENSOR + options, (flatten(x),))
    return _choose_qparams.run((sizes, static_width(shape, sizes), *options), (x,))


@eager
def choose_qparams(
    x: Array,
    *,
    dtype: DTypeLike,
    scheme: str = "asymmetric",
    block: BlockLike = None,
    code_range: Sequence[int] | None = None,
    eps: float | None = None,
) -> tuple[Array, Array]:
    """A float32 scale and an int32 zero point for each block of `x`.

    `scheme` is "asymmetric", "min_anchored", "symmetric" or "absmax"; fp8 and fp4 take the
    last two. `block` is "tensor", "token", "channel" (the last dimension), the size of a group,
    or one size per dimension with None for all of it. The last group of a row may be short;
    `quantize` and `Quantized` then need its `group_size`. `eps` is the least scale, or for
    "absmax" the least maximum.
    """
    code = to_dtype(dtype, "dtype", CODES).name
    scale, zero = _choose(adopt(x, _X), block, code, scheme, to_range(code_range), eps, None)
    return scale, zero


@eager
def dynamic_quantize(
    x: Array,
    *,
    dtype: DTypeLike,
    scheme: str = "asymmetric",
    block: BlockLike = None,
    code_range: Sequence[int] | None = None,
    eps: float | None = None,
    formula: str = "reciprocal",
) -> Quantized:
    """Does `choose_qparams` and then `quantize`. Per token or group, it reads `x` only once."""
    code = to_dtype(dtype, "dtype", CODES).name
    x = adopt(x, _X)
    codes, *params = _choose(x, block, code, scheme, to_range(code_range), eps, str(formula))
    if codes.ndim != x.ndim:
        codes = codes.reshape(tuple(x.shape))
    sizes = _to_block(block, tuple(x.shape))
    result = Quantized(codes, *params, dtype=code, group_size=sizes[-1] if sizes else None)
    # The shape of the scales cannot tell one block of rows from all rows.
    if sizes and (found := result._params.block):
        last = sizes[-1] if x.ndim == 1 else found[-1]
        result._params = result._params._replace(block=(*sizes[:-1], last))
    return result
