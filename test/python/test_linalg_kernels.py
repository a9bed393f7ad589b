"""Other dialects' linalg ops on a CPU, at sizes that take many tasks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_same_bits, normal

import rowq

SOURCE = """
!m = tensor<?x?xf32>
!v = tensor<?xf32>
!c = tensor<?x?x?xf32>
func.func @matmul(%x: !m, %w: !m, %start: !m) -> !m {
  %y = linalg.matmul ins(%x, %w : !m, !m) outs(%start : !m) -> !m
  return %y : !m
}
func.func @linear(%x: !m, %w: !m, %start: !m) -> !m {
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : !m, !m) outs(%start : !m) -> !m
  return %y : !m
}
func.func @batch(%x: !c, %w: !c, %start: !c) -> !c {
  %y = linalg.batch_matmul ins(%x, %w : !c, !c) outs(%start : !c) -> !c
  return %y : !c
}
func.func @softmax(%x: !m) -> !m {
  %y = linalg.softmax dimension(1) ins(%x : !m) outs(%x : !m) -> !m
  return %y : !m
}
func.func @column_sums(%x: !m, %start: !v) -> !v {
  %y = linalg.reduce { arith.addf } ins(%x : !m) outs(%start : !v) dimensions = [0]
  return %y : !v
}
func.func @squares(%x: !m) -> !m {
  %y = arith.mulf %x, %x : !m
  return %y : !m
}
func.func @powers(%x: !m, %n: index) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%power = %x) -> !m {
    %product = linalg.matmul ins(%power, %x : !m, !m) outs(%power : !m) -> !m
    %next = arith.subf %product, %x : !m
    scf.yield %next : !m
  }
  return %y : !m
}
func.func @quotients(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %sum = arith.addi %x, %y : tensor<?xi32>
  %q = arith.divsi %sum, %y : tensor<?xi32>
  %unused = arith.divsi %y, %x : tensor<?xi32>
  return %q : tensor<?xi32>
}
func.func @corner(%like: tensor<?x0xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %n = tensor.dim %like, %c0 : tensor<?x0xf32>
  %empty = tensor.empty(%n, %n) : tensor<?x?x2xf32>
  %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<?x?x2xf32>) -> tensor<?x?x2xf32>
  %c1 = arith.constant 1 : index
  %y = tensor.extract %ones[%c1, %c1, %c1] : tensor<?x?x2xf32>
  return %y : f32
}
"""


@pytest.fixture(scope="module")
def compiled():
    return rowq.compile(SOURCE)


def run(function, *arguments):
    """The result, which must have the same bits on one thread and on three."""
    before, results = rowq.get_num_threads(), []
    try:
        for threads in (1, 3):
            rowq.set_num_threads(threads)
            results.append(function(*arguments))
    finally:
        rowq.set_num_threads(before)
    assert_same_bits(*results)
    return results[0]


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 700, 900),
        (3, 129, 4100),
        (4, 1, 1),
        (257, 531, 203),
        (1000, 5, 70),
        (9, 0, 9),
        (0, 4, 4),
    ],
)
def test_products(compiled, rows, depth, columns):
    x, w, start = normal(rows, depth), normal(depth, columns, seed=1), normal(rows, columns, seed=2)
    expected = x.astype("f8") @ w + start
    assert_allclose(run(compiled.matmul, x, w, start), expected, atol=3e-4)
    assert_allclose(run(compiled.linear, x, w.T.copy(), start), expected, atol=3e-4)


@pytest.mark.parametrize("shape", [(300, 27, 16, 27), (3, 300, 40, 70), (500, 2, 33, 9)])
def test_batches_of_products(compiled, shape):
    count, rows, depth, columns = shape
    x, w = normal(count, rows, depth), normal(count, depth, columns, seed=1)
    start = normal(count, rows, columns, seed=2)
    assert_allclose(run(compiled.batch, x, w, start), x.astype("f8") @ w + start, atol=1e-4)


def test_what_is_not_finite_stays_in_its_row_and_column(compiled):
    x, w = normal(13, 20), normal(20, 21, seed=1)
    x[-1, -1], w[0, -1] = np.inf, np.nan
    for found in (
        compiled.matmul(x, w, np.zeros((13, 21), "f4")),
        compiled.linear(x, w.T.copy(), np.zeros((13, 21), "f4")),
    ):
        assert_allclose(found, np.einsum("mk,kn->mn", x, w), atol=1e-4)


@pytest.mark.parametrize("shape", [(3000, 83), (2, 100_003)])
def test_rows_and_columns(compiled, shape):
    x = normal(*shape)
    powers = np.exp(x.astype("f8"))
    assert_allclose(run(compiled.softmax, x), powers / powers.sum(1, keepdims=True), rtol=2e-5)
    assert_allclose(run(compiled.column_sums, x, x[0]), x.sum(0, "f8") + x[0], atol=2e-3)
    assert_same_bits(run(compiled.squares, x), x * x)


def test_rows_without_columns_take_no_time(compiled):
    assert compiled.squares(np.empty((2**50, 0), "f4")).shape == (2**50, 0)


def test_sizes_are_still_checked(compiled):
    with pytest.raises(ValueError, match="has size 7, expected 8"):
        compiled.matmul(normal(5, 8), normal(7, 9), normal(5, 9))


def test_kernels_in_a_loop(compiled):
    x = expected = normal(40, 40) / 8
    for _ in range(3):
        expected = expected @ x + expected - x
    assert_allclose(run(compiled.powers, x, 3), expected, atol=1e-5)


def test_divisions_are_still_checked(compiled):
    x = np.arange(1, 200_001, dtype="i4")
    y = x[::-1].copy()
    assert_same_bits(run(compiled.quotients, x, y), (x + y) // y)
    y[150_000] = 0
    for arguments in [(x, y), (y, x)]:
        with pytest.raises(ValueError, match="divides by zero"):
            compiled.quotients(*arguments)


def test_rows_that_cannot_be_counted_get_no_memory(compiled):
    assert compiled.corner(np.empty((2, 0), "f4")) == 1
    with pytest.raises((ValueError, rowq.DeviceError), match="memory"):
        compiled.corner(np.empty((2**32, 0), "f4"))
