"""Builders for the affine ops and for multiplication."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from .._dtypes import DTypeLike, to_choice
from ._builder import (
    Block,
    Shape,
    Value,
    block_clause,
    code_of,
    flag,
    join,
    range_clause,
    refine,
)

FORMULAS = ("reciprocal", "zero_point_first", "divide")
SCHEMES = ("asymmetric", "min_anchored", "symmetric", "absmax")


def formula_clause(formula: str) -> str:
    return f" formula <{to_choice(formula, 'formula', FORMULAS)}>"


def _blocked_shape(x: Value, scale: Value, zero_point: Value | None, block: Block | None) -> Shape:
    counts = refine(scale.shape, zero_point)
    sizes = (None if b is None or n is None else b * n for b, n in zip(block or (), counts))
    return refine(x.shape, tuple(sizes))


def quantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    dtype: DTypeLike,
    block: Block | None = None,
    code_range: Sequence[int] | None = None,
    formula: str = "reciprocal",
) -> Value:
    """`rowq.quantize`: floats to codes of `dtype`."""
    syntax = (
        f"rowq.quantize {code_of(dtype)} {join(x, scale, zero_point)}"
        f"{block_clause(block)}{range_clause(code_range)}{formula_clause(formula)}"
    )
    shape = _blocked_shape(x, scale, zero_point, block)
    return x.function.append(syntax, (x, scale, zero_point), (dtype, shape))[0]


def dequantize(
    codes: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    dtype: DTypeLike = "float32",
    block: Block | None = None,
) -> Value:
    """`rowq.dequantize`: codes to floats of `dtype`."""
    operands = (codes, scale, zero_point)
    syntax = f"rowq.dequantize {code_of(codes.dtype)} {join(*operands)}{block_clause(block)}"
    shape = _blocked_shape(codes, scale, zero_point, block)
    return codes.function.append(syntax, operands, (dtype, shape))[0]


def _choice(
    x: Value,
    dtype: DTypeLike,
    scheme: str,
    block: Block | None,
    code_range: Sequence[int] | None,
    eps: float | None,
) -> tuple[str, Shape]:
    """The syntax that the two ops below share, and the shape of their parameters."""
    if eps is not None and not 0 < float(eps) < math.inf:
        raise ValueError(f"eps must be positive and finite, got {eps}")
    syntax = (
        f"{code_of(dtype)} <{to_choice(scheme, 'scheme', SCHEMES)}> {x}"
        f"{block_clause(block)}{range_clause(code_range)}"
        + ("" if eps is None else f" eps {float(eps):.17e}")
    )
    counts = ((n and -(-n // b)) if b else 1 for n, b in zip(x.shape, block or ()))
    return syntax, tuple(counts)


def choose_qparams(
    x: Value,
    *,
    dtype: DTypeLike,
    scheme: str = "asymmetric",
    block: Block | None = None,
    code_range: Sequence[int] | None = None,
    eps: float | None = None,
) -> list[Value]:
    """`rowq.choose_qparams`: the scale and the zero point."""
    syntax, shape = _choice(x, dtype, scheme, block, code_range, eps)
    types = ("float32", shape), ("int32", shape)
    return x.function.append("rowq.choose_qparams " + syntax, (x,), *types)


def dynamic_quantize(
    x: Value,
    *,
    dtype: DTypeLike,
    block: Block,
    scheme: str = "asymmetric",
    code_range: Sequence[int] | None = None,
    eps: float | None = None,
    formula: str = "reciprocal",
) -> list[Value]:
    """`rowq.dynamic_quantize`: the codes, the scale and the zero point."""
    syntax, shape = _choice(x, dtype, scheme, block, code_range, eps)
    syntax = f"rowq.dynamic_quantize {syntax}{formula_clause(formula)}"
    return x.function.append(syntax, (x,), (dtype, x.shape), ("float32", shape), ("int32", shape))


def mul(
    lhs: Sequence[Value],
    rhs: Sequence[Value],
    out_scale: Value,
    out_zero_point: Value,
    *,
    relu: bool = False,
) -> Value:
    """`rowq.mul`. Each side is codes, a scale and a zero point."""
    a, b = lhs[0], rhs[0]
    syntax = (
        f"rowq.mul {code_of(a.dtype)} {a}({join(*lhs[1:])}), {b}({join(*rhs[1:])})"
        f" to ({out_scale}, {out_zero_point}){flag('relu', relu)}"
    )
    pairs = zip_longest(reversed(a.shape), reversed(b.shape), fillvalue=1)
    sizes = [n if m == 1 or (m is None and n != 1) else m for m, n in pairs]
    operands = (*lhs, *rhs, out_scale, out_zero_point)
    return a.function.append(syntax, operands, (a.dtype, tuple(reversed(sizes))))[0]


def mul_scalar(
    codes: Value, scale: Value, zero_point: Value, factor: Value, *, relu: bool = False
) -> list[Value]:
    """`rowq.mul_scalar`: the new codes, scale and zero point."""
    syntax = (
        f"rowq.mul_scalar {code_of(codes.dtype)} {codes}({scale}, {zero_point}), {factor}"
        + flag("relu", relu)
    )
    types = (codes.dtype, codes.shape), ("float64", ()), (codes.dtype, ())
    return codes.function.append(syntax, (codes, scale, zero_point, factor), *types)
