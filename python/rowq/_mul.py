"""Multiplication of per-tensor quantized arrays."""

import math
import numbers
from typing import Any

import numpy as np

from . import ir
from ._affine import CODES_ROLE, Quantized, run_flat
from ._arrays import Role, flatten
from ._calls import declare, kernel
from ._dtypes import DTYPES
from ._params import INTEGER_ZERO_POINT, check_divisor, to_scale, to_single, to_zero_point
from ._places import Array, place_of

_SCALE = Role("scale", ("float64", "float32"), ("float16", "bfloat16"))
_SIDE = (CODES_ROLE, _SCALE, INTEGER_ZERO_POINT)


@kernel(*_SIDE, *_SIDE, _SCALE._replace(name="out_scale"), INTEGER_ZERO_POINT)
def _mul(options: Any, *operands: ir.Value) -> ir.Value:
    dtype, relu, *shapes = options
    lhs, rhs = operands[:3], operands[3:6]
    for codes, shape in zip((lhs[0], rhs[0]), shapes):
        codes.dtype, codes.shape = dtype, shape
    return ir.mul(lhs, rhs, operands[6], operands[7], relu=relu)


@kernel(*_SIDE, _SCALE)
def _mul_scalar(options: Any, *operands: ir.Value) -> list[ir.Value]:
    dtype, relu = options
    declare(operands[0], None, dtype)
    return ir.mul_scalar(*operands, relu=relu)


def _params_of(side: Quantized, name: str) -> tuple[Any, Any]:
    if not isinstance(side, Quantized):
        raise TypeError(f"{name} must be a Quantized, got {type(side).__name__}")
    if not DTYPES[side.dtype].limits:
        raise TypeError(f"{name} must have integer codes, got {side.dtype}")
    scale, zero, _ = side._params
    return to_single(scale, f"the scale of {name}"), to_single(zero, f"the zero point of {name}")


def _scale_exactly(a: Quantized, factor: float, relu: bool) -> Quantized:
    params = _params_of(a, "a")
    codes, scale, zero = _mul_scalar.run((a.dtype, relu), (flatten(a.codes), *params, factor))
    if not place_of(codes).driver:
        scale, zero = float(scale), int(zero)
    return Quantized(codes.reshape(a.shape), scale, zero, dtype=a.dtype)


def _broadcast(a: Quantized, b: Quantized, rest: tuple[Any, ...], relu: bool, out: Array) -> Array:
    try:
        shape = a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not broadcast") from None
    lhs, rhs = _params_of(a, "a"), _params_of(b, "b")

    sizes = math.prod(a.shape), math.prod(b.shape)
    if all(size in (1, math.prod(shape)) for size in sizes):
        x, y = (
            side.codes
            if not side.shape and side is not a
            else flatten(side.codes)
            if size == math.prod(shape)
            else side.codes.reshape(())
            for side, size in zip((a, b), sizes)
        )
        options = (a.dtype, relu, (None,) * x.ndim, (None,) * y.ndim)
        return run_flat(_mul, options, (x, *lhs, y, *rhs, *rest), shape, out)

    # Static are the sizes of 1 that stretch, and the last one.
    x_shape, y_shape = (
        tuple(
            size if size != total or dim == len(side.shape) - 1 else None
            for dim, (size, total) in enumerate(zip(side.shape, shape[-len(side.shape) :]))
        )
        for side in (a, b)
    )
    return _mul.run((a.dtype, relu, x_shape, y_shape), (a.codes, *lhs, b.codes, *rhs, *rest), out)


def mul(
    a: Quantized | float,
    b: Quantized | float,
    *,
    out_scale: Any = None,
    out_zero_point: Any = 0,
    relu: bool = False,
    out: Array = None,
) -> Quantized:
    """Multiplies two per-tensor quantized arrays, broadcasting as NumPy does.

    One side may be a number. Then `out_scale` is optional: without it nothing is
    rounded, and the result has whatever scale and zero point that takes.
    """
    if isinstance(a, numbers.Real) and isinstance(b, Quantized):
        a, b = b, a
    if not isinstance(a, Quantized) or not isinstance(b, Quantized | numbers.Real):
        found = f"{type(a).__name__} and {type(b).__name__}"
        raise TypeError(f"expected a Quantized, and another or a number; got {found}")
    if out_scale is None:
        if isinstance(b, Quantized) or out is not None or out_zero_point != 0:
            raise TypeError("out_scale is needed, except to multiply by a number exactly")
        return _scale_exactly(a, float(b), bool(relu))

    _params_of(a, "a")
    if not isinstance(b, Quantized):
        b = Quantized(1, float(b), dtype=a.dtype)
    if a.dtype != b.dtype:
        raise TypeError(f"a and b must have one dtype, got {a.dtype} and {b.dtype}")
    place = place_of(a.codes if a.shape else b.codes)
    scale = to_single(to_scale(out_scale, place, "out_scale"), "out_scale")
    check_divisor(scale, "out_scale")
    zero = to_zero_point(out_zero_point, DTYPES[a.dtype], place, "out_zero_point")
    codes = _broadcast(a, b, (scale, to_single(zero, "out_zero_point")), bool(relu), out)
    return Quantized(codes, scale, out_zero_point, dtype=a.dtype)
