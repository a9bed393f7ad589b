"""Row formats that are spelled as fields, in NumPy: where their entries lie and what they mean."""

import functools
import pathlib
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from . import data
from .program import DTYPES, clause

PLACES = ["scale", "tensor_scale", "zero_point", "bias"]
WIDE_FLOATS = ["f16", "bf16", "f32", "f64"]
_LINES = pathlib.Path(__file__).with_name("presets.txt").read_text().splitlines()
# For each preset with its options, the spelling and the fields.
PRESETS = {
    spelling.replace(" ", ""): (spelling, fields)
    for spelling, _, fields in (line.partition(": ") for line in _LINES if line[:1].isalpha())
}


def _small_floats():
    byte = np.arange(256, dtype=np.uint8)
    e4m3 = byte.view(ml_dtypes.float8_e4m3fn).astype(float)
    return {
        "e2m1": data.E2M1,
        "e4m3": e4m3,
        "e5m2": byte.view(ml_dtypes.float8_e5m2).astype(float),
        "e8m0": np.append(2.0 ** np.arange(-127, 128), np.nan),
        "half_e8m0": 2.0 ** np.arange(-128, 128),
        "half_ue4m3": np.concatenate([e4m3[:127], [0], e4m3[:127], [480]]) / 2,
    }


def _hfp8(bits, bias):
    exponent, fraction = np.divmod(np.arange(128) / 2 ** (7 - bits), 1)
    sizes = np.where(exponent > 0, 1 + fraction, 2 * fraction) * 2.0 ** (exponent - bias)
    return np.concatenate([sizes, -sizes])


SMALL_FLOATS = _small_floats()
HFP8 = {f"hfp8[{bits},{bias}]": _hfp8(bits, bias) for bits, bias in [(4, 7), (5, 7), (2, 1)]}
_VALUES = SMALL_FLOATS | HFP8


def number_bits(number):
    if number in _VALUES:
        return len(_VALUES[number]).bit_length() - 1
    return int(re.search(r"\d+", number)[0])


@dataclass
class Plane:
    bits: int
    start: int = 0
    # Sizes and strides. The size of the last does not matter.
    digits: tuple = ()

    @classmethod
    def parse(cls, bits, text):
        byte, bit = re.match(r"at (\d+)(?: bit (\d+))?", text).groups(0)
        digits = re.findall(r"(\d+|\?):(-?\d+)", text)
        digits = tuple((0 if size == "?" else int(size), int(step)) for size, step in digits)
        return cls(bits, 8 * int(byte) + int(bit), digits)

    def positions(self, count):
        """The bit at which each of so many entries starts."""
        *digits, (_, last_stride) = self.digits or [(0, self.bits)]
        at, rest = self.start, np.arange(count)
        for size, stride in digits:
            at, rest = at + rest % size * stride, rest // size
        return at + rest * last_stride

    def end(self, count):
        """The byte after them."""
        return (int(self.positions(count).max()) + self.bits + 7) // 8


class Field:
    def __init__(self, text):
        def find(pattern):
            return (re.search(pattern, text) or [None, None])[1]

        self.number = text.split()[0]
        self.bits = number_bits(self.number)
        self.is_integer = self.number[0] in "iu"
        self.excess = int(find(r" - (\d+)") or 0)
        self.levels = find(r" of \[(.*?)\]")
        self.group = int(find(r" per (\d+)") or 0)
        # The rows that share an entry, or 0 for all.
        self.height = int((find(r" rows (\S+)") or "1").replace("?", "0"))
        self.place = find(r" in (\w+)") or "row"
        high = int(find(r" high (\d+)") or 0)
        texts = re.findall(r"at \d[^h]*", text) or ["at 0"]
        self.planes = list(map(Plane.parse, [self.bits - high, high], texts))

    @property
    def element(self):
        """The type in a separate tensor."""
        if self.number in WIDE_FLOATS + data.FP8_CODES:
            return data.storage(self.number)
        return f"i{max(self.bits, 8)}"

    def numbers(self, entries):
        """What stored bits stand for, exactly."""
        if self.levels:
            return np.array(self.levels.split(","), int)[entries]
        if self.number in _VALUES:
            return _VALUES[self.number][entries]
        if not self.is_integer:
            return entries.astype(f"u{self.bits // 8}").view(DTYPES[self.number])
        if self.number[0] == "i":
            return entries.astype(np.int64) << 64 - self.bits >> 64 - self.bits
        return entries.astype(np.int64) - self.excess if self.excess else entries


def fma(x, y, z):
    """A sum that is rounded to odd in f64 rounds to f32 as the exact one does."""
    product, z = x.astype(float) * y, z.astype(float)
    total = product + z
    lost = (product - (total - (total - product))) + (z - (total - product))
    is_even = total.view(np.int64) % 2 == 0
    odd = np.where(is_even & (abs(lost) > 0), np.nextafter(total, lost * np.inf), total)
    return odd.astype(np.float32)


class Layout:
    def __init__(self, fields, columns, align=1, spelling=None):
        self.columns, self.align, self.spelling = columns, align, spelling or fields
        keys = dict(part.split(" = ") for part in re.split(r", (?=\w+ = )", fields))

        def product(key):
            return [Field(text) for text in keys.get(key, "").lstrip("-").split(" * ") if text]

        (self.codes,), self.zero, self.scale, self.bias = map(
            product, ["codes", "zero", "scale", "bias"]
        )
        self.codes.group = 1
        self.is_negated, self.rounding = keys.get("bias", "").startswith("-"), keys.get("round")
        self.block = int(keys.get("block", columns))
        self.fields = [self.codes, *self.zero, *self.scale, *self.bias]
        self.separate = {p: f for p in PLACES for f in self.fields if f.place == p}

    def __str__(self):
        align = clause(", align = {}", self.align > 1 and self.align)
        return f"<{self.spelling}, columns = {self.columns}{align}>"

    def group(self, field):
        return field.group or (self.block if field.place == "row" else self.columns)

    def count(self, field, columns=None):
        """The entries in a row, or in so many columns."""
        return -(-(columns or self.columns) // self.group(field))

    @functools.cached_property
    def block_bytes(self):
        inside = [field for field in self.fields if field.place == "row"]
        return max(plane.end(self.count(f, self.block)) for f in inside for plane in f.planes)

    @property
    def row_bytes(self):
        used = self.columns // self.block * self.block_bytes
        return used + -used % self.align

    def packed(self, rows):
        return (*rows, self.row_bytes), "i8"

    def bytes_per_row(self, field):
        return self.row_bytes if field.place == "row" else field.planes[0].end(self.count(field))

    def write(self, rows, field, entries):
        """Gives the bytes of `rows` with `entries` in place of those of `field`."""
        bits, done = np.unpackbits(rows, axis=1, bitorder="little"), 0
        span = self.block if field.place == "row" else self.columns
        starts = 8 * self.block_bytes * np.arange(self.columns // span)
        for plane in field.planes:
            at = np.add.outer(starts, plane.positions(self.count(field, span))).ravel()
            for bit in range(plane.bits):
                bits[:, at + bit] = entries >> done + bit & 1
            done += plane.bits
        return np.packbits(bits, axis=1, bitorder="little")

    def terms(self, entries):
        """The code, zero point, scale and bias of each element, from each field's `entries`."""
        rows = np.arange(len(entries[self.codes]))

        def spread(field):
            numbers = field.numbers(entries[field])[rows // (field.height or len(rows) or 1)]
            return numbers[:, np.arange(self.columns) // self.group(field)]

        def product(factors, default):
            numbers = [spread(factor).astype(np.float32) for factor in factors]
            return functools.reduce(np.multiply, numbers or [np.float32(default)])

        zero = spread(*self.zero) if self.zero else np.float32(0)
        bias = product(self.bias, 0)
        return spread(self.codes), zero, product(self.scale, 1), -bias if self.is_negated else bias

    def decode(self, entries):
        codes, zero, scale, bias = self.terms(entries)
        if self.codes.is_integer and self.codes.bits == 32 and zero.dtype.kind in "iu":
            codes = (codes.astype(np.int64) - zero.astype(np.int64)).astype(np.float32)
        else:
            codes = codes.astype(np.float32) - zero.astype(np.float32)
        if self.rounding:
            product = data.cast(codes * scale, self.rounding).astype(np.float32)
            return data.cast(product + bias, self.rounding).astype(np.float32)
        return fma(codes, scale, bias) if self.bias else codes * scale
