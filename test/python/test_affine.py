"""quantize, Quantized, choose_qparams and dynamic_quantize."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import W, assert_same_bits, integers, normal

import rowq


def spread(param, shape):
    return np.kron(param, np.ones(np.floor_divide(shape, param.shape), param.dtype))


@pytest.mark.parametrize(
    ("dtype", "stored", "low", "high"),
    [
        ("int2", "i1", -2, 1),
        ("uint4", "u1", 0, 15),
        (np.int8, "i1", -128, 127),
        ("uint8", "u1", 0, 255),
        ("int16", "i2", -(2**15), 2**15 - 1),
        ("uint16", "u2", 0, 2**16 - 1),
        ("int32", "i4", -(2**31), 2**31 - 1),
        ("uint32", "u4", 0, 2**32 - 1),
    ],
)
def test_every_integer_type_saturates(dtype, stored, low, high):
    x = np.float32([*normal(100) * high, np.inf, -np.inf, 3e38, np.nan])
    found = rowq.quantize(x, 0.5, 1, dtype=dtype)
    codes = np.clip(np.rint(np.nan_to_num(x).astype("f8") * 2) + 1, low, high)
    assert_same_bits(found.codes, codes.astype(stored))
    assert_same_bits(found.dequantize(), np.float32((codes - 1) / 2))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_fp8_on_every_code_and_boundary(dtype):
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    values = codes.astype("f4")
    assert_array_equal(rowq.Quantized(codes, 1.0).dequantize(), values)
    finite = np.sort(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate([finite, ties, *(np.nextafter(ties, np.float32(to)) for to in (-1e9, 1e9))])
    assert_same_bits(rowq.quantize(x, 1.0, dtype=dtype).codes, x.astype(dtype))
    assert np.isnan(rowq.quantize(np.float32([np.nan]), 1.0, dtype=dtype).dequantize()).all()


@pytest.mark.parametrize(
    ("shape", "counts"),
    [
        ((6, 24), (6, 1)),
        ((6, 24), (1, 24)),
        ((6, 24), (3, 4)),
        ((2, 5, 3), (1, 5, 1)),
        ((12,), (3,)),
    ],
    ids=str,
)
def test_blocks_follow_from_the_shape_of_the_scale(shape, counts):
    x, scale, zero = normal(*shape), abs(normal(*counts, seed=1)) / 50, integers(-9, 9, *counts)
    found = rowq.quantize(x, scale, zero, dtype="int8")
    scale, zero = spread(scale, shape), spread(zero, shape)
    codes = np.clip(np.rint(x * (1 / scale)) + zero, -128, 127)
    assert_same_bits(found.codes, codes.astype("i1"))
    assert_same_bits(found.dequantize(), np.float32(codes - zero) * scale)


def test_narrowed_range():
    found = rowq.quantize([-500, 3, 500], 1, dtype="int8", code_range=(-127, 63))
    assert found.codes.tolist() == [-127, 3, 63]


def test_shapes_without_a_dimension_or_an_element():
    assert rowq.quantize(2.6, 1, dtype="int8").dequantize().tolist() == 3
    assert rowq.quantize(np.zeros((0, 3), "f4"), 1, dtype="int8").dequantize().shape == (0, 3)


def test_zero_point_arrays_keep_their_sign():
    codes, scale = np.uint8([[200], [200]]), np.float32([[1], [1]])
    assert rowq.Quantized(codes, scale, np.int8([[-1], [1]])).dequantize().tolist() == [
        [201],
        [199],
    ]
    found = rowq.Quantized(codes.view("i1"), scale, np.uint8([[255], [1]])).dequantize()
    assert found.tolist() == [[-311], [-57]]


def test_float_zero_point():
    assert rowq.Quantized([1, 2], 2.0, 0.5).dequantize("float16").tolist() == [1, 3]


@pytest.mark.parametrize(
    ("block", "counts"),
    [("tensor", ()), ("token", (6, 1)), ("channel", (1, 24)), (8, (6, 3)), ((2, None), (3, 1))],
    ids=str,
)
def test_dynamic_quantize_is_choosing_then_quantizing(block, counts):
    x = normal(6, 24)
    scale, zero = rowq.choose_qparams(x, dtype="int8", block=block)
    assert (scale.shape, scale.dtype, zero.shape, zero.dtype) == (counts, "f4", counts, "i4")
    found = rowq.dynamic_quantize(x, dtype="int8", block=block)
    assert_same_bits(found.scale, scale)
    assert_same_bits(found.zero_point, zero)
    scale, zero = (spread(p.reshape(counts or (1, 1)), x.shape) for p in (scale, zero))
    assert_array_equal(found.codes, np.clip(np.rint(x * (1 / scale)) + zero, -128, 127))
    assert (abs(found.codes * scale - zero * scale - x) <= scale).all()


def test_dynamic_fp8():
    x = normal(6, 24)
    found = rowq.dynamic_quantize(x, dtype="fp8", scheme="absmax", block="token")
    assert_same_bits(found.scale, abs(x).max(1, keepdims=True) / 448)
    assert (abs(found.codes.astype("f4")).max(1) == 448).all()


def test_chosen_fp8_parameters_can_be_passed_on():
    pytest.importorskip("ml_dtypes")
    params = rowq.choose_qparams([[7, -3.5], [0, 14]], dtype="fp8", scheme="absmax", block="token")
    found = rowq.quantize([[7, -3.5], [0, 14]], *params, dtype="fp8")
    assert found.codes.tolist() == [[448, -224], [0, 448]]


def test_listed_fp8_codes_are_not_rounded():
    pytest.importorskip("ml_dtypes")
    assert_array_equal(rowq.Quantized([18, np.nan], 2, dtype="fp8").dequantize(), [36, np.nan])
    for code in (17, 1000):
        with pytest.raises(ValueError, match=f"holds {code}, which is no float8_e4m3fn"):
            rowq.Quantized([1, code], 1, dtype="fp8")


def test_least_float16_scales():
    scale = np.float16(2**-16)
    assert rowq.quantize(2**-14, np.nextafter(scale, np.float16(1)), dtype="int8").codes == 4
    assert rowq.quantize(2**-14, scale, dtype="int8", formula="divide").codes == 4


def test_pickling():
    table = rowq.Quantized([[1, -2]], [[0.5, 4]], dtype="int4")
    copy = pickle.loads(pickle.dumps(table))
    assert (copy.dtype, copy.dequantize().tolist()) == ("int4", [[0.5, -8]])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"dtype": "int3"}, ValueError, "got 'int3'"),
        ({"dtype": "float32"}, ValueError, "got 'float32'"),
        ({"dtype": ["int8"]}, ValueError, r"got \['int8'\]"),
        ({"scale": 0}, ValueError, "got 0"),
        ({"scale": np.nan}, ValueError, "got nan"),
        ({"scale": 1e-50}, ValueError, "got 1e-50"),
        ({"scale": 10**400}, ValueError, "scale does not fit float64: 1000"),
        ({"scale": np.float16(2**-16)}, ValueError, "finite in float16, got 1.52"),
        ({"scale": "1"}, TypeError, "got '1'"),
        ({"scale": np.ones(4)}, ValueError, r"got the shape \(4,\)"),
        ({"scale": np.ones((3, 1))}, ValueError, r"got the shape \(3, 1\)"),
        ({"zero_point": 128}, ValueError, "got 128"),
        ({"zero_point": 0.5}, TypeError, "got 0.5"),
        ({"zero_point": 1, "dtype": "fp8"}, ValueError, "no zero_point, got 1"),
        ({"zero_point": [[0], [2]], "dtype": "fp8"}, ValueError, "no zero_point, got 2"),
        ({"zero_point": [[1, 2]]}, ValueError, r"\(1, 2\)"),
        ({"scale": [[1], [1]], "zero_point": [[0], [300]]}, ValueError, "300 at position 1"),
        ({"formula": "floor"}, ValueError, "got 'floor'"),
        ({"code_range": (5, 1)}, ValueError, r"5, 1"),
        ({"code_range": (0, 300)}, ValueError, "300"),
        ({"code_range": 7}, ValueError, "got 7"),
        ({"x": [10**400]}, ValueError, r"x does not fit float32: \[1000"),
        ({"x": 1.0, "out": np.int8(0)}, TypeError, "out must be an array"),
        ({"x": 1.0, "out": [0]}, TypeError, r"out must be an array, got \[0\]"),
        ({"x": W.astype("c8")}, TypeError, "got complex64"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_bad_input_to_quantize(changes, error, message):
    with pytest.raises(error, match=message):
        rowq.quantize(**{"x": W, "scale": 1.0, "dtype": "int8", **changes})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rowq.Quantized([300], 1.0), ValueError, "300"),
        (lambda: rowq.Quantized([8], 1.0, dtype="int4"), ValueError, "8"),
        (lambda: rowq.Quantized(W, 1.0), TypeError, "got float32"),
        (lambda: rowq.Quantized(np.uint8([1]), 1.0, dtype="int4"), TypeError, "got uint8"),
        (lambda: rowq.choose_qparams(W, dtype="int8", block=(3, 1)), ValueError, r"\(3, 1\)"),
        (lambda: rowq.choose_qparams(W, dtype="int8", block="row"), ValueError, "got 'row'"),
        (lambda: rowq.choose_qparams(W, dtype="int8", scheme="best"), ValueError, "got 'best'"),
        (lambda: rowq.choose_qparams(W, dtype="int8", eps=-1), ValueError, "eps.*-1"),
        (lambda: rowq.choose_qparams(W, dtype="int8", eps=np.nan), ValueError, "eps.*nan"),
        (lambda: rowq.choose_qparams(W, dtype="int32"), ValueError, "i32"),
        (lambda: rowq.choose_qparams(W, dtype="fp8"), ValueError, "asymmetric"),
    ],
)
def test_other_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("value, code", [(np.nan, 5), (np.inf, 127), (3e9, 127), (-4e4, -128)])
def test_one_extreme_value_anywhere_among_ordinary_ones(value, code):
    """Row i has it in column i, so every lane of a vector meets it alone."""
    x = np.full((157, 157), 2, np.float32)
    np.fill_diagonal(x, value)
    expected = np.where(np.eye(157, dtype=bool), code, 7)
    assert_array_equal(rowq.quantize(x, 1.0, 5, dtype="int8").codes, expected)
