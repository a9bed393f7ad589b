"""Finds the scale, the zero point and the block of a quantize or dequantize.

Either is an op of PyTorch or torchao, or is spelled out in arithmetic. Models do that by
hand, and it is all that is left of torchao's affine ops after tracing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from ... import ir
from ..._dtypes import FP8, name_of
from ...ir._builder import Block
from .builder import Refusal, require
from .nodes import (
    Size,
    arguments,
    as_int,
    before_reshapes,
    cast_source,
    count,
    is_same,
    is_same_shape,
    is_tensor,
    meta,
    op_name,
    operands,
    tuple_behind,
)
from .region import Region, is_chosen

DECOMPOSED = "quantized_decomposed."


NARROW = (torch.float16, torch.bfloat16)


STORED = ("int8", "uint8", "int16", *FP8)


class Affine(NamedTuple):
    """The operands of a quantize or dequantize. Parameters are nodes or numbers."""

    source: fx.Node
    scale: Any
    zero_point: Any
    block: Block | None


def is_choice_exact(node: fx.Node) -> bool:
    """Whether PyTorch derives the parameters in f32, as the dialect does."""
    dtype = meta(arguments(node)["input"]).dtype
    return dtype == torch.float32 or (op_name(node).endswith("token") and dtype == torch.float16)


def get_parameters(region: Region, op: Affine, codes: str) -> tuple[ir.Value, ir.Value | None]:
    shape = meta(op.source).shape
    for node in (op.scale, op.zero_point):
        require(is_tensor(node) or not isinstance(node, fx.Node), f"{node} is a symbolic number")
        found = tuple_behind(before_reshapes(node)) if is_tensor(node) else None
        if found and op_name(found[0]) == DECOMPOSED + "choose_qparams_per_token":
            # Its results do not have the dtypes that it declares, unless RowQ makes them.
            require(is_choice_exact(found[0]), f"its parameters come from {found[0]}")
    if is_tensor(op.scale):
        require(meta(op.scale).is_floating_point(), f"the scale is {meta(op.scale).dtype}")
        scale = region.parameter(op.scale, shape, op.block)
    else:
        scale = region.constant(op.scale, "float64")
    if not is_tensor(op.zero_point):
        if not op.zero_point:
            return scale, None
        dtype = "int64" if isinstance(op.zero_point, int) else "float32"
        return scale, region.constant(op.zero_point, dtype)

    # The dialect reads a zero point of the codes' width like the codes, and others as signed.
    zero = name_of(meta(op.zero_point).dtype)
    if zero != codes and (zero.startswith("uint") or "u" + zero == codes):
        raise Refusal(f"the zero point is {zero}, but the codes are {codes}")
    is_single = as_int(count(meta(op.zero_point).shape)) == 1 and not is_chosen(op.zero_point)
    return scale, region.parameter(op.zero_point, shape, None if is_single else op.block)


def find_block(region: Region, node: fx.Node, granularity: str) -> Block | None:
    named = arguments(node)
    shape = meta(named["input"]).shape
    if granularity == "tensor":
        return None
    require(shape, "the input is a scalar")
    if granularity == "channel":
        return [1 if dim == named["axis"] % len(shape) else None for dim in range(len(shape))]
    leading = [1] * (len(shape) - 1)
    if granularity == "token":
        return [*leading, None]
    width = region.static(shape[-1], "the size of the grouped dimension")
    group = min(region.static(named["group_size"], "the group size"), width)
    require(group > 0 and width % group == 0, f"groups of {group} straddle rows of {width}")
    return [*leading, None if group == width else group]


def to_affine(region: Region, node: fx.Node, granularity: str) -> Affine:
    source, scale, zero_point, *_ = arguments(node).values()
    if granularity == "token":
        # PyTorch broadcasts these, so a vector of scales would go with the columns.
        for param in (scale, zero_point):
            require(as_int((1, *meta(param).shape)[-1]) == 1, f"{param} is not one per token")
    if granularity == "tensor" and is_tensor(scale):
        require(meta(scale).dtype not in NARROW, f"the scale is {meta(scale).dtype}")
    return Affine(source, scale, zero_point, find_block(region, node, granularity))


def _broadcast_block(shape: Sequence[Size], scale: Sequence[Size]) -> Block | None:
    """The block of a scale that is broadcast to `shape`. None if it has one value."""
    sizes = [1] * (len(shape) - len(scale)) + list(scale)
    require(len(sizes) == len(shape), "the scale has more dimensions than the tensor")
    block = [None if as_int(size) == 1 else 1 for size in sizes]
    for size, own, step in zip(shape, sizes, block):
        require(step is None or is_same(size, own), "the scale may not match the tensor")
    return block if 1 in block else None


def to_float8_affine(node: fx.Node) -> Affine:
    """torchao repeats a scale whose sizes divide the tensor's."""
    source, scale, _ = arguments(node).values()
    shape, counts = meta(source).shape, meta(scale).shape
    if as_int(count(counts)) == 1 or len(counts) != len(shape):
        return Affine(source, scale, None, _broadcast_block(shape, counts))
    block: list[int | None] = []
    for size, own in zip(shape, counts):
        if as_int(own) == 1 or is_same(size, own):
            block.append(None if as_int(own) == 1 else 1)
        else:
            require(as_int(size) and as_int(own), "the size of a block is dynamic")
            block.append(int(size) // int(own))
    return Affine(source, scale, None, block)


def _match_repeat(node: fx.Node) -> tuple[fx.Node, int, Size] | None:
    """The input, the dimension and the count of a `repeat_interleave`, whole or decomposed."""
    if op_name(node) == "aten.repeat_interleave":
        named = arguments(node)
        if not isinstance(named["repeats"], int) or named.get("dim") is None:
            return None
        return named["self"], named["dim"] % meta(node).ndim, named["repeats"]
    expanded = before_reshapes(node)
    found = operands(expanded, "aten.expand")
    found = found and operands(found[0], "aten.unsqueeze")
    if not found or (dim := found[1] % meta(expanded).ndim - 1) < 0:
        return None
    shape, repeats = list(meta(found[0]).shape), meta(expanded).shape[dim + 1]
    shape[dim] *= repeats
    is_merged = is_same_shape(meta(node).shape, shape)
    is_only = is_same(count(shape), count(meta(expanded).shape))
    return (found[0], dim, repeats) if is_merged and is_only else None


def find_repeated(region: Region, scale: fx.Node) -> tuple[fx.Node, Block] | None:
    """The scales that `scale` repeats, as torchao's fp8 groups do, and the block of each."""
    source, block = scale, [1] * meta(scale).ndim
    while found := _match_repeat(source):
        source, dim, repeats = found
        block[dim] *= region.static(repeats, "the group size")
    if source is scale:
        return None
    return source, [None if as_int(n) == 1 else b for n, b in zip(meta(source).shape, block)]


def split_sum(node: Any, name: str) -> tuple[Any, Any]:
    """The two sides of an add or sub, or `node` and None."""
    found = operands(node, name)
    return (found[0], found[1]) if found and found[2] == 1 else (node, None)


def before_widening(node: Any) -> Any:
    """Looks through casts that change no value."""
    while source := cast_source(node):
        old, new = meta(source).dtype, meta(node).dtype
        if name_of(old) in STORED and old.itemsize == 1:
            is_exact = new.itemsize > 1 and new.is_signed and not new.is_complex
            is_exact = is_exact and (new.is_floating_point or not old.is_floating_point)
        elif old in (torch.int16, torch.int32, torch.int64):
            # The dialect converts a wide zero point to f32 as well.
            is_exact = new == torch.float32 or (new == torch.int32 and old == torch.int16)
        else:
            is_exact = old in (torch.float16, torch.bfloat16) and new == torch.float32
        if not is_exact and old != new:
            break
        node = source
    return node


def place_spelled(
    region: Region, result: fx.Node, inner: fx.Node, scale: Any, zero_point: Any
) -> tuple[fx.Node, Block | None] | None:
    """The tensor and block of arithmetic on `inner` whose value is reshaped to `result`.

    Groups are written as a reshape that splits the last dimension.
    """
    shape, outer = meta(inner).shape, meta(result).shape
    counts = meta(scale).shape if is_tensor(scale) else ()
    block = _broadcast_block(shape, counts)
    if is_tensor(zero_point) and as_int(count(meta(zero_point).shape)) != 1:
        is_alike = _broadcast_block(shape, meta(zero_point).shape) == block
        require(is_alike, "the zero point is not shared like the scale")
    source = before_reshapes(inner)
    if not is_same_shape(meta(source).shape, outer):
        source = inner
    if is_same_shape(shape, outer):
        return source, block
    if source is inner or not outer or not is_same_shape(shape[:-2], outer[:-1]):
        return None
    if block is None:
        return source, None
    if block[-1] is not None:
        return None
    region.static(outer[-1], "the size of the grouped dimension")
    return source, [*block[:-2], block[-2] and region.static(shape[-1], "the group size")]
