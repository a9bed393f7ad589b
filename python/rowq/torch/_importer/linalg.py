"""Writes `linalg.generic` ops and reshapes on tensors whose sizes are a graph's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ... import ir
from ..._dtypes import DTYPES
from ...ir._builder import join
from .builder import Refusal, require
from .nodes import Size, as_int, is_same
from .region import Region


class Tensor(NamedTuple):
    value: ir.Value
    sizes: tuple[Size, ...]


class Operand(NamedTuple):
    tensor: Tensor
    #: The loop that indexes each dimension, or None for a broadcast one of size 1.
    loops: Sequence[int | None]


def broadcast(tensor: Tensor, sizes: Sequence[Size]) -> Operand:
    """`tensor`, read in loops of `sizes` as NumPy would."""
    first = len(sizes) - len(tensor.sizes)
    loops = [first + dim for dim in range(len(tensor.sizes))]
    stretched = [not is_same(size, sizes[loop]) for size, loop in zip(tensor.sizes, loops)]
    for size, is_stretched in zip(tensor.sizes, stretched):
        require(not is_stretched or as_int(size) == 1, "an operand may be broadcast")
    return Operand(tensor, [None if s else loop for s, loop in zip(stretched, loops)])


def _group(fine: Sequence[Size], coarse: Sequence[Size]) -> list[list[int]]:
    """The dimensions of `fine` that make up each one of `coarse`."""
    groups: list[list[int]] = []
    dim = 0
    for size in coarse:
        groups.append([])
        while not groups[-1] or not is_same(math.prod(fine[d] for d in groups[-1]), size):
            require(dim < len(fine), "a view neither only splits nor only joins dimensions")
            groups[-1].append(dim)
            dim += 1
    if groups:
        groups[-1] += range(dim, len(fine))
    return groups


class Writer:
    """Adds ops to a region, and knows where each dynamic size can be read."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self._known: list[Tensor] = []

    def wrap(self, value: ir.Value, sizes: Sequence[Size]) -> Tensor:
        require(value.shape == tuple(map(as_int, sizes)), "a table has other static sizes")
        self._known.append(Tensor(value, tuple(sizes)))
        return self._known[-1]

    def size(self, size: Size) -> str:
        """The name of an index that holds `size`, which is dynamic."""
        for value, sizes in self._known:
            for dim, other in enumerate(sizes):
                if is_same(size, other):
                    return self.region.size(value, dim)
        raise Refusal(f"no operand has the size {size}")

    def _emit(self, syntax: str, dtype: str, sizes: Sequence[Size]) -> Tensor:
        return self.wrap(self.region.emit(syntax, dtype, tuple(map(as_int, sizes))), sizes)

    def generic(
        self,
        operands: Sequence[Operand],
        dtype: str,
        sizes: Sequence[Size],
        body: Sequence[str],
        summed: Sequence[int] = (),
        start: str | None = None,
    ) -> Tensor:
        """`body` makes %r from %x0, %x1 and so on, and from %out, which begins as `start`.

        The loops are `sizes`, and the result lacks those that are `summed`. Without a body,
        it copies %x0.
        """
        kept = [loop for loop in range(len(sizes)) if loop not in summed]
        shape, scalar = [sizes[loop] for loop in kept], DTYPES[dtype].mlir
        dynamic = [self.size(size) for size in shape if as_int(size) is None]
        out = self._emit(f"tensor.empty({join(*dynamic)}) :", dtype, shape).value
        if start is not None:
            constant = self.region.scalar_constant(f"{start} : {scalar}")
            fill = f"linalg.fill ins({constant} : {scalar}) outs({out} : {out.type}) ->"
            out = self._emit(fill, dtype, shape).value

        def to_map(loops: Sequence[int | None]) -> str:
            indices = join(*("0" if loop is None else f"d{loop}" for loop in loops))
            return f"affine_map<({join(*(f'd{n}' for n in range(len(sizes))))}) -> ({indices})>"

        values = [operand.tensor.value for operand in operands]
        maps = join(*(to_map(operand.loops) for operand in operands), to_map(kept))
        kinds = join(*('"parallel"' if n in kept else '"reduction"' for n in range(len(sizes))))
        arguments = [f"%x{n}: {DTYPES[value.dtype].mlir}" for n, value in enumerate(values)]
        return self._emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({join(*values)} : {join(*(value.type for value in values))})"
            f" outs({out} : {out.type}) {{ ^bb0({join(*arguments)}, %out: {scalar}):"
            f" {' '.join(body)} linalg.yield {'%r' if body else '%x0'} : {scalar} }} ->",
            dtype,
            shape,
        )

    def reshape(self, tensor: Tensor, sizes: Sequence[Size]) -> Tensor:
        value = tensor.value
        if len(sizes) == value.rank:
            require(all(map(is_same, sizes, tensor.sizes)), "a view moves elements between rows")
            return tensor
        if len(sizes) < value.rank:
            groups = _group(tensor.sizes, sizes)
            syntax = f"tensor.collapse_shape {value} {groups}"
        else:
            names = [self.size(n) if as_int(n) is None else str(as_int(n)) for n in sizes]
            groups = _group(sizes, tensor.sizes)
            syntax = f"tensor.expand_shape {value} {groups} output_shape [{join(*names)}]"
        return self._emit(f"{syntax} : {value.type} into", value.dtype, sizes)

    def concatenate(self, parts: Sequence[Tensor], dim: int, sizes: Sequence[Size]) -> Tensor:
        values = [part.value for part in parts]
        types = join(*(value.type for value in values))
        syntax = f"tensor.concat dim({dim}) {join(*values)} : ({types}) ->"
        return self._emit(syntax, values[0].dtype, sizes)
