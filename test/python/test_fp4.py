"""float4_e2m1fn as a code type, and the narrow types of ml_dtypes."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from support import assert_pooled, assert_same_bits, normal, ragged

import rowq

FP4 = "float4_e2m1fn"


def nearest(x):
    return np.clip(x, -6, 6).astype(ml_dtypes.float4_e2m1fn)


def test_every_float16_rounds_as_in_ml_dtypes():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)]
    found, expected = rowq.quantize(x, 2, dtype=FP4), nearest(np.float32(x) / 2)
    assert found.dtype == FP4
    assert_same_bits(found.codes, expected.view(np.uint8))
    assert_same_bits(found.dequantize(), expected.astype(np.float32) * 2)


def test_nan_becomes_zero_unless_a_chosen_scale_can_hold_it():
    assert rowq.quantize([np.nan, -np.nan], 1, dtype=FP4).codes.tolist() == [0, 0]
    found = rowq.dynamic_quantize([[1, np.nan], [3, -6]], dtype=FP4, scheme="absmax", block="token")
    np.testing.assert_array_equal(found.dequantize(), [[np.nan, np.nan], [3, -6]])


@pytest.mark.parametrize("scheme", ["absmax", "symmetric"])
def test_chosen_scales_take_the_largest_value_to_6(scheme):
    x = normal(5, 64)
    scale = abs(x).reshape(5, 4, 16).max(-1) / np.float32(6)
    chosen = rowq.choose_qparams(x, dtype=FP4, scheme=scheme, block=16)
    assert_same_bits(chosen[0], scale)
    for found in (
        rowq.quantize(x, *chosen, dtype=FP4, formula="divide"),
        rowq.dynamic_quantize(x, dtype=FP4, scheme=scheme, block=16, formula="divide"),
    ):
        assert_same_bits(found.codes, nearest(x / scale.repeat(16, -1)).view(np.uint8))


@pytest.mark.parametrize(
    ("name", "values"),
    [(FP4, [-6, -0.0, 0.5, 3]), ("int4", [-8, -1, 0, 7]), ("uint4", [0, 1, 8, 15])],
)
def test_arrays_of_ml_dtypes(name, values):
    codes = np.float32([values, values]).astype(getattr(ml_dtypes, name))
    for dtype in (None, name, codes.dtype):
        for table in (rowq.Quantized(codes, 2, dtype=dtype), rowq.Quantized(codes.T.copy().T, 2)):
            table = pickle.loads(pickle.dumps(table.map_arrays(np.copy)))
            assert table.dtype == name
            assert_same_bits(table.dequantize(), np.float32([values, values]) * 2)
    assert rowq.Quantized(codes[0, 3], 2).dequantize() == values[3] * 2
    with pytest.raises(TypeError, match=f"int8; got {name}"):
        rowq.Quantized(codes, 2, dtype="int8")


def test_lists_hold_values():
    assert rowq.Quantized([0.5, -6, -0.0, 4], 1, dtype=FP4).codes.tolist() == [1, 15, 8, 6]
    assert rowq.Quantized(-3, 2, dtype=FP4).dequantize() == -6
    for value in (5, 0.25, 7, np.nan):
        with pytest.raises(ValueError, match=f"holds {float(value)}, which is no {FP4} value"):
            rowq.Quantized([1, value], 1, dtype=FP4)


def test_an_unsigned_zero_point_keeps_its_value():
    table = rowq.Quantized([6], [1.0], np.uint8([200]), dtype=FP4)
    assert table.dequantize().tolist() == [-194]


def test_bags_read_and_write_it():
    table = rowq.dynamic_quantize(normal(20, 48), dtype=FP4, scheme="absmax", block=16)
    indices, offsets = ragged(20)
    sums = rowq.embedding_bag(table, indices, offsets, mode="sum")
    assert_pooled(sums, np.float64(table.dequantize()), indices, offsets)
    found = rowq.embedding_bag(table, indices, offsets, mode="sum", out_scale=0.5, out_dtype=FP4)
    assert found.dtype == FP4
    assert_same_bits(found.codes, nearest(sums * 2).view(np.uint8))


def test_what_it_cannot_do():
    a = rowq.quantize([1, 2], 1, dtype=FP4)
    for b in (a, 2):
        with pytest.raises(TypeError, match=f"integer codes, got {FP4}"):
            rowq.mul(a, b, out_scale=1)
    with pytest.raises(ValueError, match="take no zero_point, got 1"):
        rowq.quantize([1], 1, 1, dtype=FP4)
    with pytest.raises(ValueError, match="no range with e2m1"):
        rowq.quantize([1], 1, dtype=FP4, code_range=(-4, 4))
    with pytest.raises(ValueError, match="symmetric or absmax scheme with fp4"):
        rowq.dynamic_quantize([1], dtype=FP4)
