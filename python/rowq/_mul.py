"""Multiplication of per-tensor quantized arrays."""

import functools
import math
import numbers
from typing import Any

import numpy as np

from . import ir
from ._affine import CODES_ROLE, Quantized, run_flat
from ._arrays import Role, flatten
from ._calls import declare, kernel
from ._params import (
    INTEGER_ZERO_POINT,
    Params,
    check_divisor,
    is_zero,
    peek,
    to_scale,
    to_single,
    to_zero_point,
)
from ._places import Array, Shape, place_of
from .ir._builder import Shape as Sizes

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
    if not side._dtype.limits:
        raise TypeError(f"{name} must have integer codes, got {side.dtype}")
    scale, zero, block = side._params
    if block is None:
        return scale, zero
    return to_single(scale, f"the scale of {name}"), to_single(zero, f"the zero point of {name}")


def _check_relu(scale: Any, name: str) -> None:
    """ReLU raises codes to the zero point, which under a negative scale would lower values."""
    if (value := peek(scale)) is not None and value < 0:
        raise ValueError(f"with relu, {name} must be positive, got {value}")


def _scale_exactly(a: Quantized, factor: float, relu: bool) -> Quantized:
    params = _params_of(a, "a")
    if relu:
        _check_relu(params[0], "the scale of a")
    codes, scale, zero = _mul_scalar.run((a.dtype, relu), (flatten(a.codes), *params, factor))
    if not place_of(codes).driver:
        scale, zero = float(scale), int(zero)
    return Quantized(codes.reshape(a.shape), scale, zero, dtype=a.dtype)


@functools.lru_cache(maxsize=256)
def _plan(a: Shape, b: Shape) -> tuple[Shape, bool, Sizes, Sizes]:
    """The result's shape, whether both sides can be flat, and the sizes to compile for."""
    try:
        shape = np.broadcast_shapes(a, b)
    except ValueError:
        raise ValueError(f"the shapes {a} and {b} do not broadcast") from None
    count = math.prod(shape)
    if {math.prod(a), math.prod(b)} <= {1, count}:
        # A single code is a scalar. On the right it may be one from the host.
        x = (None,) if math.prod(a) == count else ()
        return shape, True, x, (None,) if b and math.prod(b) == count else ()

    def find_static(side: Shape) -> Sizes:
        """The sizes of 1 that stretch, and the last one."""
        pairs = enumerate(zip(side, shape[-len(side) :]))
        return tuple(n if n != total or dim == len(side) - 1 else None for dim, (n, total) in pairs)

    return shape, False, find_static(a), find_static(b)


def _broadcast(a: Quantized, b: Quantized, rest: tuple[Any, ...], relu: bool, out: Array) -> Array:
    shape, is_flat, x_sizes, y_sizes = _plan(a.shape, b.shape)
    x, y = a.codes, b.codes
    if is_flat:
        x, y = flatten(x) if x_sizes else x.reshape(()), flatten(y) if y_sizes else y.reshape(())
    options = (a.dtype, relu, x_sizes, y_sizes)
    operands = (x, *_params_of(a, "a"), y, *_params_of(b, "b"), *rest)
    if is_flat:
        return run_flat(_mul, options, operands, shape, out)
    return _mul.run(options, operands, out)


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
    if not isinstance(a, Quantized) and isinstance(a, numbers.Real):
        a, b = b, a
    if not isinstance(a, Quantized) or not isinstance(b, (Quantized, numbers.Real)):
        found = f"{type(a).__name__} and {type(b).__name__}"
        raise TypeError(f"expected a Quantized, and another or a number; got {found}")
    if out_scale is None:
        if isinstance(b, Quantized) or out is not None or not is_zero(out_zero_point):
            raise TypeError("out_scale is needed, except to multiply by a number exactly")
        return _scale_exactly(a, float(b), bool(relu))

    _params_of(a, "a")
    if not isinstance(b, Quantized):
        b = Quantized(1, float(b), dtype=a.dtype)
    if a.dtype != b.dtype:
        raise TypeError(f"a and b must have one dtype, got {a.dtype} and {b.dtype}")
    place = place_of(a.codes if a.codes.ndim else b.codes)
    scale = to_single(to_scale(out_scale, place, "out_scale"), "out_scale")
    check_divisor(scale, "out_scale")
    if relu:
        _check_relu(scale, "out_scale")
    zero = to_zero_point(out_zero_point, a._dtype, place, "out_zero_point")
    zero = to_single(zero, "out_zero_point")
    codes = _broadcast(a, b, (scale, zero), bool(relu), out)
    return Quantized._of_result(
        codes, a._dtype, scale, out_zero_point, zero, Params(scale, zero, None)
    )
