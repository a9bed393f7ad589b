"""Code types, row formats and random tensors, in NumPy."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from .program import DTYPES, clause

FLOATS = ["f32", "f16", "bf16"]
SCALES = ["f32", "f64", "f16", "bf16"]
INDICES = ["i32", "i64"]
FP8_CODES = ["e4m3", "e5m2"]
FLOAT_CODES = [*FP8_CODES, "e2m1"]
NARROW_CODES = ["i8", "u8", "i4", "u4", "i2", "u2", "i16", "u16"]
INTEGER_CODES = [*NARROW_CODES, "i32", "u32"]
CODES = INTEGER_CODES + FP8_CODES
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
FORMULAS = ["reciprocal", "zero_point_first", "divide"]
FLAVOURS = ["halves", "normal", "normal", "offset", "tiny", "huge", "special", "bits"]
WIDTHS = [*range(1, 41), 47, 48, 63, 64, 64, 65, 96, 100, 127, 128, 128, 129, 200, 256, 257, 520]
COUNTS = [1, 0, 2, 3, 3, 4, 5, 7, 9, 17, 33]


def storage(code):
    """The element type of a tensor with one code per element."""
    if code in INTEGER_CODES:
        return f"i{max(8, bits(code))}"
    return {"e2m1": "i8", "e4m3": "f8E4M3FN", "e5m2": "f8E5M2"}.get(code, code)


def bits(code):
    return {"e2m1": 4, "e4m3": 8, "e5m2": 8}.get(code) or int(code.lstrip("iubf"))


def code_range(code):
    if code not in INTEGER_CODES:
        largest = float(ml_dtypes.finfo(DTYPES[storage(code)]).max)
        return -largest, largest
    lowest = 0 if code[0] == "u" else -(2 ** (bits(code) - 1))
    return lowest, lowest + 2 ** bits(code) - 1


def cast(values, element):
    return np.asarray(values).astype(DTYPES[element])


def strided(array):
    """The same elements, column-major and with gaps."""
    return np.repeat(array.T, 2, -1)[..., ::2].T if array.ndim else array


def sprinkle(rng, values, specials, share=0.15):
    chosen = rng.random(np.shape(values)) < share
    return np.where(chosen, rng.choice(specials, np.shape(values)), values)


def random_bits(rng, shape, element):
    dtype = np.dtype(DTYPES[element])
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def floats(rng, shape, element, flavour):
    if flavour == "bits":
        return random_bits(rng, shape, element)
    if flavour == "halves":
        return cast(rng.integers(-40, 41, shape) / 2, element)
    info = ml_dtypes.finfo(DTYPES[element])
    largest, tiny = float(info.max), float(info.smallest_normal)
    values = np.asarray(rng.standard_normal(shape))
    if flavour == "offset":
        values = values * rng.choice([0, 1e-3, 1]) + rng.choice([-1000.3, -3, 0, 7.1, 1000.3])
    elif flavour == "tiny":
        values = values * tiny * rng.choice([0.01, 1, 300])
    elif flavour == "huge":
        values = np.clip(values / 4, -1, 1) * largest
    elif flavour == "special":
        values = sprinkle(rng, values * rng.choice([0, 1]), [0.0, -0.0, tiny / 4, 65520, -1e10])
        values = sprinkle(rng, values, [np.nan, np.inf, -np.inf, largest, -largest], 0.02)
    return cast(values, element)


def scales(rng, shape, element, flavour):
    if flavour == "halves":
        return cast(rng.choice([0.25, 0.5, 1, 2], shape), element)
    if flavour in ("bits", "special"):
        return floats(rng, shape, element, flavour)
    return cast(2 ** rng.uniform(-8, 2, shape), element)


def integers(rng, shape, code):
    """Values of an integer code type, its ends among them."""
    lowest, highest = code_range(code)
    return sprinkle(rng, rng.integers(lowest, highest + 1, shape), [lowest, highest])


def codes(rng, shape, code):
    """Any values of a code type. Integers come as int64, and e2m1 as any byte."""
    if code in INTEGER_CODES:
        return integers(rng, shape, code)
    return random_bits(rng, shape, storage(code))


# Code, parameter type, whether parameters come first, whether column 0 is in the high bits.
PRESETS = {
    "int8": ("u8", "f32", False, False),
    "int4": ("u4", "f16", False, False),
    "int2": ("u2", "f16", False, False),
    "tbe_int8": ("u8", "f16", True, False),
    "tbe_int4": ("u4", "f16", True, False),
    "tbe_int2": ("u2", "f16", True, False),
    "fp8": ("e4m3", "f32", False, False),
    "et_int4": ("i4", None, False, True),
    "et_int2": ("i2", None, False, False),
    "float32": ("f32", None, False, False),
    "float16": ("f16", None, False, False),
    "bfloat16": ("bf16", None, False, False),
}
LAYOUTS = PRESETS | {
    "u8_f16_last": ("u8", "f16", False, False),
    "u8_f32_first": ("u8", "f32", True, False),
    "u4_high": ("u4", "f16", False, True),
    "u2_high": ("u2", "f16", True, True),
    "e4m3_first": ("e4m3", "f32", True, False),
    "e5m2_last": ("e5m2", "f32", False, False),
    "bare_i8": ("i8", None, False, False),
    "bare_u4": ("u4", None, False, False),
    "bare_i2_high": ("i2", None, False, True),
    "bare_e4m3": ("e4m3", None, False, False),
    "bare_e2m1": ("e2m1", None, False, False),
    "bare_e2m1_high": ("e2m1", None, False, True),
}
ROWWISE = [name for name, layout in LAYOUTS.items() if layout[1]]
FLOAT_ROWS = ["float32", "float16", "bfloat16"]
BARE = [name for name in LAYOUTS if name not in ROWWISE + FLOAT_ROWS]


@dataclass
class Format:
    name: str
    columns: int
    align: int = 1

    def __post_init__(self):
        self.code, self.param, self.params_first, self.high_first = LAYOUTS[self.name]
        self.num_params = 0 if not self.param else 1 if self.code in FP8_CODES else 2
        used = (self.columns * bits(self.code) + 7) // 8
        used += self.num_params * bits(self.param) // 8 if self.param else 0
        self.row_bytes = used + -used % self.align

    @classmethod
    def pick(cls, c, names, prefix="", columns=None):
        return cls(
            c.pick(f"{prefix}format", names),
            columns or c.pick(f"{prefix}columns", WIDTHS),
            c.pick(f"{prefix}align", [1, 1, 1, 1, 4, 16, 128]),
        )

    def __str__(self):
        fields = f"{self.name}, columns = {self.columns}"
        if self.name not in PRESETS:
            fields = f"code = {self.code}, columns = {self.columns}"
            fields += clause(", params = {}", self.param)
            fields += clause(", params_first", self.params_first)
            fields += clause(", high_first", self.high_first)
        return f"<{fields}{clause(', align = {}', self.align > 1 and self.align)}>"

    def packed(self, rows):
        return (*rows, self.row_bytes), "i8"

    def split(self, rows):
        codes = (*rows, self.columns), storage(self.code)
        return [codes] + [(rows, self.param)] * self.num_params

    def pack(self, codes, params, padding=0):
        """The bytes of rows. `padding` fills those that no reader should look at."""

        def to_bytes(values, element):
            return np.ascontiguousarray(cast(values, element)).view(np.uint8)

        rows, width = codes.shape[:-1], bits(self.code)
        if width < 8:
            shifts = np.arange(0, 8, width)[:: -1 if self.high_first else 1]
            count = -(-self.columns // len(shifts))
            slots = np.full((*rows, count * len(shifts)), padding % 2**width)
            is_fp4 = self.code == "e2m1"
            slots[..., : self.columns] = codes & 15 if is_fp4 else codes - code_range(self.code)[0]
            body = to_bytes((slots.reshape(*rows, count, len(shifts)) << shifts).sum(-1), "i8")
        else:
            body = to_bytes(codes, storage(self.code))
        stored = [to_bytes(np.asarray(param)[..., None], self.param) for param in params]
        used = np.concatenate([*stored, body] if self.params_first else [body, *stored], -1)
        fill = np.full((*rows, self.row_bytes - used.shape[-1]), padding, np.uint8)
        return np.concatenate([used, fill], -1)
