"""Rules for every form of quantize, for a product before it, and for choose_qparams."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import fx

from ... import ir
from ..._dtypes import CODES, DTYPES, FLOATS, FP8, name_of
from .affine import (
    DECOMPOSED,
    NARROW,
    STORED,
    Affine,
    find_block,
    get_parameters,
    is_choice_exact,
    place_spelled,
    split_sum,
    to_affine,
    to_float8_affine,
)
from .builder import Refusal, require
from .dequantize import import_dequantize
from .nodes import (
    arguments,
    before_reshapes,
    cast_source,
    is_same_shape,
    is_tensor,
    meta,
    op_name,
    operands,
    tuple_behind,
)
from .region import Region

_SCHEMES = {
    "choose_qparams": "min_anchored",
    "choose_qparams_symmetric": "symmetric",
    "choose_qparams_per_token": "absmax",
    "choose_qparams_per_token_asymmetric": "asymmetric",
}


def _import_product(region: Region, node: fx.Node) -> ir.Value | None:
    """dequantize * dequantize, with or without a ReLU."""
    rectified = operands(node, "aten.relu")
    product = rectified[0] if rectified else node
    factors = operands(product, "aten.mul")
    if not factors or not all(map(is_tensor, factors)):
        return None
    is_f32 = all(meta(factor).dtype == torch.float32 for factor in factors)
    if not is_f32 or len(node.users) > 1 or len(product.users) > 1:
        return None
    if not all(region.accepts(factor, import_dequantize) for factor in factors):
        return None
    values = [(region.inline(factor, import_dequantize), meta(factor).shape) for factor in factors]
    return region.multiply(values, meta(product).shape, relu=bool(rectified))


def _to_range(limits: Sequence[Any], codes: str) -> tuple[int, ...] | None:
    is_whole = all(isinstance(n, int | float) and float(n).is_integer() for n in limits)
    require(is_whole, "the range of the codes is not two constant integers")
    code_range = tuple(map(int, limits))
    return None if code_range == DTYPES[codes].limits else code_range


def _emit(
    region: Region, op: Affine, dtype: torch.dtype, limits: Sequence[Any] | None, formula: str
) -> ir.Value:
    """`limits` are the smallest and largest integer code."""
    codes = name_of(dtype)
    require(codes in CODES, f"the codes are {codes}")
    require(name_of(meta(op.source).dtype) in FLOATS, f"the input is {meta(op.source).dtype}")
    if is_tensor(op.zero_point):
        require(not meta(op.zero_point).is_floating_point(), "the zero point is a float")
    elif op.zero_point and not isinstance(op.zero_point, fx.Node):
        low, high = DTYPES[codes].limits or (0, 0)
        is_code = isinstance(op.zero_point, int) and low <= op.zero_point <= high
        require(is_code, f"the zero point {op.zero_point} is no {codes} code")
    require(is_tensor(op.scale) or op.scale != 0, "the scale is 0")
    code_range = _to_range(limits, codes) if limits else None
    source = _import_product(region, op.source) or region.operand(op.source)
    scale, zero = get_parameters(region, op, codes)
    return ir.quantize(
        source, scale, zero, dtype=codes, block=op.block, code_range=code_range, formula=formula
    )


def _match_scaled(node: Any) -> tuple[fx.Node, Any, str] | None:
    """The x, scale and formula of x / scale or x * (1 / scale)."""
    if (found := operands(node, "aten.div")) and len(found) == 2 and is_tensor(found[0]):
        return found[0], found[1], "divide"
    if (found := operands(node, "aten.mul")) and is_tensor(found[0]):
        x, inverse = found
        # 1.0 / scale is traced as reciprocal(scale) * 1.0.
        if (inner := operands(inverse, "aten.mul")) and inner[1] == 1:
            inverse = inner[0]
        if scale := operands(inverse, "aten.reciprocal"):
            return x, scale[0], "reciprocal"
    return None


def _import_spelled(region: Region, node: fx.Node) -> ir.Value | None:
    """clamp(round(x / scale) + zero_point) or, for fp8, clamp(x / scale); and then a cast."""
    floats = cast_source(node)
    if floats is None or name_of(dtype := meta(node).dtype) not in STORED:
        return None
    clamp = before_reshapes(floats)
    if not (found := operands(clamp, "aten.clamp")):
        return None
    value, *limits = found
    zero_point = None
    if dtype.is_floating_point:
        largest = torch.finfo(dtype).max
        if limits != [-largest, largest]:
            return None
    else:
        value, zero_point = split_sum(value, "aten.add")
        rounded = operands(value, "aten.round")
        if not rounded or len(rounded) != 1:
            return None
        value = rounded[0]
    if not (scaled := _match_scaled(value)):
        return None
    x, scale, formula = scaled
    if (narrow := cast_source(x)) and meta(narrow).dtype in NARROW:
        x = narrow
    if not is_same_shape(meta(x).shape, meta(clamp).shape):
        return None
    for step in (value, clamp):
        found_type = meta(step).dtype
        require(found_type == torch.float32, f"PyTorch computes it in {name_of(found_type)}")
    if not (placed := place_spelled(region, node, x, scale, zero_point)):
        raise Refusal("its blocks split a dimension other than the last")
    op = Affine(placed[0], scale, zero_point, placed[1])
    return _emit(region, op, dtype, None if dtype.is_floating_point else limits, formula)


def import_quantize(region: Region, node: fx.Node) -> ir.Value | None:
    name = op_name(node)
    if name == "torchao.quantize_affine_float8_non_decomposed":
        return _emit(region, to_float8_affine(node), meta(node).dtype, None, "divide")
    if not name.startswith(DECOMPOSED + "quantize_per_"):
        return _import_spelled(region, node)
    granularity = name.rpartition("_")[2]
    named, op = arguments(node), to_affine(region, node, granularity)
    require(name_of(named["dtype"]) not in FP8, "PyTorch rounds these fp8 codes to integers")
    is_zero_first = granularity in ("token", "group")
    if is_zero_first:
        product = torch.promote_types(meta(op.source).dtype, meta(op.scale).dtype)
        require(product not in NARROW, f"PyTorch multiplies in {name_of(product)}")
    formula = "zero_point_first" if is_zero_first else "reciprocal"
    return _emit(region, op, named["dtype"], (named["quant_min"], named["quant_max"]), formula)


def _import_choose_op(region: Region, node: fx.Node) -> list[ir.Value] | None:
    name = op_name(node)
    scheme = _SCHEMES.get(name.removeprefix(DECOMPOSED))
    if scheme is None:
        return None
    named = arguments(node)
    source = meta(named["input"])
    require(is_choice_exact(node), f"PyTorch derives the parameters in {name_of(source.dtype)}")
    if "per_token" in name:
        require(scheme == "asymmetric" or named["dtype"] == torch.int8, "the codes are not int8")
        block = find_block(region, node, "token")
        x = region.operand(named["input"])
        return ir.choose_qparams(x, dtype="int8", scheme=scheme, block=block)
    codes = name_of(named["dtype"])
    require(codes in ("int8", "uint8", "int16"), f"the codes are {codes}")
    code_range = _to_range((named["quant_min"], named["quant_max"]), codes)
    if scheme == "symmetric" and codes == "uint8":
        require(code_range is None, "PyTorch puts the zero point at 128 whatever the range")
    require(isinstance(named["eps"], float), "eps is a symbolic number")
    eps = float(np.float32(named["eps"]))
    x = region.operand(named["input"])
    return ir.choose_qparams(x, dtype=codes, scheme=scheme, code_range=code_range, eps=eps)


def import_choice(region: Region, node: fx.Node) -> ir.Value | None:
    """The scale or the zero point of a choose_qparams op."""
    found = tuple_behind(node)
    results = found and region.inline(found[0], _import_choose_op)
    return results[found[1]] if found and results else None
