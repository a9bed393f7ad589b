"""quantize_rows, PackedRows, RowCodes and pack_rows."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import W, assert_same_bits, decode, integers, normal

import rowq


@pytest.mark.parametrize(
    ("format", "columns", "align", "row_bytes"),
    [
        ("int8", 33, 1, 41),
        ("int4", 7, 1, 8),
        ("int2", 5, 1, 6),
        ("tbe_int8", 20, 16, 32),
        ("tbe_int4", 1, 1, 5),
        ("tbe_int2", 70, 8, 24),
    ],
)
def test_round_trip_is_within_half_a_step(format, columns, align, row_bytes):
    x = normal(50, columns)
    rows = rowq.quantize_rows(x, format, align=align)
    assert (rows.format, rows.columns, rows.align, rows.shape) == (format, columns, align, x.shape)
    assert (rows.data.shape, rows.data.dtype, rows.nbytes) == (
        (50, row_bytes),
        "u1",
        50 * row_bytes,
    )
    codes, scale, bias = decode(rows)
    assert_same_bits(rows.dequantize(), np.float32(codes * scale + bias))
    # The second term is what rounding the parameters to f16 can add.
    assert (abs(rows.dequantize() - x) <= abs(scale) / 2 + abs(x).max() * 2**-10).all()


def test_padding_is_zero():
    out = np.full((50, 16), 255, np.uint8)
    assert rowq.quantize_rows(normal(50, 5), "tbe_int4", align=16, out=out).data is out
    assert not out[:, 7:].any()
    assert not (out[:, 6] >> 4).any()


def fp8_model(x, scale_ub=np.inf):
    top = np.minimum(np.maximum(abs(x).max(-1), np.float32(1e-12)), np.float32(scale_ub))
    factor = np.float32(448) / top
    return np.clip(x * factor[..., None], -448, 448).astype(ml_dtypes.float8_e4m3fn), 1 / factor


@pytest.mark.parametrize("scale_ub", [None, 1.5])
def test_fp8_row_is_codes_then_scale(scale_ub):
    x = normal(3, 10, 19)
    x[1, 2] = 0
    codes, scale = fp8_model(x, scale_ub or np.inf)
    rows = rowq.quantize_rows(x, "fp8", scale_ub=scale_ub)
    assert_same_bits(rows.data, np.dstack([codes.view("u1"), scale[..., None].view("u1")]))
    expected = codes.astype("f4") * scale[..., None]
    assert_same_bits(rows.dequantize("bfloat16"), expected.astype(ml_dtypes.bfloat16))


def test_rows_past_the_valid_count_are_zeros():
    x = normal(3, 4, 19)
    expected = x.copy()
    for matrix, count in enumerate([4, 0, 2]):
        x[matrix, count:], expected[matrix, count:] = np.nan, 0
    found = rowq.quantize_rows(x, "fp8", valid_rows=[4, 0, 2])
    assert_same_bits(found.data, rowq.quantize_rows(expected, "fp8").data)


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5), (2, 0, 5)], ids=str)
def test_float_rows_dequantize_at_any_rank(shape):
    x = normal(*shape).astype(np.float16)
    rows = rowq.PackedRows(x.view(np.uint8), "float16", columns=5)
    assert_same_bits(rows.dequantize(), x.astype(np.float32))
    assert_same_bits(rows.dequantize("float16", out=np.empty_like(x)), x)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_other_floats_are_read_as_float32(dtype):
    x = normal(50, 33).astype(dtype)
    expected = rowq.quantize_rows(x.astype("f4"), "int8")
    assert_same_bits(rowq.quantize_rows(x, "int8").data, expected.data)


@pytest.mark.parametrize("format", ["int4", "fp8"])
def test_unpacked_rows(format):
    x = normal(50, 7)
    packed = rowq.quantize_rows(x, format)
    for rows in (rowq.quantize_rows(x, format, packed=False), packed.unpack()):
        assert (rows.codes.shape, rows.scale.shape) == ((50, 7), (50,))
        assert (rows.bias is None) == (format == "fp8")
        assert_same_bits(rowq.pack_rows(rows).data, packed.data)
        assert_same_bits(rows.dequantize(), packed.dequantize())


def test_conversion_keeps_the_codes():
    x = normal(50, 7)
    converted = rowq.quantize_rows(x, "int4").convert("tbe_int4", align=16)
    assert converted.data.shape == (50, 16)
    assert_array_equal(converted.convert("int4").data, rowq.quantize_rows(x, "int4").data)


def test_conversion_reports_a_scale_that_overflows():
    rows = rowq.quantize_rows(np.vstack([W, W[:1] * 1e6]), "int8")
    with pytest.raises(ValueError, match="row 4 cannot be represented"):
        rows.convert("tbe_int8")


def test_executorch_rows_keep_their_parameters_outside():
    codes, scale = integers(-2, 2, 6, 16, dtype=np.int8), normal(6, 2)
    rows = rowq.pack_rows(rowq.Quantized(codes, scale, dtype="int2"), "et_int2")
    assert rows.data.shape == (6, 4)
    assert_array_equal(rows.dequantize(), codes * scale.repeat(8, 1))
    assert_same_bits(rows.unpack().codes, codes)


@pytest.mark.parametrize(
    ("format", "value"), [("int8", np.nan), ("int8", np.inf), ("int4", -7e4), ("fp8", -np.inf)]
)
def test_row_that_cannot_be_represented(format, value):
    x = normal(50, 7)
    good = rowq.quantize_rows(x, format).dequantize()
    x[17, 3] = value
    with pytest.raises(ValueError, match="row 17 cannot be represented"):
        rowq.quantize_rows(x, format)
    good[17] = np.nan
    assert_array_equal(rowq.quantize_rows(x, format, check=False).dequantize(), good)


@pytest.mark.parametrize("format", ["int8", "int4"])
def test_zero_constant_and_absent_rows(format):
    x = np.float32([[0] * 7, [-2.5] * 7])
    assert_array_equal(rowq.quantize_rows(x, format).dequantize(), x)
    assert rowq.quantize_rows(x[:0], format).dequantize().shape == (0, 7)


def test_existing_bytes_are_not_copied():
    data = rowq.quantize_rows(W, "int8").data
    assert rowq.PackedRows(data, "int8", columns=4).data is data
    buffer = bytearray(data.tobytes())
    rows = rowq.PackedRows(buffer, "int8", columns=4)
    buffer[0] = 9
    assert rows.dequantize()[0].tolist() == [9, 10, 20, 255]


def test_pickling():
    rows = rowq.quantize_rows(W, "int8")
    for table in (rows, rows.unpack()):
        assert_array_equal(pickle.loads(pickle.dumps(table)).dequantize(), W)


BYTES = np.zeros((4, 12), np.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rowq.quantize_rows(W, "int3"), ValueError, "int3"),
        (lambda: rowq.quantize_rows(W, "int8> %x"), ValueError, "bad row format"),
        (lambda: rowq.quantize_rows(W, 8), TypeError, "got 8"),
        (lambda: rowq.quantize_rows(W, "int8", align=3), ValueError, "3"),
        (lambda: rowq.quantize_rows(W, "et_int4"), ValueError, "no scale of their own"),
        (lambda: rowq.quantize_rows(W[:, :0], "int8"), ValueError, "columns.* 0"),
        (lambda: rowq.quantize_rows(1.0, "int8"), ValueError, "at least 1 dimension"),
        (lambda: rowq.quantize_rows(W.astype("i4"), "int8"), TypeError, "got int32"),
        (lambda: rowq.quantize_rows(W, "int8", scale_ub=1.0), ValueError, "for fp8 rows"),
        (lambda: rowq.quantize_rows(W, "fp8", scale_ub=-1.0), ValueError, "-1.0"),
        (lambda: rowq.quantize_rows(W, "fp8", scale_ub=np.float32([0])), ValueError, "got 0.0"),
        (lambda: rowq.quantize_rows(W, "fp8", valid_rows=-1), ValueError, "negative, got -1"),
        (lambda: rowq.quantize_rows(W, "fp8", valid_rows=[1, 2]), ValueError, r"got \(2,\)"),
        (lambda: rowq.quantize_rows(W, "int8", packed=False, align=16), ValueError, "align"),
        (lambda: rowq.PackedRows(BYTES, "int8", columns=5), ValueError, r"13 bytes.*\(4, 12\)"),
        (lambda: rowq.PackedRows(W, "int8", columns=8), TypeError, "got float32"),
        (lambda: rowq.PackedRows(BYTES, "int8", columns=2**70), ValueError, "bad row format"),
        (lambda: rowq.PackedRows(BYTES, "int8", columns=4, scale=1), ValueError, "no separate"),
        (lambda: rowq.PackedRows(BYTES, "et_int4", columns=24), ValueError, "need a scale"),
        (lambda: rowq.PackedRows(BYTES, "int8", columns=4).convert("int4"), ValueError, "int4"),
        (lambda: rowq.PackedRows(BYTES, "int8", columns=4).dequantize("int8"), ValueError, "int8"),
        (lambda: rowq.RowCodes(BYTES, W[0], format="int8"), ValueError, "2 parameters, got 1"),
        (lambda: rowq.RowCodes(BYTES, W[0], W, format="int8"), ValueError, r"got \(4, 4\)"),
        (lambda: rowq.pack_rows(W), TypeError, "got ndarray"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
