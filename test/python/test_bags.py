"""embedding_bag and embedding."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import W, assert_pooled, assert_same_bits, integers, normal, ragged, values_of

import rowq

ROWS = 60
INDICES, OFFSETS = ragged(ROWS)


@pytest.fixture(scope="module")
def table():
    return rowq.quantize_rows(W, "int8")


@pytest.mark.parametrize(
    ("format", "columns", "mode", "weighted"),
    [
        ("int8", 128, "sum", False),
        ("int8", 33, "mean", True),
        ("int4", 100, "sum", True),
        ("int4", 7, "max", False),
        ("int2", 37, "mean", False),
        ("tbe_int8", 1, "sum", False),
        ("tbe_int4", 300, "sum", False),
    ],
)
def test_packed_rows(format, columns, mode, weighted):
    rows = rowq.quantize_rows(normal(ROWS, columns), format)
    weights = normal(len(INDICES)) if weighted else None
    found = rowq.embedding_bag(rows, INDICES, OFFSETS, mode=mode, per_sample_weights=weights)
    assert found.dtype == np.float32
    assert_pooled(found, values_of(rows), INDICES, OFFSETS, mode, weights)


@pytest.mark.parametrize("counts", [(), (ROWS, 1), (1, 24), (ROWS, 3)], ids=str)
def test_codes_with_scales_and_zero_points(counts):
    codes = integers(0, 256, ROWS, 24, dtype=np.uint8)
    scale, zero = normal(*counts), integers(0, 256, *counts, dtype=np.int32)
    found = rowq.embedding_bag(rowq.Quantized(codes, scale, zero), INDICES, OFFSETS, mode="sum")
    if counts:
        scale, zero = (p.repeat(24 // counts[1], 1).astype("f8") for p in (scale, zero))
    values = (codes - np.float64(zero)) * scale, (codes + np.float64(zero)) * abs(scale)
    assert_pooled(found, values, INDICES, OFFSETS)


def test_fp8_tables():
    x = normal(ROWS, 19)
    for table in (
        rowq.quantize_rows(x, "fp8"),
        rowq.quantize_rows(x, "fp8", packed=False),
        rowq.quantize(x, 0.25, dtype="float8_e5m2"),
    ):
        found = rowq.embedding_bag(table, INDICES, OFFSETS, mode="sum")
        assert_pooled(found, table.dequantize(), INDICES, OFFSETS)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_float_tables(dtype):
    table = normal(ROWS, 19).astype(dtype)
    found = rowq.embedding_bag(table, INDICES, OFFSETS, mode="mean")
    assert_pooled(found, table.astype("f8"), INDICES, OFFSETS, "mean")


def test_three_ways_to_give_bags(table):
    expected = [W[0] + W[1], W[3] + W[3]]
    assert_array_equal(rowq.embedding_bag(table, [[0, 1], [3, 3]], mode="sum"), expected)
    # Indices outside every bag are not looked at.
    assert_array_equal(rowq.embedding_bag(table, [99, 0, 1, 3, 3], [1, 3], mode="sum"), expected)
    found = rowq.embedding_bag(
        table, [0, 1, 3, 3, 99], [0, 2, 4], mode="sum", include_last_offset=True
    )
    assert_array_equal(found, expected)


def test_no_bags_and_no_rows(table):
    assert rowq.embedding_bag(table, [], [], mode="sum").shape == (0, 4)
    empty = rowq.PackedRows(table.data[:0], "int8", columns=4)
    assert rowq.embedding_bag(empty, [], [0], mode="sum").tolist() == [[0] * 4]
    with pytest.raises(IndexError, match="index 0 at position 0 is out of range for 0 rows"):
        rowq.embedding_bag(empty, [0], [0], mode="sum")


def test_gather(table):
    indices = integers(0, 4, 2, 3, 5)
    assert_same_bits(rowq.embedding(table, indices), W[indices])
    assert_same_bits(rowq.embedding(table, 2), W[2])
    assert_array_equal(rowq.embedding(table, [3, 0], padding_idx=-1), [[0] * 4, W[0]])


def test_pruned_rows_count_in_a_mean(table):
    found = rowq.embedding_bag(table, [0, 1], [0], mode="mean", row_map=[-1, 2])
    assert_array_equal(found, [W[2] / 2])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_float_output(table, dtype):
    found = rowq.embedding_bag(table, [[0, 1, 2]], mode="sum", out_dtype=dtype)
    assert_same_bits(found, W[:3].sum(0, keepdims=True).astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "zero_point", "expected"),
    [
        ("int8", -3, [-5, 127, 127, 127]),
        ("uint8", 1, [0, 134, 137, 134]),
        ("fp8", 0, [-2, 128, 144, 128]),
    ],
)
def test_quantized_output(table, dtype, zero_point, expected):
    found = rowq.embedding_bag(
        table, [[0, 1, 2]], mode="sum", out_dtype=dtype, out_scale=2.0, out_zero_point=zero_point
    )
    assert (found.scale, found.zero_point) == (2, zero_point)
    assert found.codes.astype("f4").tolist() == [expected]


@pytest.mark.parametrize("index", [4, -1, 2**32, 2**63 - 1, -(2**63)])
def test_bad_index_names_position_and_value(table, index):
    with pytest.raises(IndexError, match=f"index {index} at position 2 is out of range for 4 rows"):
        rowq.embedding_bag(table, [0, 1, index], [0, 1], mode="sum")
    assert_array_equal(rowq.embedding_bag(table, [1], [0], mode="sum"), W[1:2])


def test_bad_index_deep_in_a_large_call(table):
    indices = np.zeros(400_000, np.int64)
    indices[345_678] = 4
    with pytest.raises(IndexError, match="index 4 at position 345678"):
        rowq.embedding_bag(table, indices, np.arange(0, 400_000, 40), mode="sum")


@pytest.mark.parametrize(
    ("offsets", "message"), [([-1], "-1 at position 0"), ([0, 4], "4 at position 1")]
)
def test_bad_offset(table, offsets, message):
    with pytest.raises(IndexError, match=f"offset {message}"):
        rowq.embedding_bag(table, [0, 1, 2], offsets, mode="sum")


def test_bad_row_map(table):
    with pytest.raises(IndexError, match="takes index 1 to row 7"):
        rowq.embedding_bag(table, [0, 1], [0], mode="mean", row_map=[0, 7])
    with pytest.raises(IndexError, match="index 2 at position 1"):
        rowq.embedding_bag(table, [0, 2], [0], mode="mean", row_map=[0, 7])


def test_other_bounds_policies(table):
    found = rowq.embedding_bag(table, [9, 1, -5], [0], mode="sum", bounds="skip")
    assert_array_equal(found, W[1:2])
    assert_array_equal(rowq.embedding_bag(table, [1], [0], mode="sum", bounds="unchecked"), W[1:2])


def test_mode_has_no_default(table):
    with pytest.raises(TypeError, match="mode"):
        rowq.embedding_bag(table, [0], [0])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"mode": "avg"}, ValueError, "got 'avg'"),
        ({"mode": 0}, ValueError, "got 0"),
        ({"mode": ["sum"]}, ValueError, r"got \['sum'\]"),
        ({"mode": "none"}, ValueError, "none"),
        ({"bounds": "clamp"}, ValueError, "got 'clamp'"),
        ({"table": W[0]}, ValueError, r"\(4,\)"),
        ({"table": W[:, :0]}, ValueError, r"\(4, 0\)"),
        ({"table": W.astype("u1")}, TypeError, "got uint8"),
        ({"table": None}, TypeError, "got None"),
        ({"indices": [0.5]}, TypeError, "got 0.5"),
        ({"indices": np.zeros(2)}, TypeError, "got float64"),
        ({"indices": np.int32([1, 2]).tobytes()}, TypeError, "got bytes, which has no dtype"),
        ({"indices": [True]}, TypeError, "got True"),
        ({"indices": [2**64]}, IndexError, str(2**64)),
        ({"indices": np.uint64([2**63])}, IndexError, str(2**63)),
        ({"indices": [[0], [1, 2]]}, ValueError, "unequal length"),
        ({"indices": [[0, 1]]}, ValueError, "1 dimension, got 2"),
        ({"offsets": None}, ValueError, "2 dimensions, got 1"),
        ({"offsets": 0}, ValueError, "offsets must have 1 dimension, got 0"),
        ({"offsets": [], "include_last_offset": True}, ValueError, "got 0 offsets"),
        ({"per_sample_weights": [1.0]}, ValueError, r"per_sample_weights.*\(2,\).*\(1,\)"),
        ({"per_sample_weights": [1, 1], "mode": "max"}, ValueError, "got 'max'"),
        ({"padding_idx": 4}, ValueError, r"\[-4, 4\), got 4"),
        ({"padding_idx": 1.0}, TypeError, "got 1.0"),
        ({"out_dtype": "int8"}, ValueError, "without out_scale"),
        ({"out_dtype": "float64"}, ValueError, "got 'float64'"),
        ({"out_scale": 0.0}, ValueError, "got 0.0"),
        ({"out_scale": [1.0, 2.0]}, ValueError, r"\(2,\)"),
        ({"out_scale": 1.0, "out_zero_point": 128}, ValueError, "got 128"),
        ({"out_zero_point": 1}, ValueError, "need out_scale"),
        ({"out_zero_point": np.int8([0, 1])}, ValueError, "need out_scale"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_bad_input(table, changes, error, message):
    good = {"table": table, "indices": np.int64([0, 1]), "offsets": np.int64([0]), "mode": "sum"}
    rowq.embedding_bag(**good)
    with pytest.raises(error, match=message):
        rowq.embedding_bag(**{**good, **changes})


@pytest.mark.parametrize(("dtype", "code"), [("int8", -128), ("int8", 127), ("uint8", 255)])
def test_long_bags_of_extreme_codes_do_not_wrap(dtype, code):
    table = rowq.Quantized(np.full((1, 70), code, dtype), -0.5, zero_point=3)
    lengths = np.array([0, 127, 128, 129, 256, 257, 70_000])
    indices = np.zeros(lengths.sum(), np.int32)
    pooled = rowq.embedding_bag(table, indices, lengths.cumsum() - lengths, mode="sum")
    np.testing.assert_allclose(pooled, np.outer(lengths, [(code - 3) * -0.5] * 70), rtol=1e-6)
    assert not np.signbit(pooled[0]).any()
