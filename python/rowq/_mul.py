"""Multiplication of per-tensor quantized arrays."""

import functools
import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from . import ir
from ._affine import CODES_ROLE, Quantized, run_flat
from ._arrays import Role, flatten
from ._calls import declare, kernel, run_any
from ._dtypes import CODES
from ._params import (
    FLOAT32_MAX,
    INTEGER_ZERO_POINT,
    Params,
    check_divisor,
    check_factor,
    from_numbers,
    is_zero,
    peek,
    to_scale,
    to_single,
    to_zero_point,
)
from ._places import Array, Shape, place_of
from ._table import new_record
from ._tracers import eager
from .ir._builder import Shape as Sizes

_SCALE = Role("scale", ("float64", "float32"), ("float16", "bfloat16"))
_SIDE = (CODES_ROLE, _SCALE, INTEGER_ZERO_POINT)
_FLOAT32_LEAST = 2.0**-149

#: The sizes of both sides that a kernel is compiled for.
_Plan = tuple[Sizes, Sizes]
_VECTORS: _Plan = ((None,), (None,))
_FLAT: tuple[_Plan, ...] = (_VECTORS, ((None,), ()), ((), (None,)))
_known_plans: dict[_Plan, None] = {}


class _Options(NamedTuple):
    dtype: str
    relu: bool
    plan: _Plan


#: For sides of one shape, by dtype and `relu`. A warm call has no time to build them.
_SAME_SHAPE = {code: [_Options(code, relu, _VECTORS) for relu in (False, True)] for code in CODES}


@kernel(*_SIDE, *_SIDE, _SCALE._replace(name="out_scale"), INTEGER_ZERO_POINT)
def _mul(options: _Options, *operands: ir.Value) -> ir.Value:
    _known_plans[options.plan] = None
    lhs, rhs = operands[:3], operands[3:6]
    for codes, shape in zip((lhs[0], rhs[0]), options.plan):
        codes.dtype, codes.shape = options.dtype, shape
    return ir.mul(lhs, rhs, operands[6], operands[7], relu=options.relu)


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


def _check_multiplier(a: Quantized, b: Quantized, name_of_b: str, out_scale: Any) -> None:
    """The kernel multiplies the scales in float32, and gives the zero point for NaN."""
    x, y = a._scale, b._scale
    if type(x) is type(y) is float and 1e-18 < x < 1e18 and 1e-18 < y < 1e18:
        return
    x, y = check_factor(x, "the scale of a"), check_factor(y, name_of_b)
    if not x or not y:
        return
    sizes = abs(x), abs(y), abs(x * y)
    if sizes[2] <= FLOAT32_MAX and min(sizes) >= _FLOAT32_LEAST:
        return
    # Losing the product does no harm if every result would round to zero anyway.
    low, high = a._dtype.limits or (0, 0)
    if sizes[2] > FLOAT32_MAX or sizes[2] * (high - low) ** 2 >= abs(peek(out_scale) or 0) / 2:
        raise ValueError(f"the scale of a times {name_of_b} must fit float32, got {x} * {y}")


def _plan_exactly(a: Shape, b: Shape) -> _Plan:
    """For sides whose sizes of 1 are taken at face value."""
    shape = np.broadcast_shapes(a, b)
    count = math.prod(shape)
    if {math.prod(a), math.prod(b)} <= {1, count}:
        # A single code is a scalar. On the right it may be one from the host.
        x = (None,) if math.prod(a) == count else ()
        return x, (None,) if b and math.prod(b) == count else ()

    def find_static(side: Shape) -> Sizes:
        """The sizes of 1 that stretch, and the last one."""
        pairs = enumerate(zip(side, shape[-len(side) :]))
        return tuple(n if n != total or dim == len(side) - 1 else None for dim, (n, total) in pairs)

    return find_static(a), find_static(b)


@functools.lru_cache(maxsize=1024)
def _plan(a: Shape, b: Shape) -> tuple[Shape, tuple[_Plan, ...]]:
    """The result's shape, and the plans for sides like these with more than one row."""
    try:
        shape = np.broadcast_shapes(a, b)
    except ValueError:
        raise ValueError(f"the shapes {a} and {b} do not broadcast") from None
    if not shape or shape[0] > 1:
        return shape, (_plan_exactly(a, b),)
    # The rows may be those of either side that has them, or of both.
    x, y = ((2, *s[1:]) if len(s) == len(shape) and s[0] == shape[0] else s for s in (a, b))
    grown = [(x, y)] if shape[0] == 0 else [(x, y), (x, b), (a, y)]
    return shape, tuple(dict.fromkeys(_plan_exactly(*s) for s in grown if s != (a, b)))


def _fits(plan: _Plan, sides: tuple[Shape, Shape], shape: Shape) -> bool:
    if plan in _FLAT:
        count = math.prod(shape)
        pairs = zip(plan, sides)
        return all(
            side and math.prod(side) == count if n else math.prod(side) == 1 for n, side in pairs
        )
    return all(
        len(sizes) == len(side)
        and all(
            n == (total if size is None else size)
            for size, n, total in zip(sizes, side, shape[len(shape) - len(side) :])
        )
        for sizes, side in zip(plan, sides)
    )


def _run(operands: tuple[Any, ...], shape: Shape, options: _Options, out: Array) -> Array:
    x_sizes, y_sizes = plan = options.plan
    if plan not in _FLAT:
        return _mul.run(options, operands, out)
    x, y = operands[0], operands[3]
    x, y = flatten(x) if x_sizes else x.reshape(()), flatten(y) if y_sizes else y.reshape(())
    return run_flat(_mul, options, (x, *operands[1:3], y, *operands[4:]), shape, out)


def _broadcast(a: Quantized, b: Quantized, rest: tuple[Any, ...], relu: bool, out: Array) -> Array:
    sides = a.shape, b.shape
    shape, plans = _plan(*sides)
    operands = (a._codes, *_params_of(a, "a"), b._codes, *_params_of(b, "b"), *rest)
    options = new_record(_Options, (a._dtype.name, relu, plans[0]))
    if (len(plans) == 1 and 1 not in shape[1:-1]) or _mul.has_built(options, operands):
        return _run(operands, shape, options, out)
    likely = [options._replace(plan=plan) for plan in plans]
    others = (options._replace(plan=p) for p in tuple(_known_plans) if _fits(p, sides, shape))
    return run_any(_mul, operands, likely, others, functools.partial(_run, operands, shape), out)


def _mul_if_warm(
    a: Quantized, b: Quantized, scale: float, zero_point: int, relu: bool
) -> Quantized | None:
    """`mul` for sides of one shape if that takes a single lookup, and otherwise None."""
    code, (x_scale, x_zero, x_block), (y_scale, y_zero, y_block) = a._dtype, a._params, b._params
    if code != b._dtype or not code.limits or x_block or y_block or (relu and scale < 0):
        return None
    if a._codes.shape != b._codes.shape:
        return None
    params = from_numbers(scale, zero_point, code.name, "out_")
    _check_multiplier(a, b, "the scale of b", scale)
    zero = params.zero_point
    operands = (a._codes, x_scale, x_zero, b._codes, y_scale, y_zero, scale, zero)
    codes = _mul.try_warm_flat(_SAME_SHAPE[code.name][relu], operands)
    if codes is None:
        return None
    return Quantized._of_result(codes, code, scale, zero_point, zero, params)


@eager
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
    if (
        type(a) is Quantized
        and type(b) is Quantized
        and type(out_scale) is float
        and type(out_zero_point) is int
        and out is None
        and (result := _mul_if_warm(a, b, out_scale, out_zero_point, bool(relu)))
    ):
        return result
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
    name_of_b = "the scale of b" if isinstance(b, Quantized) else "the factor"
    if not isinstance(b, Quantized):
        b = Quantized(1, float(b), dtype=a.dtype)
    if a.dtype != b.dtype:
        raise TypeError(f"a and b must have one dtype, got {a.dtype} and {b.dtype}")
    place = place_of(a.codes if a.codes.ndim else b.codes)
    scale = to_single(to_scale(out_scale, place, "out_scale"), "out_scale")
    check_divisor(scale, "out_scale")
    _check_multiplier(a, b, name_of_b, scale)
    if relu:
        _check_relu(scale, "out_scale")
    zero = to_zero_point(out_zero_point, a._dtype, place, "out_zero_point")
    zero = to_single(zero, "out_zero_point")
    codes = _broadcast(a, b, (scale, zero), bool(relu), out)
    return Quantized._of_result(
        codes, a._dtype, scale, out_zero_point, zero, Params(scale, zero, None)
    )
