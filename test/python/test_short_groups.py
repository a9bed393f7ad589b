"""Groups that do not divide the width."""

import pickle

import numpy as np
import pytest
from support import assert_pooled, assert_same_bits, integers, normal, ragged

import rowq
from rowq import ir


def spread(param, size, columns):
    return np.repeat(param, size, -1)[..., :columns]


@pytest.mark.parametrize(
    ("shape", "size"),
    [((3, 40), 16), ((1, 40), 32), ((2, 2, 33), 32), ((3, 10), 16), ((0, 40), 16), ((99999,), 128)],
    ids=str,
)
def test_it_is_as_if_padded_with_zeros(shape, size):
    x, columns = normal(*shape), shape[-1]
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -columns % size)])
    expected = rowq.dynamic_quantize(padded, dtype="uint4", block=size)
    scale, zero = rowq.choose_qparams(x, dtype="uint4", block=size)
    for found in (
        rowq.dynamic_quantize(x, dtype="uint4", block=size),
        rowq.quantize(x, scale, zero, dtype="uint4", group_size=size),
    ):
        assert_same_bits(found.scale, expected.scale)
        assert_same_bits(found.zero_point, expected.zero_point)
        assert_same_bits(found.codes, expected.codes[..., :columns])
        assert_same_bits(found.dequantize(), expected.dequantize()[..., :columns])


@pytest.mark.parametrize("rows", [1, 5])
def test_the_size_is_kept_where_whole_groups_would_fit_too(rows):
    codes, scale = integers(-8, 8, rows, 40, dtype=np.int8), normal(rows, 2)
    indices, offsets = ragged(rows)
    # Groups of 20 come first, so that there is a kernel to be confused with.
    for given, size in ((None, 20), (20, 20), (32, 32)):
        table = rowq.Quantized(codes, scale, dtype="int4", group_size=given)
        values = codes * spread(scale, size, 40)
        for same in (table, table.map_arrays(np.copy), pickle.loads(pickle.dumps(table))):
            assert same.group_size == size
            assert_same_bits(same.dequantize(), values)
            assert_same_bits(rowq.embedding(same, indices), values[indices])
        sums = rowq.embedding_bag(table, indices, offsets, mode="sum")
        assert_pooled(sums, np.float64(values), indices, offsets)


def test_packed_rows_keep_the_size():
    table = rowq.dynamic_quantize(normal(2, 40), dtype="int4", block=32)
    packed = rowq.pack_rows(table, "et_int4")
    for found in (packed, packed.map_arrays(np.copy), packed.unpack()):
        assert_same_bits(found.dequantize(), table.dequantize())


def test_a_row_with_one_scale_has_no_group_size():
    codes = np.zeros((2, 10), np.int8)
    for scale, given in ((1.0, None), ([[1.0], [2.0]], None), ([[1.0], [2.0]], 16)):
        assert rowq.Quantized(codes, scale, group_size=given).group_size is None


@pytest.mark.parametrize(
    ("counts", "size", "error", "words"),
    [
        ((2, 3), None, ValueError, r"group_size .* \(2, 3\)"),
        ((2, 2), 16, ValueError, r"40 columns in groups of 16 .* of 3, got the shape \(2, 2\)"),
        ((), 16, ValueError, r"of 3, got the shape \(\)"),
        ((3,), 16, ValueError, r"rank of \(2, 40\)"),
        ((3, 3), 16, ValueError, r"got the shape \(3, 3\)"),
        ((2, 3), 0, ValueError, "at least 1, got 0"),
        ((2, 3), 16.0, TypeError, "group_size must be an integer"),
    ],
)
def test_scales_that_do_not_fit(counts, size, error, words):
    with pytest.raises(error, match=words):
        rowq.Quantized(np.zeros((2, 40), np.int8), np.ones(counts), group_size=size)


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_only_a_static_width_may_end_in_one(target):
    def build(width):
        f = ir.Function()
        x = f.argument("float32", [None, width])
        return rowq.compile(f.returns(*ir.dynamic_quantize(x, dtype="int8", block=[1, 16])), target)

    assert build(40)(normal(2, 40))[1].shape == (2, 3)
    with pytest.raises(ValueError, match="size 40 must be a multiple of 16"):
        build(None)(normal(2, 40))
