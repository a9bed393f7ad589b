"""Generates programs of affine quantization and quantized multiplication."""

import numpy as np

from . import data
from .data import (
    CODES,
    COUNTS,
    FLAVOURS,
    FLOAT_CODES,
    FLOATS,
    FORMULAS,
    FP8_CODES,
    INTEGER_CODES,
    storage,
)
from .program import clause, like, listed

GRANULARITIES = ["tensor", "token", "channel", "group", "tile"]
SCHEMES = ["symmetric", "absmax", "asymmetric", "min_anchored"]


def pick_shape(c, rank):
    outer = [c.size(f"size{dim}", COUNTS if rank < 4 else [1, 2, 3]) for dim in range(rank - 1)]
    return [*outer, c.size("columns", [*data.WIDTHS, 0], static_one_in=2)][:rank]


def pick_blocks(c, granularities=GRANULARITIES):
    """A tensor's shape, its `block` clause and the shape of its scales."""
    granularity = c.pick("granularity", granularities)
    rank = c.pick("rank", [2, 2, 2, 1, 3, 4, *([0] if granularity == "tensor" else [])])
    shape = pick_shape(c, rank)
    if granularity == "tensor":
        return shape, "", ()
    if granularity == "token":
        block = [1] * (rank - 1) + ["?"]
    elif granularity == "whole":
        block = ["?"] * rank
    elif granularity == "channel":
        axis = c.pick("axis", range(rank))
        block = [1 if dim == axis else "?" for dim in range(rank)]
    elif granularity == "group":
        block = [1] * (rank - 1) + [c.pick("group", [2, 1, 3, 4, 8, 16, 32, 32, 48, 128])]
    else:
        block = [c.pick(f"block{dim}", [1, "?", 2, 3]) for dim in range(rank)]
    pairs = list(zip(shape, block, strict=True))
    blocks = [1 if step == "?" else like(size, -(-size // step)) for size, step in pairs]
    shape = [size if step == "?" else like(size, size + -size % step) for size, step in pairs]
    if block[-1] not in ("?", 1) and c.flag("short_group", 3):
        # The width must be static, and so must the number of groups.
        blocks[-1] = c.pick("groups", [3, 1, 2, 9])
        shape[-1] = blocks[-1] * block[-1] - c.pick("shortfall", range(1, block[-1]))
    return shape, f"block [{listed(block)}]", blocks


def pick_code(c, options):
    """One of `options`, or at times e2m1 in place of an fp8 type that is not pinned."""
    code = c.pick("code", options)
    is_open = code in FP8_CODES and f"{c.prefix}code" not in c.pins
    return "e2m1" if is_open and c.flag("fp4", 3) else code


def pick_range(c, code, prefix=""):
    if code in FLOAT_CODES or not c.flag(f"{prefix}narrowed", 4):
        return ""
    lowest, highest = data.code_range(code)
    return f"range [{lowest + 1}, {highest // 2 if highest > 7 else highest}]"


def zero_points(p, c, shape, code, prefix="", *, optional=True):
    """An operand of zero points that the op checks against the code type's range."""
    if code in FLOAT_CODES:
        return None
    wide = ["i64"] if code == "u32" else ["i32", "i64"]
    element = c.pick(f"{prefix}zero_point", [None] * optional + [*wide, storage(code)])
    if element is None:
        return None
    shape = () if not shape or c.flag(f"{prefix}one_zero_point", 4) else shape
    values = data.integers(c.rng, shape, code)
    if data.bits(element) > data.bits(code) and values.size and c.fault(f"{prefix}zero_point"):
        lowest, highest = data.code_range(code)
        values.flat[c.rng.integers(values.size)] = c.rng.choice([lowest - 1, highest + 1])
    return p.input(values, element, shape)


def pick_formula(c, code, prefix=""):
    formula = c.pick(f"{prefix}formula", FORMULAS[::2] if code in FLOAT_CODES else FORMULAS)
    return f"formula <{formula}>"


def pick_quantization(p, c, blocks=(), flavour="normal", prefix=""):
    """A code type, the scale, the parameter operands and the clauses that come last."""
    # A bag's result is compared as a number, which the bits of an e2m1 are not.
    code = c.pick(f"{prefix}code", CODES) if prefix else pick_code(c, CODES)
    element = c.pick(f"{prefix}scale", data.SCALES)
    scale = p.input(data.scales(c.rng, blocks, element, flavour), element, blocks)
    operands = f"{scale}{clause(', {}', zero_points(p, c, blocks, code, prefix))}"
    return code, scale, operands, f"{pick_range(c, code, prefix)} {pick_formula(c, code, prefix)}"


def float_input(p, c, shape):
    element = c.pick("input", FLOATS)
    flavour = c.pick("flavour", FLAVOURS, per_round=True)
    return p.input(data.floats(c.rng, shape, element, flavour), element, shape), flavour


def quantize(p, c):
    shape, block, blocks = pick_blocks(c)
    x, flavour = float_input(p, c, shape)
    code, _, operands, options = pick_quantization(p, c, blocks, flavour)
    text = f"rowq.quantize <{code}> {x}, {operands} {block} {options}"
    codes = p.op(text, (shape, storage(code)))
    if c.flag("round_trip", 6):
        codes = p.op(f"rowq.dequantize <{code}> {codes}, {operands} {block}", (shape, x.element))
    p.returns(codes)


def dequantize(p, c):
    shape, block, blocks = pick_blocks(c)
    code = pick_code(c, CODES)
    flavour = c.pick("flavour", FLAVOURS, per_round=True)
    codes = p.input(data.codes(c.rng, shape, code), storage(code), shape)
    element = c.pick("scale", data.SCALES)
    scale = p.input(data.scales(c.rng, blocks, element, flavour), element, blocks)

    zero = c.pick("zero_point", [None, "i32", "i8", "i16", "i64", *FLOATS])
    if zero:
        blocks = () if c.flag("one_zero_point", 4) else blocks
        values = data.floats(c.rng, blocks, zero if zero in FLOATS else "f32", "halves")
        if flavour in ("huge", "bits"):
            values = data.random_bits(c.rng, blocks, zero)
        zero = p.input(values, zero, blocks)
    text = f"rowq.dequantize <{code}> {codes}, {scale}{clause(', {}', zero)} {block}"
    p.returns(p.op(text, (shape, c.pick("output", FLOATS))))


def choose_qparams(p, c):
    form = c.pick("form", ["alone", "dynamic_quantize", "then_quantize"])
    granularities = ["token", "token", "whole"] if form == "dynamic_quantize" else GRANULARITIES
    shape, block, blocks = pick_blocks(c, granularities)
    x, _ = float_input(p, c, shape)
    scheme = c.pick("scheme", SCHEMES)
    code = pick_code(c, data.NARROW_CODES + FP8_CODES * (scheme in SCHEMES[:2]))
    narrowed = "" if data.bits(code) == 2 else pick_range(c, code)
    eps = clause("eps {:e}", c.pick("eps", [None, None, None, 1e-3, 1e-30]))
    operands = f"<{code}> <{scheme}> {x} {block} {narrowed} {eps}"
    params, codes = [(blocks, "f32"), (blocks, "i32")], (shape, storage(code))

    if form == "alone":
        return p.returns(*p.op(f"rowq.choose_qparams {operands}", *params))
    formula = pick_formula(c, code)
    if form == "dynamic_quantize":
        return p.returns(*p.op(f"rowq.dynamic_quantize {operands} {formula}", codes, *params))
    scale, zero = p.op(f"rowq.choose_qparams {operands}", *params)
    zero_operand = "" if code in FLOAT_CODES else f", {zero}"
    text = f"rowq.quantize <{code}> {x}, {scale}{zero_operand} {block} {narrowed} {formula}"
    return p.returns(p.op(text, codes), scale, zero)


def per_tensor(p, c, name, code, flavour, times=1):
    element = c.pick(f"{name}_scale", ["f32", "f64"])
    scale = p.input(data.scales(c.rng, (), element, flavour) * times, element)
    return f"{scale}, {zero_points(p, c, (), code, f'{name}_', optional=False)}"


def mul(p, c):
    code = c.pick("code", INTEGER_CODES)
    shape = pick_shape(c, c.pick("rank", [1, 2, 2, 3, 0]))
    shapes = {"lhs": list(shape), "rhs": list(shape)}
    for dim in range(len(shape)):
        if side := c.pick(f"broadcast{dim}", [None, None, None, "lhs", "rhs"]):
            shapes[side][dim] = 1
    if shape and c.flag("lower_rank", 4):
        shapes["lhs"][0] = shape[0]
        del shapes["rhs"][0]

    flavour = c.pick("flavour", FLAVOURS, per_round=True)
    operands = []
    for side, own in shapes.items():
        codes = p.input(data.codes(c.rng, own, code), storage(code), own)
        operands.append(f"{codes}({per_tensor(p, c, side, code, flavour)})")
    # Scaled so that products spread over the codes rather than all saturate.
    out = per_tensor(p, c, "out", code, flavour, 2.0 ** (data.bits(code) - 3))
    text = f"rowq.mul <{code}> {listed(operands)} to ({out}) {clause('relu', c.flag('relu'))}"
    p.returns(p.op(text, (shape, storage(code))))


def mul_scalar(p, c):
    code = c.pick("code", INTEGER_CODES)
    shape = pick_shape(c, c.pick("rank", [1, 2, 3, 0]))
    codes = p.input(data.codes(c.rng, shape, code), storage(code), shape)
    params = per_tensor(p, c, "in", code, "normal")
    factor = c.pick("factor", [2.0, -0.3, -1e30, 0.0, -0.0, np.nan, -np.inf], per_round=True)
    factor = p.input(factor, c.pick("factor_type", ["f64", "f32"]))
    text = f"rowq.mul_scalar <{code}> {codes}({params}), {factor} {clause('relu', c.flag('relu'))}"
    p.returns(*p.op(text, (shape, storage(code)), ((), "f64"), ((), storage(code))))


def float_mul(p, c):
    """Dequantize, multiply and quantize, which fuse into `rowq.mul`."""
    code = c.pick("code", ["i8", "u8", "i4", "i16"])
    relu = c.flag("relu")
    shape = [c.size("rows", COUNTS, static_one_in=1 if relu else 8), c.pick("columns", data.WIDTHS)]
    flavour = c.pick("flavour", ["halves", "normal"], per_round=True)
    factors = []
    for side in ("lhs", "rhs"):
        codes = p.input(data.codes(c.rng, shape, code), storage(code), shape)
        params = per_tensor(p, c, side, code, flavour)
        factors.append(p.op(f"rowq.dequantize <{code}> {codes}, {params}", (shape, "f32")))
    x = p.op(f"arith.mulf {listed(factors)}", (shape, "f32"), types="{results}")
    if relu:
        zeros = p.op("arith.constant dense<0.0>", (shape, "f32"), types="{results}")
        x = p.op(f"arith.maximumf {x}, {zeros}", (shape, "f32"), types="{results}")
    out = per_tensor(p, c, "out", code, flavour, 2.0 ** (data.bits(code) - 3))
    result = p.op(f"rowq.quantize <{code}> {x}, {out}", (shape, storage(code)))
    p.returns(result, tolerance=lambda expected: 1)
