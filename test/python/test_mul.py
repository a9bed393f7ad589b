"""mul."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_same_bits, integers

import rowq


def operand(shape, dtype, scale, zero_point, seed):
    codes = integers(np.iinfo(dtype).min, np.iinfo(dtype).max, *shape, dtype=dtype, seed=seed)
    return rowq.Quantized(codes, scale, zero_point)


def model(a, b, scale, zero_point, relu=False):
    factor = np.float32(a.scale) * np.float32(b.scale) * (1 / np.float32(scale))
    product = (a.codes.astype("i8") - a.zero_point) * (b.codes.astype("i8") - b.zero_point)
    limits = np.iinfo(a.codes.dtype)
    codes = np.rint(product.astype("f4") * factor).astype("f8") + zero_point
    return np.clip(codes, zero_point if relu else limits.min, limits.max).astype(a.codes.dtype)


@pytest.mark.parametrize(
    ("dtype", "scale", "relu"), [("i1", 0.07, False), ("u1", 0.2, True), ("i4", 3e5, False)]
)
def test_elementwise(dtype, scale, relu):
    a, b = operand((7, 61), dtype, 0.03, 5, 0), operand((7, 61), dtype, 0.04, 100, 1)
    found = rowq.mul(a, b, out_scale=scale, out_zero_point=9, relu=relu)
    assert (found.scale, found.zero_point) == (scale, 9)
    assert_same_bits(found.codes, model(a, b, scale, 9, relu))


@pytest.mark.parametrize(
    "shapes",
    [((5, 19), (19,)), ((2, 1, 3), (4, 1)), ((), (3, 2)), ((1, 1), (6,)), ((), ()), ((0, 3), (3,))],
    ids=str,
)
def test_broadcasting(shapes):
    a, b = operand(shapes[0], "i1", 0.03, 5, 0), operand(shapes[1], "i1", 0.04, -3, 1)
    assert_same_bits(rowq.mul(a, b, out_scale=0.07).codes, model(a, b, 0.07, 0))


@pytest.mark.parametrize("factor", [2.5, 0, -0.5])
def test_by_a_number_nothing_is_rounded(factor):
    a = operand((3, 50), "u1", 0.25, 7, 0)
    assert_array_equal(rowq.mul(a, factor).dequantize(), a.dequantize() * factor)
    assert_array_equal(
        rowq.mul(factor, a, relu=True).dequantize(), (a.dequantize() * factor).clip(0)
    )


def test_by_a_number_to_a_given_scale():
    found = rowq.mul(rowq.Quantized([10, -100], 0.5), -3, out_scale=1.0, out_zero_point=1)
    assert found.codes.tolist() == [-14, 127]


def test_relu_of_codes_with_a_negative_scale():
    a = rowq.Quantized([4, -6], -0.5)
    assert rowq.mul(a, 2, out_scale=1, relu=True).codes.tolist() == [0, 6]
    with pytest.raises(ValueError, match=r"the scale of a must be positive, got -0\.5"):
        rowq.mul(a, 2, relu=True)


A = rowq.Quantized([[1, 2, 3]] * 2, 1.0)


@pytest.mark.parametrize(
    ("b", "options", "error", "message"),
    [
        (A, {"out_scale": None}, TypeError, "out_scale is needed"),
        (A, {"out_scale": 0}, ValueError, "got 0"),
        (A, {"out_scale": -0.5, "relu": True}, ValueError, "must be positive, got -0.5"),
        (A, {"out_zero_point": 300}, ValueError, "got 300"),
        (A.codes, {}, TypeError, "ndarray"),
        (rowq.Quantized([1, 2], 1.0), {}, ValueError, r"\(2, 3\) and \(2,\)"),
        (rowq.Quantized([1], 1.0, dtype="uint8"), {}, TypeError, "int8 and uint8"),
        (rowq.Quantized(A.codes, [[1], [2]]), {}, ValueError, "the scale of b"),
    ],
)
def test_bad_input(b, options, error, message):
    with pytest.raises(error, match=message):
        rowq.mul(A, b, **{"out_scale": 1.0, **options})
