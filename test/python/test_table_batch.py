"""TableBatch."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import W, assert_pooled, kernels_made, normal, ragged, values_of

import rowq

ROWS, BATCH = 30, 5


def check(found, values, indices, offsets, mode="sum", weights=None):
    """`values` has one table per feature, and `offsets` ends with the number of indices."""
    batch, column = len(found), 0
    for feature, table in enumerate(values):
        starts = offsets[feature * batch : (feature + 1) * batch + 1]
        width = (table[0] if isinstance(table, tuple) else table).shape[1]
        part = found[:, column : column + width]
        assert_pooled(part, table, indices[: starts[-1]], starts[:-1], mode, weights)
        column += width
    assert found.shape[1] == column


def draw(features, longest=12):
    indices, offsets = ragged(ROWS, features * BATCH, longest, np.int32)
    return indices, np.append(offsets, np.int32(len(indices)))


@pytest.mark.parametrize(("mode", "weighted"), [("sum", True), ("mean", False), ("max", False)])
def test_mixed_formats_and_shared_tables(mode, weighted):
    packed = [
        rowq.quantize_rows(normal(ROWS, 33), "int8"),
        rowq.quantize_rows(normal(ROWS, 7), "int4"),
    ]
    half = normal(ROWS, 8).astype("f2")
    batch = rowq.TableBatch([*packed, half], mode=mode, features=[1, 0, 2, 1])
    assert batch.widths == (7, 33, 8, 7)
    indices, offsets = draw(4)
    weights = normal(len(indices)) if weighted else None
    values = [*map(values_of, packed), half.astype("f8")]
    found = batch(indices, offsets, weights)
    check(found, [values[table] for table in batch.features], indices, offsets, mode, weights)


def test_buffer_is_read_in_place():
    tables = [("tbe_int8", ROWS, 20), ("tbe_int4", ROWS, 8)]
    rows = [rowq.quantize_rows(normal(n, d), format, align=16) for format, n, d in tables]
    buffer = np.zeros(1024 + rows[1].nbytes, np.uint8)
    batch = rowq.TableBatch.from_buffer(buffer, tables, mode="sum", align=16)
    indices, offsets = draw(2)
    assert not batch(indices, offsets).any()
    buffer[: rows[0].nbytes], buffer[1024:] = rows[0].data.ravel(), rows[1].data.ravel()
    check(batch(indices, offsets), [*map(values_of, rows)], indices, offsets)


def test_500_tables_are_one_kernel():
    formats = [("int8", 33), ("int4", 7)] * 250
    tables = [rowq.quantize_rows(normal(ROWS, d, seed=i), f) for i, (f, d) in enumerate(formats)]
    indices, offsets = draw(500, longest=3)
    before = kernels_made()
    found = rowq.TableBatch(tables, mode="sum")(indices, offsets)
    assert kernels_made() == before + 1
    check(found, [*map(values_of, tables)], indices, offsets)


@pytest.fixture
def tables():
    return [rowq.quantize_rows(W, "int8"), rowq.quantize_rows(W[:2], "int8")]


def test_each_table_has_its_own_bounds(tables):
    batch = rowq.TableBatch(tables, mode="sum")
    assert_array_equal(batch([3, 1], [0, 1, 2]), [[*W[3], *W[1]]])
    with pytest.raises(IndexError, match="index 3 at position 1 is out of range for 2 rows"):
        batch([3, 3], [0, 1, 2])
    with pytest.raises(IndexError, match="index -1 at position 0"):
        batch([-1, 0], [0, 1, 2])
    with pytest.raises(ValueError, match=r"2 features.* 4 offsets"):
        batch([3, 1], [0, 1, 2, 2])
    assert batch([], [0]).shape == (0, 8)


def test_options(tables):
    batch = rowq.TableBatch(
        tables, mode="mean", include_last_offset=False, allow_pruned=True, out_dtype="float16"
    )
    found = batch([-1, 3, 1], [0, 2])
    assert_array_equal(found, np.float16([[*W[3] / 2, *W[1]]]), strict=True)


def test_out_may_lie_between_the_tables_but_not_in_one():
    memory = np.zeros((12, 4), np.float32)
    memory[:4] = memory[8:] = W
    batch = rowq.TableBatch([memory[:4], memory[8:]], mode="sum")
    batch([3, 1], [0, 1, 2], out=memory[4:6].reshape(1, 8))
    assert_array_equal(memory[4:6], W[[3, 1]])
    with pytest.raises(ValueError, match="out overlaps table 1"):
        batch([3, 1], [0, 1, 2], out=memory[7:9].reshape(1, 8))


def test_keeps_its_tables_alive_and_pickles(tables):
    batch = rowq.TableBatch(tables, mode="sum")
    tables.clear()
    for copy in (batch, pickle.loads(pickle.dumps(batch)), batch.map_arrays(np.copy)):
        assert_array_equal(copy([3, 1], [0, 1, 2]), [[*W[3], *W[1]]])


def test_follows_a_tensor_that_moves(tables):
    torch = pytest.importorskip("torch")
    tables = [table.map_arrays(torch.tensor) for table in tables]
    batch = rowq.TableBatch(tables, mode="sum")
    tables[1].data.share_memory_()
    tables[1].data[1] = tables[0].data[2]
    assert_array_equal(batch([3, 1], [0, 1, 2]), [[*W[3], *W[2]]])


def from_buffer(tables, **options):
    return rowq.TableBatch.from_buffer(bytes(100), tables, mode="sum", **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rowq.TableBatch([], mode="sum"), ValueError, "at least 1 table"),
        (lambda: rowq.TableBatch([W], mode="none"), ValueError, "got 'none'"),
        (lambda: rowq.TableBatch([W], mode="sum", features=[1]), ValueError, "got 1"),
        (lambda: rowq.TableBatch([W[0]], mode="sum"), ValueError, "table 0 must have 2"),
        (lambda: rowq.TableBatch([np.int8([[1]])], mode="sum"), TypeError, "table 0"),
        (lambda: rowq.TableBatch([W], mode="sum")([], [0], out=W.data), TypeError, "out must be"),
        (lambda: from_buffer(("int8", 1, 4)), TypeError, r"columns\), got 'int8'"),
        (lambda: from_buffer([("int8", 9, 4)]), ValueError, "bytes 0 to 108 of a buffer of 100"),
        (lambda: from_buffer([("int8", -1, 4)]), ValueError, "bytes 0 to -12"),
        (lambda: from_buffer([("int8", 1, 4)], table_offsets=[-4]), ValueError, "bytes -4 to 8"),
        (lambda: from_buffer([("int8", 1, 4)], table_offsets=[]), ValueError, "0 table_offsets"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
