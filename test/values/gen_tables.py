"""Generates the tables that bags and products read, in every way that one can be stored."""

import functools
from dataclasses import dataclass

import numpy as np

from . import data, gen_layouts
from .data import FLOATS, INTEGER_CODES, Format, storage
from .gen_rowwise import packed_input, split_inputs, unpack
from .program import clause, listed

KINDS = ["float", "rowwise", "rowwise", "rowwise", "affine", "affine", "biased", "plain"]
HEIGHTS = [2, 1, 3, 5, 5, 5, 20, 20, 20, 50, 50, 0]
SCALINGS = ["tensor", "row", "group", "column"]


@dataclass
class Table:
    # What `rowq.scaled_embedding_bag` takes.
    operands: str
    # For each element, what bounds a sum's error: abs(value), its size, which is
    # abs(scale * code) + abs(bias), and the size of the largest code in its place.
    magnitudes: np.ndarray
    # Adds ops that build the table in a given float type, where there are such ops.
    build: object = None


def random_codes(c, shape, code, flavour):
    """With "halves", every sum is exact. Only "bits", which is never summed, has infinities."""
    if flavour == "bits" or code == "e2m1":
        return data.codes(c.rng, shape, code)
    if code in INTEGER_CODES:
        values = data.integers(c.rng, shape, code)
        return np.clip(values, -255, 255) if flavour == "halves" else values
    return random_floats(c, shape, storage(code), flavour)


def random_floats(c, shape, element, flavour):
    if flavour != "nan":
        return data.floats(c.rng, shape, element, flavour)
    return data.cast(data.sprinkle(c.rng, c.rng.standard_normal(shape), [np.nan], 0.05), element)


def random_scales(c, shape, element, flavour):
    if flavour == "halves":
        return data.cast(c.rng.choice([0.5, 1, 2, -1, 0], shape), element)
    return random_floats(c, shape, element, flavour)


def largest_code(code):
    """0 for codes that are never multiplied as integers."""
    if code in INTEGER_CODES:
        return max(map(abs, data.code_range(code)))
    return data.E2M1.max() if code == "e2m1" else 0


def magnitudes(codes, largest=0, scale=1, bias=0):
    codes, scale, bias = (np.asarray(part).astype(np.float64) for part in (codes, scale, bias))
    product, bias = np.nan_to_num(codes * scale), np.nan_to_num(bias)
    widest = np.maximum(abs(product), abs(np.nan_to_num(largest * scale)))
    return np.stack([abs(product + bias), abs(product) + abs(bias), widest + abs(bias)], -1)


def random_rows(c, format, rows, flavour):
    """Codes, parameters and magnitudes for a format that needs nothing else."""
    codes = random_codes(c, (rows, format.columns), format.code, flavour)
    makers = [random_scales, random_floats][: format.num_params]
    params = [make(c, (rows,), format.param, flavour) for make in makers]
    sizes = magnitudes(codes, largest_code(format.code), *(param[:, None] for param in params))
    return codes, params, sizes


def float_table(p, c, rows, flavour):
    element, shape = c.pick("code", FLOATS), (rows, c.pick("columns", data.WIDTHS))
    values = p.input(random_floats(c, shape, element, flavour), element, shape)

    def build(wanted):
        return values if wanted == element else p.convert(p.convert(values, "f32"), wanted)

    return Table(f"{values} code <{element}>", magnitudes(values.data), build)


def rowwise_table(p, c, rows, flavour):
    format = Format.pick(c, data.ROWWISE)
    codes, params, sizes = random_rows(c, format, rows, flavour)
    stored = c.pick("stored", ["packed", "packed", "unpacked", "split"])
    if stored == "split":
        inputs = split_inputs(p, format, (rows,), codes, params)
        operands = f"{inputs[0]} code <{format.code}> scale({inputs[1]})"
        operands += "".join(f" bias({bias})" for bias in inputs[2:])
    else:
        inputs = [packed_input(p, format, (rows,), codes, params)]
        operands = f"{inputs[0]} format {format}"

    def build(element):
        parts = unpack(p, format, *inputs) if stored == "unpacked" else inputs
        text = f"rowq.dequantize_rowwise {format} {listed(parts)}"
        return p.op(text, ((rows, format.columns), element))

    return Table(operands, sizes, build)


def stored_magnitudes(stored):
    codes, zero, scale, bias = stored.layout.terms(stored.entries)
    field, largest = stored.layout.codes, largest_code(stored.layout.codes.number)
    if field.is_integer and field.bits <= 8:
        largest = abs(field.numbers(np.arange(2**field.bits))).max()
    return magnitudes(codes, largest, scale, bias - scale * zero.astype(np.float64))


def fields_table(p, c, flavour, heights=HEIGHTS):
    layout, rows = gen_layouts.pick_layout(c, needs_scale=False), c.size("rows", heights)
    stored = gen_layouts.Stored.random(c, layout, rows, flavour)
    values = stored.inputs(p, rows)
    build = functools.partial(gen_layouts.dequantize_values, p, layout, values)
    operands = gen_layouts.as_operands(layout, values)
    return Table(operands, stored_magnitudes(stored), build if layout.scale else None)


def stored_codes(p, c, rows, columns, flavour, names=data.BARE):
    """Codes without parameters, packed or one per element. First come the numbers that they are."""
    format = Format.pick(c, names, columns=columns) if c.flag("packed", 3) else None
    code = format.code if format else c.pick("code", [*data.CODES, "e2m1"])
    codes = random_codes(c, (rows, columns), code, flavour)
    numbers = data.E2M1[codes & 15] if code == "e2m1" else codes
    if format:
        value = packed_input(p, format, (rows,), codes, [])
        return numbers, code, f"{value} format {format}", lambda: unpack(p, format, value)[0]
    value = p.input(codes, storage(code), (rows, columns))
    return numbers, code, f"{value} code <{code}>", lambda: value


def affine_table(p, c, rows, flavour):
    scaling, columns = c.pick("scaling", SCALINGS), c.pick("columns", data.WIDTHS)
    block, blocks, group = "", (), 1
    if scaling == "row":
        block, blocks = "block [1, ?]", (rows, 1)
    elif scaling == "column":
        block, blocks = "block [?, 1]", (1, columns)
    elif scaling == "group":
        group = c.pick("group", [2, 1, 3, 4, 8, 16, 32, 32, 64])
        columns += 0 if c.flag("short_group", 3) else -columns % group
        block, blocks = f"block [1, {group}]", (rows, -(-columns // group))
    codes, code, operands, get_codes = stored_codes(p, c, rows, columns, flavour)

    def spread(values):
        values = np.asarray(values).astype(np.float64)
        return np.repeat(values, group, -1)[:, :columns] if group > 1 else values

    is_flat = scaling == "row" and c.flag("flat_scale", 3)
    shape = (rows,) if is_flat else blocks
    element = c.pick("scale", data.SCALES)
    scale = p.input(random_scales(c, blocks, element, flavour), element, shape)
    scales, zeros = spread(scale.data.reshape(blocks)), 0
    zero = c.pick("zero_point", [None, None, "i32", "i8", "i64", "f32", "f16"])
    if zero:
        is_one = not blocks or c.flag("one_zero_point", 4)
        # In the type that stores unsigned codes, a zero point is unsigned too.
        is_unsigned = zero == "i8" or (zero, code) == ("i32", "u32")
        values = c.rng.integers(0 if is_unsigned else -100, 100, () if is_one else blocks)
        zeros = values if is_one else spread(values)
        zero = p.input(values, zero, () if is_one else shape)

    def build(element):
        text = f"rowq.dequantize <{code}> {get_codes()}, {scale}{clause(', {}', zero)} {block}"
        return p.op(text, ((rows, columns), element))

    operands += f" scale({scale}) {clause('zero_point({})', zero)} {'' if is_flat else block}"
    sizes = magnitudes(codes, largest_code(code), scales, -scales * zeros)
    return Table(operands, sizes, None if is_flat else build)


def biased_table(p, c, rows, flavour):
    codes, code, operands, _ = stored_codes(p, c, rows, c.pick("columns", data.WIDTHS), flavour)
    elements = c.pick("scale", data.SCALES), c.pick("bias", FLOATS)
    scale = p.input(random_scales(c, (rows,), elements[0], flavour), elements[0], (rows,))
    bias = p.input(random_floats(c, (rows,), elements[1], flavour), elements[1], (rows,))
    sizes = magnitudes(codes, largest_code(code), scale.data[:, None], bias.data[:, None])
    return Table(f"{operands} scale({scale}) bias({bias})", sizes)


def plain_table(p, c, rows, flavour):
    columns = c.pick("columns", data.WIDTHS)
    names = data.BARE + data.FLOAT_ROWS
    codes, code, operands, _ = stored_codes(p, c, rows, columns, flavour, names)
    return Table(operands, magnitudes(codes, largest_code(code)))


def narrow_types(c, is_summed=True):
    """The types that the table just picked, or a result made from it, may be rounded to."""
    # f16 would overflow on 16- and 32-bit codes, and a sum of infinities has no error bound.
    code = c.answers.get(f"{c.prefix}code", "i8")
    is_wide = code in INTEGER_CODES and data.bits(code) > 8
    return ["bf16"] if is_wide and is_summed else ["f16", "bf16"]


def pick_table(p, c, flavour, heights=HEIGHTS):
    make = {
        "float": float_table,
        "rowwise": rowwise_table,
        "affine": affine_table,
        "biased": biased_table,
        "plain": plain_table,
    }[c.pick("table", KINDS)]
    return make(p, c, c.size("rows", heights), flavour)
