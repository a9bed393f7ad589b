"""The upstream ops that stand between rowq ops in an imported graph."""

import math
from collections.abc import Sequence
from typing import Any

from ... import ir
from ..._dtypes import DTYPES, name_of
from ...ir._builder import Shape, join, refine
from .nodes import Size, as_int, is_same


class Refusal(Exception):
    """Why a node stays with PyTorch."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(reason)


class Builder(ir.Function):
    """Writes each op on a line of its own."""

    def emit(self, syntax: str, dtype: Any, shape: Shape) -> ir.Value:
        """Adds an op whose syntax ends in the type of its result."""
        value = ir.Value(self, f"%v{len(self._lines)}", dtype, shape)
        self._lines.append(f"{value} = {syntax} {value.type}")
        return value

    def size(self, value: ir.Value, dim: int) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name}_dim = arith.constant {dim} : index")
        self._lines.append(f"{name} = tensor.dim {value}, {name}_dim : {value.type}")
        return name

    def scalar_constant(self, text: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = arith.constant {text}")
        return name

    def to_column(self, vector: ir.Value) -> ir.Value:
        rows = self.size(vector, 0)
        syntax = f"tensor.expand_shape {vector} [[0, 1]] output_shape [{rows}, 1] : {vector.type}"
        return self.emit(syntax + " into", vector.dtype, (None, 1))

    def constant(self, number: float, dtype: str) -> ir.Value:
        require(math.isfinite(number), f"a parameter is {number}")
        text = str(int(number)) if DTYPES[dtype].limits else f"{number:.17e}"
        return self.emit(f"arith.constant dense<{text}> :", dtype, ())

    def cast(self, value: ir.Value, dtype: Any) -> ir.Value:
        """From floats, or from codes of 8 or 16 bits, to floats."""
        dtype = name_of(dtype)
        if value.dtype == dtype:
            return value
        if DTYPES[value.dtype].limits:
            op = "uitofp" if value.dtype.startswith("u") else "sitofp"
        elif dtype == "float32" or value.dtype.startswith("float8"):
            op = "extf"
        else:
            op, value = "truncf", self.cast(value, "float32")
        return self.emit(f"arith.{op} {value} : {value.type} to", dtype, value.shape)

    def with_width(self, value: ir.Value, width: int) -> ir.Value:
        """`value` with a static last size."""
        if value.shape[-1] == width:
            return value
        syntax = f"tensor.cast {value} : {value.type} to"
        return self.emit(syntax, value.dtype, (*value.shape[:-1], width))

    def _generic(
        self, inputs: Sequence[tuple[ir.Value, Sequence[str]]], empty: ir.Value, body: str
    ) -> ir.Value:
        """`body` makes %r from %a and %b, which are read from `inputs` at the given indices."""
        dims = [f"d{dim}" for dim in range(empty.rank)]
        values, indices = zip(*inputs)
        maps = join(*(f"affine_map<({join(*dims)}) -> ({join(*m)})>" for m in (*indices, dims)))
        iterators = join(*['"parallel"'] * empty.rank)
        scalar = DTYPES[empty.dtype].mlir
        names = join(*(f"%{name}: {scalar}" for name in (*"ab"[: len(values)], "out")))
        return self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
            f" ins({join(*values)} : {join(*(value.type for value in values))})"
            f" outs({empty} : {empty.type}) {{ ^bb0({names}):"
            f" {''.join(f'{op} : {scalar} ' for op in body.split(';'))}"
            f"linalg.yield %r : {scalar} }} ->",
            empty.dtype,
            empty.shape,
        )

    def elementwise(
        self, value: ir.Value, steps: Sequence[tuple[str, ir.Value | None]]
    ) -> ir.Value:
        """Applies the body of each step to `value` and to a scalar or a vector, if it has one."""
        sizes = [self.size(value, dim) for dim, size in enumerate(value.shape) if size is None]
        empty = self.emit(f"tensor.empty({join(*sizes)}) :", value.dtype, value.shape)
        dims = [f"d{dim}" for dim in range(value.rank)]
        for body, other in steps:
            others = [] if other is None else [(other, dims[value.rank - other.rank :])]
            value = self._generic([(value, dims), *others], empty, body)
        return value

    def concatenate(self, values: Sequence[ir.Value]) -> ir.Value:
        """Along the columns of matrices."""
        (rows,) = refine((None,), *values)
        shape = (rows, sum(value.shape[1] or 0 for value in values))
        types = join(*(value.type for value in values))
        return self.emit(
            f"tensor.concat dim(1) {join(*values)} : ({types}) ->", values[0].dtype, shape
        )

    def multiply(
        self, factors: Sequence[tuple[ir.Value, Sequence[Size]]], shape: Sequence[Size], relu: bool
    ) -> ir.Value:
        """The f32 product of two tensors with the given sizes, broadcast to `shape`."""
        dims = [f"d{dim}" for dim in range(len(shape))]
        maps = []
        sizes: list[int | None] = [None] * len(shape)
        sources: dict[int, tuple[ir.Value, int]] = {}
        for value, own in factors:
            indices = []
            for dim, size in enumerate(own):
                target = dim + len(shape) - len(own)
                is_stretched = not is_same(size, shape[target])
                require(not is_stretched or as_int(size) == 1, "a factor may be broadcast")
                indices.append("0" if is_stretched else dims[target])
                if not is_stretched:
                    sources[target] = value, dim
                    sizes[target] = sizes[target] or value.shape[dim]
            maps.append(indices)
        dynamic = [self.size(*sources[dim]) for dim, size in enumerate(sizes) if size is None]
        empty = self.emit(f"tensor.empty({join(*dynamic)}) :", "float32", tuple(sizes))
        inputs = [(value, indices) for (value, _), indices in zip(factors, maps)]
        rectified = (
            "%p = arith.mulf %a, %b;%zero = arith.constant 0.0;%r = arith.maximumf %p, %zero"
        )
        return self._generic(inputs, empty, rectified if relu else "%r = arith.mulf %a, %b")
