"""Wrapping and writing the formats with blocks or groups. test/conformance has their values."""

import warnings

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ROOT, W, assert_same_bits, integers, normal
from table_support import assert_decodes, on_every_device, put

import rowq
from rowq import ir

BYTES = integers(0, 256, 4, 32, dtype=np.uint8)
SCALE = normal(4, 2)


def wrap(format="ort_int4", data=BYTES, columns=64, **options):
    return rowq.PackedRows(data, format, columns=columns, **options)


def test_known_values():
    nibbles = wrap(data=np.uint8([[0x9A, 0x0F]]), columns=4, scale=[[0.5]])
    assert nibbles.dequantize().tolist() == [[1, 0.5, 3.5, -4]]
    lists = wrap(data=[[0x21]], columns=2, scale=[[2]], zero_point=[[3]])
    assert lists.dequantize().tolist() == [[-4, -2]]
    block = np.float16(0.5).tobytes() + np.arange(-16, 16, dtype=np.int8).tobytes()
    assert_array_equal(wrap("q8_0", 2 * block, 32).dequantize(), [np.arange(-16, 16) / 2] * 2)


@pytest.mark.parametrize("preset", ir.list_presets(), ids=lambda p: " ".join([p.name, *p.options]))
def test_every_preset_is_wrapped_and_documented(preset):
    values = {"group": "32", "scale": "f16", "zero_point": "f32"}
    options = [f"{k} = {values[k]}" if is_open else k for k, is_open in preset.options.items()]
    format = rowq.RowFormat(", ".join([preset.name, *options]), 256)
    tensors = {
        field.name: np.zeros((3, field.width)[: field.rank], field.dtype)
        for field in format.separate
    }
    if not format.has_scale and "float" not in format.dtype:
        tensors = {"scale": 1.0}
    table = wrap(preset.name, np.zeros((3, format.row_bytes), "u1"), 256, **tensors)
    assert (table.format, table.row_format, table.shape) == (preset.name, format, (3, 256))
    assert rowq.RowFormat(format.spelled_out, 256).fields == format.fields
    assert f"`{preset.name}`" in (ROOT / "docs/formats.md").read_text()


@pytest.mark.parametrize(
    ("columns", "groups", "group"),
    [(64, 2, 32), (96, 2, 64), (40, 3, 16), (4, 1, 16), (65, 1, 128)],
)
def test_the_group_follows_from_the_scale(columns, groups, group):
    data, scale = np.zeros((4, columns), "u1"), normal(4, groups)
    for given in (scale, scale.ravel()):
        assert wrap("ort_int8", data, columns, scale=given).group == group


def test_any_group_can_be_given():
    table = wrap("ort_int8", BYTES, 32, scale=normal(4, 3), group=12)
    assert_decodes(table, (BYTES - np.float32(128)) * table.scale.repeat(12, 1)[:, :32])


def test_shapes_of_data():
    expected = wrap(scale=SCALE).dequantize()
    for data in (BYTES.reshape(4, 2, 16), BYTES.view("u4"), BYTES.ravel(), BYTES.tobytes()):
        assert_same_bits(wrap(data=data, scale=SCALE).dequantize(), expected)
    assert_same_bits(wrap(data=BYTES[1], scale=SCALE[1]).dequantize(), expected[1])
    stack = wrap(data=BYTES[:, None], scale=SCALE[:, None])
    assert_same_bits(stack.dequantize(), expected[:, None])
    assert wrap("q4_0", np.zeros((5, 2, 18), "u1")).shape == (5, 64)


def test_arrays_of_ml_dtypes():
    codes = (BYTES % 16).view(ml_dtypes.float4_e2m1fn)
    scale = np.float32([[0.5], [1], [4], [2**-20]])
    table = wrap("mxfp4", codes, 32, scale=scale.astype(ml_dtypes.float8_e8m0fnu))
    assert_decodes(table, codes.astype("f4") * scale)


def test_a_format_in_fields():
    fields = "codes = i8 at 0, scale = bf16 per 16 rows 2 in scale"
    scale = SCALE[:2].astype(ml_dtypes.bfloat16)
    table = wrap(fields, BYTES, 32, scale=scale)
    assert_decodes(table[2:], BYTES[2:].view("i1") * scale[1].astype("f4").repeat(16))


@on_every_device
@pytest.mark.parametrize(
    ("dtype", "zero", "format", "has_zero"),
    [
        ("int4", 0, "ort_int4", False),
        ("uint4", 8, "ort_int4", False),
        ("uint4", 3, "ort_int4", True),
        ("int4", 0, "onnx_int4", False),
        ("int2", "array", "ort_int2", True),
        ("int8", "array", "ort_int8", True),
    ],
)
def test_pack_rows_keeps_the_values(dtype, zero, format, has_zero, device):
    zero = integers(-2, 2, 5, 3, dtype=np.int32) if zero == "array" else zero
    scale = abs(normal(5, 3)) / 9
    codes = rowq.quantize(normal(5, 41), scale, zero, dtype=dtype, group_size=16)
    packed = rowq.pack_rows(put(codes, device), format, align=4)
    assert (packed.zero_point is not None, packed.group, packed.align) == (has_zero, 16, 4)
    assert_same_bits(packed.dequantize(), codes.dequantize())


@on_every_device
@pytest.mark.parametrize("format", ["int8", "int4", "fp8"])
def test_shards_with_the_range_of_the_whole_row(format, device):
    x = normal(2, 5, 24)
    limits = np.stack([x.min(-1), x.max(-1)], -1)
    shard = rowq.quantize_rows(put(x[..., :7], device), format, min_max=put(limits, device))
    assert_same_bits(shard.dequantize(), rowq.quantize_rows(x, format).dequantize()[..., :7])


def test_a_given_range_saturates_and_is_no_underflow():
    with warnings.catch_warnings(action="error"):
        rows = rowq.quantize_rows([[0, 0.1], [-3, 99]], "int4", min_max=[[0, 15]] * 2)
    assert rows.dequantize().tolist() == [[0, 0], [0, 15]]
    with pytest.warns(rowq.UnderflowWarning):
        rowq.quantize_rows([[0, 1e-9]], "int4", min_max=[[0, 1e-8]])


@on_every_device
@pytest.mark.parametrize(("format", "align"), [("q8_0", 1), ("q4_0", 16), ("q5_1", 1)])
def test_blocks_that_underflow(format, align, device):
    x = normal(2, 3, 64)
    x[0, 0] = 0
    with warnings.catch_warnings(action="error"):
        rowq.quantize_rows(put(x, device), format, align=align)
    x[0, 2, 32:] *= 1e-9
    x[1, 1] *= 1e-9
    with pytest.warns(rowq.UnderflowWarning, match=f"{format} row 2 and 1 more") as caught:
        rowq.quantize_rows(put(x, device), format, align=align)
    assert caught[0].message.rows.tolist() == [2, 4]


@pytest.mark.parametrize("format", ["q4_0", "mxfp4"])
def test_a_block_that_cannot_be_represented(format):
    x = normal(4, 64)
    x[2, 40] = np.inf
    with pytest.raises(ValueError, match="row 2 cannot be represented"):
        rowq.quantize_rows(x, format)


def test_builders():
    format = ir.RowFormat("nvfp4, scale, tensor_scale", 64)
    f = ir.Function()
    rows = f.argument("uint8", [None, format.row_bytes])
    tensors = {t.name: f.argument("uint8" if t.rank else t.dtype, [None, t.width][: t.rank])
               for t in format.separate}  # fmt: skip
    indices = f.argument("int64", [None])
    found = ir.scaled_embedding_bag(rows, indices, mode="none", format=format, **tensors)
    f.returns(found, ir.dequantize_rowwise(rows, *tensors.values(), format=format))
    table = wrap("nvfp4", scale=BYTES[:, :4] % 127, tensor_scale=3)
    for values in rowq.compile(f)(*table.arrays().values(), [0, 1, 2, 3]):
        assert_same_bits(values, table.dequantize())


def pack(format="ort_int4", scale=SCALE, zero=0, dtype="int4"):
    return rowq.pack_rows(rowq.Quantized(np.zeros((4, 64), "i1"), scale, zero, dtype=dtype), format)


CODES = rowq.Quantized(np.zeros((1, 256), np.uint8), 1.0, dtype="uint4")
Q4_0 = np.zeros((4, 36), "u1")
E5M2 = BYTES.view(ml_dtypes.float8_e5m2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wrap("q4_k", columns=300), ValueError, "blocks of 256 columns, found 300"),
        (lambda: wrap("q4_0"), ValueError, r"36 bytes.*\(4, 32\)"),
        (lambda: wrap("q4_0", Q4_0, scale=SCALE), ValueError, "take nothing; got scale"),
        (lambda: wrap("q4_0", Q4_0, group=16), ValueError, "groups of 32, but group is 16"),
        (lambda: wrap("int4", Q4_0, group=16), ValueError, "no groups"),
        (lambda: wrap(), ValueError, "take scale, or scale and zero_point; got nothing"),
        (lambda: wrap("mlx_int4", scale=SCALE), ValueError, "take scale and bias; got scale"),
        (lambda: wrap(scale=SCALE[:3]), ValueError, r"\(4, groups\), got \(3, 2\)"),
        (lambda: wrap(scale=SCALE.T), ValueError, r"got \(2, 4\)"),
        (lambda: wrap(scale=0.5), ValueError, r"got \(\)"),
        (lambda: wrap(scale=normal(4, 3)), ValueError, "3 groups for each row of 64"),
        (lambda: wrap(scale=SCALE, group=16), ValueError, r"\(4, 4\), got \(4, 2\)"),
        (lambda: wrap(scale=SCALE, group=0), ValueError, "at least 1, got 0"),
        (lambda: wrap(scale=SCALE, group="8"), TypeError, "group must be an integer"),
        (lambda: wrap(data=BYTES.reshape(4, 4, 8), scale=SCALE), ValueError, r"\(4, 4\), got"),
        (lambda: wrap(scale=BYTES[:, :2]), TypeError, "got uint8"),
        (lambda: wrap(scale=SCALE, zero_point=BYTES[:, :2]), ValueError, r"\(4, 1\), got \(4, 2\)"),
        (lambda: wrap(scale=SCALE, zero_point=8), ValueError, r"zero_point .* got \(\)"),
        (lambda: wrap("mxfp4", scale=SCALE), TypeError, "uint8; got float32"),
        (lambda: wrap("mxfp4", scale=BYTES[:, :4]), ValueError, r"\(4, 2\), got \(4, 4\)"),
        (lambda: wrap("mxfp4", scale=E5M2[:, :2]), TypeError, "scale .* float8_e5m2"),
        (lambda: wrap("mxfp8", E5M2, 32, scale=BYTES[:, :1]), TypeError, "data .* float8_e5m2"),
        (lambda: wrap("nvfp4", Q4_0, tensor_scale=[1.0, 2]), ValueError, r"single.*\(2,\)"),
        (lambda: wrap("mlx_int4", scale=SCALE.astype("f2"), bias=SCALE), TypeError, "float16"),
        (lambda: wrap("q4_0", Q4_0).unpack(), ValueError, "q4_0 rows cannot be unpacked"),
        (lambda: wrap(scale=SCALE).convert("int4"), ValueError, "cannot be converted"),
        (
            lambda: wrap("int4", Q4_0).convert("q4_1"),
            ValueError,
            "q4_1 rows cannot be made.*quantize_rows writes them",
        ),
        (lambda: rowq.pack_rows(CODES, "q4_k"), ValueError, "q4_k rows cannot .* reads them$"),
        (lambda: wrap("int4", Q4_0).convert("mlx_int4"), ValueError, "mlx_int4 rows cannot"),
        (lambda: rowq.RowCodes(BYTES, W[0], format="q8_0"), ValueError, "cannot be unpacked"),
        (lambda: rowq.quantize_rows(W, "q8_0"), ValueError, "blocks of 32 columns, found 4"),
        (lambda: rowq.quantize_rows(normal(256), "q4_k"), ValueError, "cannot write q4_k.* q8_0"),
        (lambda: rowq.quantize_rows(W, "ort_int4"), ValueError, "cannot write ort_int4.*pack_rows"),
        (lambda: rowq.quantize_rows(normal(32), "q8_0", packed=False), ValueError, "unpacked"),
        (lambda: rowq.quantize_rows(normal(32), "mxfp4", check=False), ValueError, "NaN"),
        (lambda: rowq.quantize_rows(normal(32), "q8_0", min_max=[0, 1]), ValueError, "min_max"),
        (lambda: rowq.quantize_rows(W, "int8", min_max=[0, 1]), ValueError, r"\(4, 2\).*\(2,\)"),
        (lambda: rowq.quantize_rows(W, "int8", min_max=[[1, 0]] * 4), ValueError, "row 0 cannot"),
        (lambda: pack("q4_0"), ValueError, "q4_0 rows cannot be made"),
        (lambda: pack("mlx_int4"), ValueError, "cannot make mlx_int4"),
        (lambda: pack(dtype="int8"), ValueError, "4-bit integers, got <Quantized int8"),
        (lambda: pack(scale=SCALE[:1]), ValueError, r"scale of the shape \(1, 2\)"),
        (lambda: pack(zero=0.5), ValueError, "integers as the zero_point"),
        (lambda: pack(zero=np.full((4, 2), 9)), ValueError, r"\[-8, 7\], got 9"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
