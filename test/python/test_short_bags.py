"""On a CPU, bags of up to three rows have straight code, which must do what the loops do."""

import numpy as np
import pytest
from sample_tables import MAKERS, ROWS
from support import assert_pooled, assert_same_bits, integers, normal, ragged, values_of

import rowq


def pool_in_loops(table, indices, offsets, mode, weights=None):
    """Row 0 pads every bag, and a bag with a row to skip takes the loops."""
    assert indices.min() > 0
    return rowq.embedding_bag(
        table,
        np.insert(indices, offsets, 0),
        offsets + np.arange(len(offsets)),
        mode=mode,
        per_sample_weights=None if weights is None else np.insert(weights, offsets, 1),
        padding_idx=0,
    )


def draw_bags(rows, longest=3, bags=200):
    indices, offsets = ragged(rows - 1, bags, longest)
    return indices + 1, offsets


@pytest.mark.parametrize("kind", MAKERS)
def test_every_table_has_the_bits_of_the_loops(kind):
    table, (indices, offsets) = MAKERS[kind](), draw_bags(ROWS)
    found = rowq.embedding_bag(table, indices, offsets, mode="sum", padding_idx=0)
    assert_same_bits(found, pool_in_loops(table, indices, offsets, "sum"))


@pytest.mark.parametrize(
    "mode, is_weighted", [("sum", False), ("sum", True), ("mean", False), ("max", False)]
)
@pytest.mark.parametrize("format, columns", [("int8", 5), ("int4", 200), ("int8", 1100)])
def test_modes(format, columns, mode, is_weighted):
    # The widest table is too large for the cache, and so is prefetched farther ahead.
    table = rowq.quantize_rows(normal(2000, columns), format)
    indices, offsets = draw_bags(2000, longest=4)
    weights = normal(len(indices)) if is_weighted else None
    found = rowq.embedding_bag(table, indices, offsets, mode=mode, per_sample_weights=weights)
    assert_same_bits(found, pool_in_loops(table, indices, offsets, mode, weights))
    assert_pooled(found, values_of(table), indices, offsets, mode, weights)


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_sum_of_negative_zeros_is_positive(length):
    data = np.zeros((2, 16 + 8), np.uint8)
    data[:, 16:] = np.float32([-1, -0.0]).view(np.uint8)
    table = rowq.PackedRows(data, "int8", columns=16)
    assert np.signbit(rowq.embedding(table, [1])).all()
    found = rowq.embedding_bag(table, np.ones((100, length), np.int32), mode="sum")
    assert_same_bits(found, np.zeros((100, 16), np.float32))


@pytest.mark.parametrize("position", [30, 31, 32])
def test_a_bad_index_anywhere_in_a_bag(position):
    table = rowq.quantize_rows(normal(50, 16), "int8")
    indices = integers(1, 50, 100, 3)
    indices.flat[position] = 0
    expected = rowq.embedding_bag(table, indices, mode="sum", padding_idx=0)
    indices.flat[position] = 50
    assert_same_bits(rowq.embedding_bag(table, indices, mode="sum", bounds="skip"), expected)
    with pytest.raises(IndexError, match=rf"\b50\b.*\b{position}\b|\b{position}\b.*\b50\b"):
        rowq.embedding_bag(table, indices, mode="sum")


@pytest.mark.parametrize("start", [-2, 199, 10**6, 2**63 - 3])
def test_bad_offsets_that_are_a_short_way_apart(start):
    table = rowq.quantize_rows(normal(50, 16), "int8")
    with pytest.raises(IndexError, match="offset"):
        rowq.embedding_bag(
            table, integers(0, 50, 200), [start, start + 2], mode="sum", include_last_offset=True
        )
