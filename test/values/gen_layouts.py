"""Generates formats that have fields, presets or made up, and the ops that read and write them."""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np

from . import data
from .data import FLAVOURS, FLOATS, WIDTHS
from .gen_rowwise import pick_rows, plant_row, valid_rows
from .layouts import PLACES, PRESETS, SMALL_FLOATS, Layout, Plane, number_bits
from .program import DTYPES, clause, like, listed

WRITABLE = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "mxfp4"]
GROUPS = [32, 16, 16, 32, 64, 128, 256, 8, 4, 2, 1, 3, 24, 48]
BLOCKS = [1, 2, 3, 4, 5, 9]
ALIGNS = [1, 1, 1, 1, 4, 16, 128]
SMALL_INTEGERS = ["u8", "i8", "u8 - 128", "u4", "u4 - 8", "i4", "u2", "u2 - 2", "i2", "u1", "i1"]
SMALL_INTEGERS += [f"u4 of [{listed([-128, 127, 0, 1, 2, -1, *range(-35, 35, 7)])}]"]
# These cannot share the bytes of a separate tensor.
ODD_INTEGERS = ["u3", "u3 - 4", "u5", "i5", "u6", "u6 - 32", "i6"]
CODES = [*SMALL_INTEGERS, *ODD_INTEGERS, "e2m1", "e4m3", "e5m2", *FLOATS, "i16", "u32", "u7"]
PARAMS = [*FLOATS * 4, *SMALL_INTEGERS, *ODD_INTEGERS, *SMALL_FLOATS, "f64", "i16", "u32", "i64"]


def pick_preset(c, prefix="", names=PRESETS, columns=None):
    spelling, fields = PRESETS[c.pick(f"{prefix}preset", names)]
    options = {"G": ("group", GROUPS), "S": ("scale", FLOATS), "Z": ("zero_point", FLOATS)}

    def fill(text):
        def choose(letter):
            name, answers = options[letter[0]]
            return str(c.pick(prefix + name, answers))

        return re.sub("[GSZ]", choose, text)

    if columns is None and (block := re.search(r"block = (\d+)", fields)):
        columns = int(block[1]) * c.pick(f"{prefix}blocks", BLOCKS)
    columns = columns or c.pick(f"{prefix}columns", WIDTHS)
    return Layout(fill(fields), columns, c.pick(f"{prefix}align", ALIGNS), fill(spelling))


class Inventor:
    """Spells a format that nobody has, with each plane after the one before it."""

    def __init__(self, c, prefix):
        self.pick = lambda name, options: c.pick(prefix + name, options)
        self.block = self.pick("block", [None, None, 32, 8, 16, 64, 256])
        self.columns = (
            self.block * self.pick("blocks", BLOCKS)
            if self.block
            else self.pick("columns", [*WIDTHS, *[16, 32, 64, 128] * 6])
        )
        self.end, self.places = 0, list(PLACES)

    def digits(self, name, bits, count, may_cross):
        """Gives the first entry's bit, and the digits."""
        order = self.pick(f"{name}_order", ["straight", "shuffled", "shuffled", "spaced", "back"])
        # Only codes in one plane may cross bytes.
        if order == "straight" and (bits & bits - 1 == 0 or may_cross):
            return 0, []
        if bits & bits - 1:
            order = "spaced"
        if order == "back" and bits < 8:
            return 8 - bits, [(8 // bits, -bits), ("?", 8)]
        if order != "shuffled" or count & count - 1:
            return self.pick(f"{name}_bit", range(max(9 - bits, 1))), [("?", max(bits // 4, 1) * 8)]
        sizes = []
        for i in range(3):
            sizes.append(
                min(count // math.prod(sizes), self.pick(f"{name}_size{i}", [2, 4, 8, 16]))
            )
        sizes.append(count // math.prod(sizes))
        ranks = self.pick(f"{name}_ranks", itertools.permutations(range(4)))
        strides = [bits * math.prod(s for s, r in zip(sizes, ranks) if r < rank) for rank in ranks]
        return 0, [(size, stride) for size, stride in zip(sizes, strides) if size > 1]

    def plane(self, name, bits, count, may_cross=False):
        byte = self.end + self.pick(f"{name}_gap", [0, 0, 0, 1, 3])
        bit, digits = self.digits(name, bits, count, may_cross)
        digits = listed(f"{size}:{stride}" for size, stride in digits)
        text = f"at {byte}{clause(' bit {}', bit or None)}{clause(' [{}]', digits or None)}"
        self.end = Plane.parse(bits, text).end(count)
        return text

    def planes(self, name, number, count):
        bits = number_bits(number.split()[0])
        high = self.pick(f"{name}_high", [0] * 2 * bits + list(range(1, bits)) * (bits <= 8))
        text = self.plane(name, bits - high, count, may_cross=name == "codes" and not high)
        return f"{text} high {high} {self.plane(f'{name}_top', high, count)}" if high else text

    def codes(self):
        number = self.pick("codes", CODES)
        return f"{number} {self.planes('codes', number, self.block or self.columns)}"

    def param(self, name):
        number, span = self.pick(name, PARAMS), self.block or self.columns
        is_apart = number not in ODD_INTEGERS and self.pick(f"{name}_apart", [False, True])
        if is_apart and self.places:
            place = self.pick(f"{name}_place", self.places)
            self.places.remove(place)
            group = self.pick(f"{name}_group", [None] * 5 + GROUPS)
            height = self.pick(f"{name}_height", [None, None, None, "?", 2, 3])
            return f"{number}{clause(' per {}', group)}{clause(' rows {}', height)} in {place}"
        groups = [group for group in GROUPS if not self.block or self.block % group == 0]
        group = self.pick(f"{name}_group", [None] * 5 + groups)
        count = -(-span // (group or span))
        return f"{number}{clause(' per {}', group)} {self.planes(name, number, count)}"

    def product(self, name):
        factors = range(self.pick(f"{name}_factors", [1, 1, 1, 2, 2, 3]))
        return " * ".join(self.param(f"{name}{i}") for i in factors)

    def params(self, needs_scale):
        formula = self.pick(
            "formula", ["scale", "bias", "bias", "zero", *["none"] * (not needs_scale)]
        )
        text = "" if formula == "none" else f", scale = {self.product('scale')}"
        if formula == "zero":
            text += f", zero = {self.param('zero')}"
        if formula == "bias":
            text += f", bias = {self.pick('sign', ['', '-'])}{self.product('bias')}"
            text += clause(", round = {}", self.pick("round", [None] * 4 + FLOATS))
        return text

    def layout(self, needs_scale):
        if self.pick("params_first", [False, True]):
            params, codes = self.params(needs_scale), self.codes()
        else:
            codes, params = self.codes(), self.params(needs_scale)
        fields = f"codes = {codes}{params}{clause(', block = {}', self.block)}"
        return Layout(fields, self.columns, self.pick("align", ALIGNS))


def pick_layout(c, prefix="", needs_scale=True):
    if f"{prefix}preset" not in c.pins and c.flag(f"{prefix}invented"):
        return Inventor(c, prefix).layout(needs_scale)
    return pick_preset(c, prefix)


def random_entries(c, field, shape, flavour, is_code):
    """Stored bits. With "halves" every sum is exact, and only "bits" has infinities."""
    if flavour == "bits" or (field.is_integer and flavour != "halves" and field.bits <= 32):
        return c.rng.integers(0, 2**field.bits, shape, np.uint64)
    if field.bits > 8:
        values = c.rng.choice([1, 2, 0.5, 0, -1], shape)
        if flavour != "halves":
            values = data.sprinkle(
                c.rng, c.rng.normal(size=shape), [np.nan], 0.02 * (flavour == "nan")
            )
        if field.is_integer:
            values = np.nan_to_num(abs(values) if field.number[0] == "u" else values)
        return data.cast(values, field.element).view(f"u{field.bits // 8}").astype(np.uint64)
    entries = np.arange(2**field.bits, dtype=np.uint64)
    size = abs(field.numbers(entries).astype(float))
    if flavour == "halves":
        fits = (size < 256) & (size % 0.5 == 0) if is_code else np.isin(size, [0, 0.5, 1, 2])
    else:
        fits = (size == 0) | (size > 2**-10) & (size < 16) | np.isnan(size) & (flavour == "nan")
    return c.rng.choice(entries[fits], shape)


@dataclass
class Stored:
    layout: Layout
    # For each field.
    entries: dict
    # The bytes in each place, the rows first.
    tensors: dict

    @classmethod
    def random(cls, c, layout, rows, flavour):
        """At least so many rows. Bits that belong to no field are random too."""
        rows += -rows % math.lcm(*(field.height or 1 for field in layout.fields))
        entries, tensors = {}, {}
        for field in layout.fields:
            height = rows // field.height if field.height else 1
            if field.place not in tensors:
                shape = height, layout.bytes_per_row(field)
                tensors[field.place] = c.rng.integers(0, 256, shape, np.uint8)
            shape = height, layout.count(field)
            entries[field] = random_entries(c, field, shape, flavour, field is layout.codes)
            tensors[field.place] = layout.write(tensors[field.place], field, entries[field])
        # Fields that name one tensor are the same, and the last was written last.
        entries |= {f: entries[layout.separate[f.place]] for f in entries if f.place != "row"}
        return cls(layout, entries, {place: tensors[place] for place in ["row", *layout.separate]})

    def inputs(self, p, rows):
        """The operand for each place. `rows` says whether their number is dynamic."""
        values = {}
        for place, stored in self.tensors.items():
            field = None if place == "row" else self.layout.separate[place]
            element = field.element if field else "i8"
            array = stored.view(DTYPES[element])
            shape = like(rows, len(array)), array.shape[1]
            if field and not field.height:
                shape = array.shape if field.group else ()
            values[place] = p.input(array, element, shape)
        return values


def as_operands(layout, values):
    """How `rowq.scaled_embedding_bag` takes the `values` of `Stored.inputs`."""
    scales = listed(values[place] for place in PLACES[:2] if place in values)
    params = "".join(f" {place}({values[place]})" for place in PLACES[2:] if place in values)
    return f"{values['row']} format {layout}{clause(' scale({})', scales or None)}{params}"


def dequantize_values(p, layout, values, element):
    text = f"rowq.dequantize_rowwise {layout} {listed(values.values())}"
    return p.op(text, ((*values["row"].shape[:-1], layout.columns), element))


def dequantize_fields(p, c):
    layout = pick_layout(c)
    flavour = c.pick("flavour", ["halves", "normal", "bits", "bits"], per_round=True)
    rows = (c.size("size0", data.COUNTS),) if layout.separate else pick_rows(c)
    stored = Stored.random(c, layout, math.prod(rows), flavour)
    if layout.separate:
        values = stored.inputs(p, *rows)
    else:
        values = {"row": p.input(stored.tensors["row"], "i8", layout.packed(rows)[0])}
    result = dequantize_values(p, layout, values, c.pick("output", ["f32", *FLOATS]))
    p.returns(result, expected=layout.decode(stored.entries).reshape(result.shape))


def quantize_blocks(p, c):
    layout, rows = pick_preset(c, names=WRITABLE), pick_rows(c)
    shape, element = (*rows, layout.columns), c.pick("input", FLOATS)
    check = layout.spelling == "mxfp4" or c.flag("check", 4)
    flavour = c.pick("flavour", [*(FLAVOURS[:5] if check else FLAVOURS), "powers"], per_round=True)
    if flavour == "powers":
        # The largest in a block is just under a power of two, where logarithms round up to it.
        nearly = c.rng.choice([-1, 1], shape) * (1 - c.rng.integers(1, 600, shape) * 2.0**-24)
        values = data.cast(nearly * 2.0 ** c.rng.integers(-40, 15, (*rows, 1)), element)
    else:
        values = data.floats(c.rng, shape, element, flavour).copy()
    plant_row(c, values, [np.nan, np.inf, -np.inf])
    text = f"rowq.quantize_rowwise {layout} {p.input(values, element, shape)}"
    packed = p.op(f"{text} {valid_rows(p, c, rows)} {clause('check', check)}", layout.packed(rows))
    if c.flag("round_trip", 4):
        return p.returns(dequantize_values(p, layout, {"row": packed}, element))
    return p.returns(packed)
