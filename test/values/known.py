"""Programs whose results are written out or come from ml_dtypes. They judge the interpreter too."""

import ml_dtypes
import numpy as np

from . import data
from .data import Format, storage
from .program import DTYPES, Dynamic, clause, listed

W = np.array([[0, 10, 20, 255], [1, 256, 3, 4], [-5, 0, 250, 7], [2, 2, 257, 100]], np.float32)
INT8 = Format("int8", 4)
ZEROS = [0, 0, 0, 0]

# Mode, indices, offsets, further clauses and the result.
LOOKUPS = {
    "mean": ("mean", [0, 1, 2, 3], [0, 2], {}, [[0.5, 133, 11.5, 129.5], [-1.5, 1, 253.5, 53.5]]),
    "max": ("max", [0, 1, 2, 3], [0, 2], {}, [[1, 256, 20, 255], [2, 2, 257, 100]]),
    "padding": ("mean", [0, 1, 2], [0], {"padding": 1}, [[-2.5, 5, 135, 131]]),
    "empty_bags": ("mean", [2, 3], [0, 0, 2], {}, [ZEROS, [-1.5, 1, 253.5, 53.5], ZEROS]),
    "no_indices": ("sum", [], [0, 0], {}, [ZEROS, ZEROS]),
    "weights": (
        "sum",
        [0, 2, 1],
        [0, 2],
        {"weights": [0.5, -2, 0]},
        [[10, 5, -490, 113.5], ZEROS],
    ),
    "row_map": (
        "sum",
        [1, 0, 4, 3],
        [0, 3],
        {"row_map": [2, -1, 0, -1, 1]},
        [[-4, 256, 253, 11], ZEROS],
    ),
    "pruned_counts": ("mean", [0, 1], [0], {"row_map": [3, -1]}, [[1, 1, 128.5, 50]]),
    "mixed_types": ("sum", [1, 3], [0], {}, [[3, 258, 260, 104]]),
    "outside_bags": ("sum", [99, 1, -7], [1, 2], {"last": True}, [W[1]]),
    "skipped": ("mean", [3, 4], [0], {"bounds": "skip"}, [[1, 1, 128.5, 50]]),
    "bad_offset": ("sum", [0, 1, 2], [0, 2, 1], {}, "offset 1 at position 2"),
    "bad_index": ("sum", [0, 4, 2], [0], {}, "index 4 at position 1"),
    "bad_mapped_row": ("sum", [1], [0], {"row_map": [0, 9]}, "index 1 to row 9"),
}


def lookup(p, c):
    mode, indices, offsets, more, expected = LOOKUPS[c.pick("line", LOOKUPS)]
    rows = p.op(f"rowq.quantize_rowwise {INT8} {p.input(W, 'f32')}", INT8.packed((Dynamic(4),)))
    table = p.op(f"rowq.dequantize_rowwise {INT8} {rows}", ((Dynamic(4), 4), "f32"))
    text = f"rowq.embedding_bag <{mode}> {table}"
    text += f" indices({p.input(indices, 'i32')}) offsets({p.input(offsets, 'i64')})"
    for name, element in (("weights", "f32"), ("row_map", "i32")):
        text += f" {name}({p.input(more[name], element)})" if name in more else ""
    text += clause(" include_last_offset", more.get("last"))
    text += clause(" padding_idx {}", more.get("padding"))
    text += clause(" bounds <{}>", more.get("bounds"))
    p.returns(p.op(text, ((Dynamic(), 4), "f32")), expected=expected, tolerance=lambda _: 0)
    if isinstance(expected, str):
        p.error = IndexError, expected


def sum_one_bag(p, table, indices):
    operands = f"{table} indices({p.input(indices, 'i32')}) offsets({p.input([0], 'i32')})"
    return p.op(f"rowq.embedding_bag <sum> {operands}", ((Dynamic(), table.shape[1]), "f32"))


def strided_table(p, c):
    p.returns(sum_one_bag(p, p.input(W[:, ::2], "f32"), [0, 3]), expected=[[2, 277]])


def one_column(p, c):
    p.returns(sum_one_bag(p, p.input([[1.5], [-4]], "f32"), [0, 1, 1]), expected=[[-6.5]])


def packed_bytes(p, c):
    for format, row, expected in [
        (INT8, W[1], [0, 255, 2, 3, 0, 0, 128, 63, 0, 0, 128, 63]),
        (Format("int4", 4), [0, 7, 15, 2], [112, 47, 0, 60, 0, 0]),
        (Format("tbe_int2", 3, align=8), [3, 0, 2], [0, 60, 0, 0, 35, 0, 0, 0]),
        (Format("int4", 2), [np.nan, 1], [0, 0, 126, 0, 0]),
        (Format("fp8", 2), [448, -1], [126, 184, 0, 0, 128, 63]),
    ]:
        x = p.input([row], "f32")
        rows = p.op(f"rowq.quantize_rowwise {format} {x}", format.packed(x.shape[:1]))
        p.returns(rows, expected=[expected])


def dequantized(p, codes, scale, zero_point=None):
    table = p.input(codes, "i8")
    params = f"{p.input(scale, 'f32')}{clause(', {}', zero_point and p.input(zero_point, 'i32'))}"
    return p.op(f"rowq.dequantize <i8> {table}, {params}", (table.shape, "f32"))


def quantized(p, code, x, scale, zero_point=None, formula="reciprocal"):
    params = f"{p.input(scale, 'f32')}{clause(', {}', zero_point and p.input(zero_point, 'i32'))}"
    text = f"rowq.quantize <{code}> {x}, {params} formula <{formula}>"
    return p.op(text, (x.shape, storage(code)))


def bag_output_saturates(p, c):
    pooled = sum_one_bag(p, dequantized(p, [[100, 1], [90, 3]], 0.5), [0, 0, 1])
    p.returns(quantized(p, "i8", pooled, 1), expected=[[127, 2]])


def bag_keeps_zero_point(p, c):
    table = dequantized(p, [[10, 20], [30, -40]], 0.5, zero_point=4)
    p.returns(sum_one_bag(p, table, [0, 1]), expected=[[16, -14]])


def groups(p, c):
    codes, scales = p.input([[-8, 7, 2, -1]], "i8"), p.input([[0.5, 4]], "f32")
    x = p.op(f"rowq.dequantize <i4> {codes}, {scales} block [1, 2]", (codes.shape, "f32"))
    p.returns(x, expected=[[-4, 3.5, 8, -4]])


def short_group(p, c):
    codes, scales = p.input([[1, 2, 3, 4, 5]], "i8"), p.input([[1, 10, 100]], "f32")
    operands = f"code <i8> scale({scales}) block [1, 2]"
    p.returns(gather_all(p, codes, operands, "", "f32"), expected=[[1, 2, 30, 40, 500]])


# The format, its columns, its bytes in hexadecimal, its separate tensors, and the values of some
# columns. As f16, 0038 is 0.5, 003c is 1, 0040 is 2 and 00c0 is -2.
STORED = {
    "q4_0": ("q4_0", 32, "00c0 f0 18" + "88" * 14, [], {0: 16, 1: -0.0, 16: -14, 17: 14}),
    "q5_1": (
        "q5_1",
        32,
        "0038 0040 01000080 21" + "00" * 14 + "f3",
        [],
        {0: 10.5, 15: 3.5, 16: 3, 31: 17.5},
    ),
    # Sub-block 0 has s = 2 and t = 3. Sub-block 4 has s = 16 + 5 and t = 32 + 1.
    "q4_k": (
        "q4_k",
        256,
        "003c 0038 42000000 83000000 15000000 97" + "00" * 63 + "42" + "00" * 63,
        [],
        {0: 12.5, 1: -1.5, 32: 0, 128: 25.5, 129: -16.5},
    ),
    # Columns 0, 32, 64 and 96 share the first byte of high bits.
    "q6_k": (
        "q6_k",
        256,
        "a1" + "00" * 127 + "e4" + "00" * 63 + "02 00 01 00 ff 00 80" + "00" * 9 + "0038",
        [],
        {0: -31, 32: -8, 64: -5, 96: -1024},
    ),
    "mxfp4": ("mxfp4", 32, "ff 81 f0" + "00" * 14, [], {0: 2.0**127, 16: 0, 17: -np.inf}),
    "nvfp4": (
        "nvfp4, tensor_scale",
        64,
        "40 7f ff b8" + "97 00000000000000" * 4,
        [(3, "f32")],
        {0: 36, 8: -3, 16: 0, 32: 8640, 48: 18},
    ),
    "mxfp4_apart": (
        "mxfp4, scale",
        34,
        "87 f1" + "00" * 14 + "22",
        [([[128, 255]], "i8")],
        {0: 12, 1: -0.0, 2: 1, 3: -12, 32: np.nan},
    ),
    "ort_int4": (
        "ort_int4, group = 2, scale = f16, zero_point",
        5,
        "f0 35 e9",
        [([[1, 0.5, -2]], "f16"), ([[0x41, 0xF7]], "i8")],
        {0: -1, 1: 14, 2: 0.5, 3: -0.5, 4: -4},
    ),
    # The codes are 1, 2, 7, 0, 3, 5, 6 and 4. In bf16, 7 * 37 rounds to 260, and 261 to 260 again.
    "mlx_int3": (
        "mlx_int3, group = 8, scale = bf16, bias",
        8,
        "d1 b1 9a",
        [([[37]], "bf16"), ([[1]], "bf16")],
        dict(enumerate([38, 75, 260, 1, 112, 186, 223, 149])),
    ),
}


def stored_row(p, c):
    spelling, columns, row, separate, values = STORED[c.pick("line", STORED)]
    operands = [p.input([list(bytes.fromhex(row))], "i8", (1, len(bytes.fromhex(row))))]
    operands += [p.input(numbers, element, np.shape(numbers)) for numbers, element in separate]
    text = f"rowq.dequantize_rowwise <{spelling}, columns = {columns}> {listed(operands)}"
    x = p.op(text, ((1, columns), "f32"))
    for column, value in values.items():
        text = f"tensor.extract_slice {x}[0, {column}] [1, 1] [1, 1]"
        p.returns(p.op(text, ((1, 1), "f32"), types="{operands} to {results}"), expected=[[value]])


# The format, the first values of a block whose others are 0, and its bytes.
WRITTEN = {
    "ties_away": ("q8_0", [127, 0.5, -2.5, 1.4], "003c 7f 01 fd 01" + "00" * 28),
    "first_peak": ("q4_0", [-8, 8, 0.5, -0.6], "003c 80 8f 89 87" + "88" * 12),
    "zeros": ("q4_0", [], "0080" + "88" * 16),
    "not_finite": ("q4_0", [1, np.inf], "007e" + "00" * 16),
    "range": ("q4_1", [-2, 28, 1], "0040 00c0 10 1f 12" + "11" * 13),
    "too_large": ("q4_1", [-1e5], "007e 0000" + "00" * 16),
    "fifth_bit": ("q5_0", [32, -2, 2], "00c0 faffffff 00 01 0f" + "00" * 13),
    "fifth_bit_range": ("q5_1", [31, 16, 15], "003c 0000 03000000 0f 00 0f" + "00" * 13),
    "lowest_code": ("mxfp4", [7, 5, -0.25, -1.75], "7f 07 06 00 0b" + "00" * 12),
    "rounded_log": ("mxfp4", [255.99998], "85 06" + "00" * 15),
}


def written_block(p, c):
    name, values, row = WRITTEN[c.pick("line", WRITTEN)]
    x, expected = p.input(np.pad(values, (0, 32 - len(values))), "f32", (32,)), bytes.fromhex(row)
    text = f"rowq.quantize_rowwise <{name}, columns = 32> {x} {clause('check', name == 'mxfp4')}"
    p.returns(p.op(text, ((len(expected),), "i8")), expected=list(expected))


def given_range(p, c):
    format, x = Format("int4", 4), p.input([[-9, 0, 7, 99]] * 2, "f32")
    text = f"rowq.quantize_rowwise {format} {x} min_max({p.input([[-2, 28], [1, 0]], 'f32')})"
    expected = [list(bytes.fromhex(row)) for row in ("10 f4 0040 00c0", "00 00 007e 0000")]
    p.returns(p.op(text, format.packed(x.shape[:1])), expected=expected)


def formulas(p, c):
    ties, close = p.input([0.5, 1.5, 2.5, -0.5], "f32"), p.input([45.5], "f32")
    p.returns(quantized(p, "i8", ties, 1, 1), expected=[1, 3, 3, 1])
    p.returns(quantized(p, "i8", ties, 1, 1, "zero_point_first"), expected=[2, 2, 4, 0])
    p.returns(quantized(p, "i8", close, 7), expected=[7])
    p.returns(quantized(p, "i8", close, 7, formula="divide"), expected=[6])


def saturation(p, c):
    x = p.input([450, 470, -900, np.inf], "f32")
    p.returns(quantized(p, "e4m3", x, 1), expected=[448, 448, -448, 448])
    x = p.input([np.nan, np.inf, -np.inf, 3e9], "f32")
    p.returns(quantized(p, "u4", x, 1, 5), expected=[5, 15, 0, 15])
    p.returns(quantized(p, "i32", x, 1, 5), expected=[5, 2**31 - 1, -(2**31), 2**31 - 1])


def rounding_is_kept(p, c):
    x, one = p.input([2.7], "f32"), p.input(1, "f32")
    codes = p.op(f"rowq.quantize <i8> {x}, {one}", (x.shape, "i8"))
    p.returns(p.op(f"rowq.dequantize <i8> {codes}, {one}", (x.shape, "f32")), expected=[3])


def token_parameters(p, c):
    x, blocks = p.input([[-1, 0, 4.1], [0, 0, 0]], "f32"), (Dynamic(2), 1)
    text = f"rowq.choose_qparams <i8> <asymmetric> {x} block [1, ?]"
    scale, zero_point = p.op(text, (blocks, "f32"), (blocks, "i32"))
    p.returns(scale, expected=[[0.02], [1.1920929e-7]])
    p.returns(zero_point, expected=[[-78], [127]])


def broadcast_mul(p, c):
    def params(scale, zero_point):
        return f"({p.input(scale, 'f32')}, {p.input(zero_point, 'i32')})"

    a, b = p.input([[4], [-6]], "i8"), p.input([[2, 6, 10]], "i8", (1, 3))
    text = f"rowq.mul <i8> {a}{params(0.5, 0)}, {b}{params(0.25, 2)} to {params(0.25, 1)}"
    p.returns(p.op(text, ((Dynamic(), 3), "i8")), expected=[[1, 9, 17], [1, -11, -23]])


def all_values(element):
    width = np.dtype(DTYPES[element]).itemsize
    return np.arange(256**width, dtype=f"u{width}").view(DTYPES[element])


def boundaries(element):
    """Each finite value and each midpoint, with their neighbours in f32."""
    values = all_values(element).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    beyond = values[-1] + (values[-1] - values[-2]) / 2
    x = np.concatenate([values, (values[1:] + values[:-1]) / 2, [beyond, -beyond, -0.0]])
    x = x.astype(np.float32)
    return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])


def gather_all(p, table, before, after, element):
    indices = p.input(np.arange(table.shape[0]), "i32")
    text = f"rowq.scaled_embedding_bag <none> {table} {before} indices({indices}) {after}"
    return p.op(text, (table.shape, element))


def in_rows(values, columns=37):
    return np.resize(values, (-(-len(values) // columns), columns))


def fp8_codes(p, c):
    code = c.pick("code", data.FP8_CODES)
    codes = p.input(in_rows(all_values(storage(code))), storage(code))
    format = Format("fp8" if code == "e4m3" else "e5m2_last", codes.shape[1])
    ones = p.input(np.ones(codes.shape[0]), "f32")
    p.returns(
        p.op(f"rowq.dequantize <{code}> {codes}, {p.input(1, 'f32')}", (codes.shape, "f32")),
        p.op(f"rowq.dequantize_rowwise {format} {codes}, {ones}", (codes.shape, "f32")),
        gather_all(p, codes, f"code <{code}>", "", "f32"),
        expected=codes.data,
    )


def fp8_boundaries(p, c):
    code = c.pick("code", data.FP8_CODES)
    lowest, highest = data.code_range(code)
    x = p.input(in_rows(np.append(boundaries(storage(code)), [np.inf, -np.inf, 1e-45])), "f32")
    output = f"quantize <{code}> ({p.input(1, 'f32')})"
    p.returns(
        quantized(p, code, x, 1),
        gather_all(p, x, "code <f32>", output, storage(code)),
        expected=np.clip(x.data, lowest, highest),
    )

    # The largest value in each row makes its scale 1.
    rows = np.insert(np.clip(x.data, lowest, highest), 0, highest, axis=1)
    format, x = Format("fp8" if code == "e4m3" else "e5m2_last", 38), p.input(rows, "f32")
    codes, _ = p.op(f"rowq.quantize_rowwise {format} {x}", *format.split(x.shape[:1]))
    p.returns(codes, expected=rows)


def fp4_boundaries(p, c):
    sizes = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8])
    x = np.float32([*sizes, *(sizes[1:] + sizes[:-1]) / 2, 1e-30, 3e38, np.inf])
    x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, 0)])
    x = p.input(in_rows(np.concatenate([x, -x, np.float32([np.nan, -np.nan])])), "f32")
    nearest = np.clip(np.nan_to_num(x.data), -6, 6).astype(ml_dtypes.float4_e2m1fn)
    p.returns(
        quantized(p, "e2m1", x, 1),
        gather_all(p, x, "code <f32>", f"quantize <e2m1> ({p.input(1, 'f32')})", "i8"),
        expected=nearest.view(np.uint8),
    )


def narrow_floats(p, c):
    element = c.pick("element", ["f16", "bf16"])
    narrow = p.input(in_rows(all_values(element)), element)
    p.returns(gather_all(p, narrow, f"code <{element}>", "", "f32"), expected=narrow.data)
    wide = p.input(in_rows(np.append(boundaries(element), [np.nan, np.inf])), "f32")
    p.returns(gather_all(p, wide, "code <f32>", "", element), expected=wide.data)
