"""No row count causes a compile, not even the 0 or 1 that make a shape ambiguous."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import integers, kernels_made

import rowq
from rowq import _mul
from rowq._calls import Kernel

# A width of its own keeps each case from finding the kernels of another.
_widths = itertools.count(402, 2)

SCALES = {
    "tensor": lambda n, d: (1, 1),
    "token": lambda n, d: (n, 1),
    "channel": lambda n, d: (1, d),
    "group": lambda n, d: (n, 2),
    "shared groups": lambda n, d: (1, 2),
    "element": lambda n, d: (n, d),
}


def assert_compiles_once(run, counts):
    run(counts[0])
    for count in counts[1:]:
        before = kernels_made()
        run(count)
        assert kernels_made() == before, f"{count} rows after {counts[0]}"


def use_scales(shape, counts):
    codes = integers(-9, 9, *shape, dtype="i1")
    scale = np.float32(2.0 ** integers(-3, 3, *counts))
    spread = scale
    for dim, (size, count) in enumerate(zip(shape, counts)):
        spread = spread.repeat(size // max(count, 1), dim)
    values, table = codes * spread, rowq.Quantized(codes, scale)
    assert_array_equal(table.dequantize(), values)
    assert_array_equal(rowq.quantize(values, scale, dtype="int8").codes, codes)
    if len(shape) == 2:
        assert_array_equal(rowq.embedding(table, np.arange(shape[0])), values)


@pytest.mark.parametrize("first", [1, 3])
@pytest.mark.parametrize("kind", SCALES)
def test_scales(kind, first):
    d = next(_widths)
    assert_compiles_once(lambda n: use_scales((n, d), SCALES[kind](n, d)), [first, 0, 1, 2, d])


def test_blocks_of_rows():
    d = next(_widths)
    assert_compiles_once(lambda n: use_scales((n, d), (n // 4, 2)), [8, 4, 0, 40])
    assert_compiles_once(lambda n: use_scales((n,), (n // d,)), [2 * d, d, 0, 5 * d])
    assert_compiles_once(lambda n: use_scales((n, 3, d), (1, 3, 1)), [2, 1, 0, 5])


def test_chosen_blocks_are_remembered():
    d = next(_widths)

    def run(n):
        x = np.ones((n, d), "f4")
        found = rowq.dynamic_quantize(x, dtype="int8", block=(4, None)).dequantize()
        np.testing.assert_allclose(found, x, 1e-6)

    assert_compiles_once(run, [4, 8, 0])


@pytest.mark.parametrize("first", [1, 3])
@pytest.mark.parametrize("shapes", ["n,d d,", "n,d 1,d", "n,d n,1", "1,d n,d", "n,1 d,", "n, 1,"])
def test_mul(shapes, first, monkeypatch):
    # Flat kernels serve every width, so one from another case would do for a single row.
    monkeypatch.setattr(_mul, "_mul", Kernel(_mul._mul._build, *_mul._mul._roles))
    d = next(_widths)

    def run(n):
        sizes = {"n": n, "d": d, "1": 1}
        a, b = (
            integers(-9, 9, *(sizes[size] for size in side.split(",") if size), dtype="i1", seed=i)
            for i, side in enumerate(shapes.split())
        )
        found = rowq.mul(rowq.Quantized(a, 1.0), rowq.Quantized(b, 1.0), out_scale=1.0)
        assert_array_equal(found.codes, a * b, strict=True)

    assert_compiles_once(run, [first, 0, 1, 2, d])


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("has_map", [False, True])
def test_padding_from_the_end(dtype, has_map):
    d = next(_widths)

    def run(n):
        table = np.float32(integers(1, 9, n + has_map, d))
        options = {"padding_idx": -1, "row_map": np.arange(n) if has_map else None}
        indices = np.array([[n - 1, 0], [n - 1, n - 1]], dtype)
        found = rowq.embedding_bag(table, indices, mode="mean", **options)
        assert_array_equal(found, [table[0] * (n > 1), table[0] * 0])
        assert not rowq.embedding(table, indices[0, 0], **options).any()
        for bad in (-1, np.iinfo(dtype).max - 1, np.iinfo(dtype).max):
            with pytest.raises(IndexError, match="at position 1"):
                rowq.embedding_bag(table, np.array([[0, bad]], dtype), mode="mean", **options)

    assert_compiles_once(run, [3, 1, 2, 50])


def test_packed_rows_and_batches():
    d = next(_widths) + 1

    def run(n):
        x = np.ones((2, n, d), "f4")
        first, second = rowq.quantize_rows(x, "int8", valid_rows=[n, n]).data
        tables = [rowq.PackedRows(data, "int8", columns=d) for data in (first, second)]
        assert_array_equal(rowq.pack_rows(tables[0].unpack()).dequantize(), x[0])
        found = rowq.TableBatch(tables, mode="sum", bounds="skip")([0, 0], [0, 1, 2])
        assert (found == min(n, 1)).all()
        codes = rowq.Quantized(np.ones((n, d), "i1"), np.ones((n, 1), "f4"), dtype="int4")
        assert_array_equal(rowq.pack_rows(codes, "et_int4").dequantize(), x[0])

    assert_compiles_once(run, [3, 0, 1, 2, 16])


def test_modules():
    torch = pytest.importorskip("torch")
    modules = pytest.importorskip("rowq.torch")
    d, ids = next(_widths), torch.zeros(2, dtype=torch.int64)

    def run(n):
        assert not modules.Embedding(n, d, bounds="skip")(ids[:n]).any()
        batch = modules.TableBatchedEmbeddingBag([("int4", n, d)] * 2, mode="sum", bounds="skip")
        assert not batch(ids, torch.arange(3)).any()

    assert_compiles_once(run, [3, 0, 1, 64])
