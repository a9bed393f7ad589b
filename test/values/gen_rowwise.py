"""Generates programs on rows with their own scale."""

import numpy as np

from . import data
from .data import COUNTS, FLAVOURS, FLOATS, FP8_CODES, LAYOUTS, ROWWISE, Format
from .program import clause, listed


def pick_rows(c):
    return tuple(c.size(f"size{dim}", COUNTS) for dim in range(c.pick("rank", [2, 2, 2, 1, 3]) - 1))


def random_rows(c, format, rows):
    flavour = c.pick("flavour", FLAVOURS, per_round=True)
    params = [data.floats(c.rng, rows, format.param, flavour) for _ in range(format.num_params)]
    codes = data.codes(c.rng, (*rows, format.columns), format.code)
    return codes & 15 if format.code == "e2m1" else codes, params


def split_inputs(p, format, rows, codes, params):
    parts = zip([codes, *params], format.split(rows), strict=True)
    return [p.input(values, element, shape) for values, (shape, element) in parts]


def packed_input(p, format, rows, codes, params):
    return p.input(format.pack(codes, params, padding=0xFF), "i8", format.packed(rows)[0])


def unpack(p, format, packed):
    parts = p.op(f"rowq.unpack_rows {format} {packed}", *format.split(packed.shape[:-1]))
    return parts if format.param else [parts]


def plant_row(c, values, bad):
    """Under `check`, any bad row may be the one reported, so there is at most one."""
    if values.size and c.fault("row"):
        values.flat[c.rng.integers(values.size)] = c.rng.choice(bad)


def valid_rows(p, c, rows):
    if not rows or not c.flag("valid_rows", 3):
        return ""
    counts = c.rng.integers(-1, rows[-1] + 2, rows[:-1])
    return f"valid_rows({p.input(counts, c.pick('counts', data.INDICES), rows[:-1])})"


def min_max(p, c, values, rows, check):
    """Ranges that are wider and narrower than their rows, and without `check` unusable too."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    ends = np.stack([values.min(-1), values.max(-1)], -1)
    ends = np.sort(ends * c.rng.choice([1, 1, 0.5, 3, 0, -1], ends.shape))
    if not check:
        ends = data.sprinkle(c.rng, ends, [np.nan, np.inf, -np.inf, 1e30, -1e30, 0.0, -0.0], 0.1)
    return f"min_max({p.input(ends, 'f32', (*rows, 2))})"


def quantize_rowwise(p, c):
    format, rows = Format.pick(c, ROWWISE), pick_rows(c)
    shape, element, check = (*rows, format.columns), c.pick("input", FLOATS), c.flag("check", 4)
    flavour = c.pick("flavour", FLAVOURS[:5] if check else FLAVOURS, per_round=True)
    values = data.floats(c.rng, shape, element, flavour).copy()
    plant_row(c, values, [np.nan, np.inf, -np.inf])

    text = f"rowq.quantize_rowwise {format} {p.input(values, element, shape)}"
    if format.code in FP8_CODES and c.flag("scale_ub"):
        bounds = [1.0, 1e-3, 1200.0, np.inf] + ([] if check else [0.0, -1.0, 1e-38, np.nan])
        text += f" scale_ub({p.input(c.pick('bound', bounds, per_round=True), 'f32')})"
    if c.flag("min_max", 4):
        text += f" {min_max(p, c, values, rows, check)}"
    text += f" {valid_rows(p, c, rows)}"
    text += clause(" check", check)

    form = c.pick("form", ["packed", "split", "then_pack", "round_trip"])
    if form == "packed":
        return p.returns(p.op(text, format.packed(rows)))
    parts = p.op(text, *format.split(rows))
    if form == "then_pack":
        parts = [p.op(f"rowq.pack_rows {format} {listed(parts)}", format.packed(rows))]
    if form == "round_trip":
        parts = [p.op(f"rowq.dequantize_rowwise {format} {listed(parts)}", (shape, element))]
    return p.returns(*parts)


def dequantize_rowwise(p, c):
    format, rows = Format.pick(c, ROWWISE), pick_rows(c)
    codes, params = random_rows(c, format, rows)
    form = c.pick("form", ["packed", "split", "after_unpack"])
    if form == "split":
        operands = split_inputs(p, format, rows, codes, params)
    else:
        operands = [packed_input(p, format, rows, codes, params)]
    if form == "after_unpack":
        operands = unpack(p, format, *operands)
    text = f"rowq.dequantize_rowwise {format} {listed(operands)}"
    p.returns(p.op(text, ((*rows, format.columns), c.pick("output", FLOATS))))


def pack_rows(p, c):
    format, rows = Format.pick(c, LAYOUTS), pick_rows(c)
    codes, params = random_rows(c, format, rows)
    expected = format.pack(codes, params)
    if data.bits(format.code) < 8 and c.flag("too_large", 3, per_round=True):
        codes = data.codes(c.rng, codes.shape, "u8" if format.code[0] == "u" else "i8")
        # An e2m1 code is the low half of its byte, whatever the other holds.
        kept = codes if format.code == "e2m1" else np.clip(codes, *data.code_range(format.code))
        expected = format.pack(kept, params)
    operands = split_inputs(p, format, rows, codes, params)
    packed = p.op(f"rowq.pack_rows {format} {listed(operands)}", format.packed(rows))
    if c.flag("round_trip", 6):
        return p.returns(*unpack(p, format, packed))
    return p.returns(packed, expected=expected)


def unpack_rows(p, c):
    format, rows = Format.pick(c, LAYOUTS), pick_rows(c)
    codes, params = random_rows(c, format, rows)
    parts = unpack(p, format, packed_input(p, format, rows, codes, params))
    if c.flag("round_trip", 6):
        packed = p.op(f"rowq.pack_rows {format} {listed(parts)}", format.packed(rows))
        return p.returns(packed, expected=format.pack(codes, params))
    for part, expected in zip(parts, [codes, *params], strict=True):
        p.returns(part, expected=expected)
    return None


def repack_rows(p, c):
    source, rows = Format.pick(c, LAYOUTS), pick_rows(c)
    names = [
        name
        for name, (code, param, *_) in LAYOUTS.items()
        if code == source.code and bool(param) == bool(source.param)
    ]
    target = Format.pick(c, names, "to_", source.columns)
    codes, params = random_rows(c, source, rows)
    check = c.flag("check", 4)
    if check and params:
        params = [np.array(data.floats(c.rng, rows, source.param, "normal")) for _ in params]
        plant_row(c, params[c.rng.integers(len(params))], [np.nan, np.inf, 65520])
    packed = packed_input(p, source, rows, codes, params)
    text = f"rowq.repack_rows {source} {packed} to {target} {clause('check', check)}"
    p.returns(p.op(text, target.packed(rows)))
