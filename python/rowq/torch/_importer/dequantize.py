"""The rule for every form of dequantize."""

from typing import Any

import torch
from torch import fx

from ... import ir
from ..._dtypes import CODES, FLOATS, name_of
from .affine import (
    DECOMPOSED,
    NARROW,
    STORED,
    Affine,
    before_widening,
    find_repeated,
    get_parameters,
    place_spelled,
    split_sum,
    to_affine,
    to_float8_affine,
)
from .builder import require
from .nodes import (
    before_reshapes,
    cast_source,
    count,
    is_same,
    is_same_shape,
    is_tensor,
    meta,
    op_name,
    operands,
)
from .region import Region

_LIMITS = {torch.int8: range(-128, 128), torch.uint8: range(256)}


def _emit(region: Region, op: Affine, product: torch.dtype, result: torch.dtype) -> ir.Value:
    """`product` is the dtype in which PyTorch multiplies."""
    codes = name_of(meta(op.source).dtype)
    require(codes in CODES, f"the codes are {codes}")
    require(name_of(result) in FLOATS, f"the result is {name_of(result)}")
    if product in NARROW:
        is_float = is_tensor(op.zero_point) and meta(op.zero_point).is_floating_point()
        is_exact = meta(op.source).element_size() == 1 and not is_float
        require(is_exact, f"PyTorch rounds code - zero point to {name_of(product)}")
    source = region.operand(op.source)
    scale, zero = get_parameters(region, op, codes)
    dtype = product if product in NARROW else result
    return region.cast(ir.dequantize(source, scale, zero, dtype=dtype, block=op.block), result)


def _match_centered(node: Any) -> tuple[fx.Node, Any] | None:
    """The codes and the zero point of `codes - zero_point`, converted or not."""
    difference = before_widening(node)
    codes, zero_point = split_sum(difference, "aten.sub")
    codes = before_widening(codes)
    if not is_tensor(codes) or name_of(meta(codes).dtype) not in STORED:
        return None
    if zero_point is None:
        return codes, None
    zero_point = before_widening(zero_point)
    dtype = meta(difference).dtype
    if dtype not in (torch.float32, torch.int32, torch.int64):
        # Integers would wrap and floats round, unless both sides are codes of 8 bits.
        if is_tensor(zero_point):
            is_code = meta(zero_point).dtype == meta(codes).dtype
        else:
            is_code = isinstance(zero_point, int) and meta(codes).dtype in _LIMITS
            is_code = is_code and zero_point in _LIMITS[meta(codes).dtype]
        if not is_code or meta(codes).dtype not in _LIMITS or dtype.itemsize != 2:
            return None
    return codes, zero_point


def _import_spelled(region: Region, node: fx.Node) -> ir.Value | None:
    """(codes - zero_point) * scale, perhaps in groups and with a cast at the end."""
    if not is_tensor(node) or not meta(node).is_floating_point():
        return None
    product = before_reshapes(cast_source(node) or node)
    factors = operands(product, "aten.mul")
    if not factors or not meta(product).is_floating_point():
        return None
    for difference, scale in (factors, factors[::-1]):
        centered = _match_centered(difference)
        if not centered or not is_same_shape(meta(centered[0]).shape, meta(product).shape):
            continue
        total = count(meta(product).shape)
        repeated = None
        if is_tensor(scale) and is_same(count(meta(scale).shape), total):
            shapes = (meta(scale).shape, meta(node).shape)
            is_alike = all(is_same_shape(shape, meta(product).shape) for shape in shapes)
            repeated = find_repeated(region, scale) if is_alike and centered[1] is None else None
            if not repeated:
                # A product of two whole tensors.
                continue
        dtype = meta(product).dtype
        require(dtype != torch.float64, "the product is float64")
        if is_tensor(scale) and dtype != torch.float32:
            require(meta(scale).dtype == dtype, f"PyTorch rounds the scale to {name_of(dtype)}")
        if repeated:
            op = Affine(centered[0], repeated[0], None, repeated[1])
            return _emit(region, op, dtype, meta(node).dtype)
        if placed := place_spelled(region, node, centered[0], scale, centered[1]):
            op = Affine(placed[0], scale, centered[1], placed[1])
            return _emit(region, op, dtype, meta(node).dtype)
    return None


def import_dequantize(region: Region, node: fx.Node) -> ir.Value | None:
    name = op_name(node)
    if name == "torchao.dequantize_affine_float8_non_decomposed":
        return _emit(region, to_float8_affine(node), torch.float32, meta(node).dtype)
    if not name.startswith(DECOMPOSED + "dequantize_per_"):
        return _import_spelled(region, node)
    op = to_affine(region, node, name.rpartition("_")[2])
    product = meta(node).dtype
    if op.block is not None:
        product = meta(op.scale).dtype
        if op.zero_point is not None and meta(op.zero_point).is_floating_point():
            product = torch.promote_types(product, meta(op.zero_point).dtype)
    return _emit(region, op, product, meta(node).dtype)
