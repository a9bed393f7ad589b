"""rowq.linear and rowq.topk. test/values has the arithmetic of their kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_tables import MAKERS
from support import ROOT, W, assert_same_bits, kernels_made, normal, run_python, to_numpy
from table_support import on_every_device, put

import rowq

TABLE = rowq.quantize_rows(W, "int8")
#: Products of these small integers are exact in any order.
X = np.float32([[1, 0, -1, 2], [0, 3, 1, 0], [-2, 1, 0, 1]])
BIAS = np.float32([1, -2000, 3, 4])
SCORES = X @ W.T


def assert_scores(found, x, table):
    """Within the documented bound. No code or bias here is 4 times its row's largest value."""
    x, values = np.float64(x), np.float64(table.dequantize())
    limit = (x.shape[-1] + 16) * 2.0**-22 * np.outer(abs(x).sum(1), abs(values).max(1))
    assert (abs(to_numpy(found) - x @ values.T) <= limit).all()


def check_table(name):
    table = MAKERS[name]()
    x = normal(3, table.shape[1])
    scores = rowq.linear(x, table)
    assert_scores(scores, x, table)
    best, rows = rowq.topk(x, table, 2)
    assert_array_equal(rows, np.argsort(-scores, kind="stable")[:, :2])
    assert_array_equal(best, np.take_along_axis(scores, rows, 1))


def test_every_table_reaches_the_ops():
    """In the interpreter, which compiles nothing."""
    code = """
        import sys
        sys.path.append(sys.argv[1])
        from test_products import MAKERS, check_table
        for name in MAKERS:
            check_table(name)
    """
    run_python(code, ROOT / "test", ROWQ_CPU_TARGET="interpreter")


@pytest.mark.parametrize("name", ["row codes", "codes with a short group", "one scale"])
def test_tables_with_separate_parameters(name):
    check_table(name)


def test_a_table_of_floats():
    assert_same_bits(rowq.linear(X, W), SCORES)
    assert_same_bits(rowq.linear(X.tolist(), W.tolist()), SCORES)


@on_every_device
def test_devices(device):
    table, x = put(TABLE, device), put(X.reshape(3, 1, 4), device)
    found = rowq.linear(x, table, put(BIAS, device), rows=[3, 1, 3])
    assert type(found) is type(x)
    assert_same_bits(found, (SCORES + BIAS)[:, None, [3, 1, 3]])
    assert_same_bits(rowq.linear(X[0], table, BIAS, rows=[2]), (SCORES + BIAS)[0, [2]])
    with pytest.raises(IndexError, match="4 at position 1"):
        to_numpy(rowq.linear(x, table, put(BIAS, device), rows=[0, 4]))
    scores, rows = rowq.topk(x, table, 2)
    assert_same_bits(rows, np.argsort(-SCORES)[:, None, :2])
    assert_same_bits(scores, -np.sort(-SCORES)[:, None, :2])


def test_no_shape_causes_a_compile():
    def run(leading, count):
        x = np.resize(X, (*leading, 4))
        values = np.resize(W, (count, 4))
        table = rowq.PackedRows(np.resize(TABLE.data, (count, 12)), "int8", columns=4)
        assert_same_bits(rowq.linear(x, table), x @ values.T)
        if count > 1:
            scores, rows = rowq.topk(x, table, 2)
            assert_same_bits(rows, np.argsort(-x @ values.T, kind="stable")[..., :2])
            assert scores.shape == (*leading, 2)

    run((2,), 4)
    before = kernels_made()
    for leading in ((), (0,), (1,), (70,), (2, 3), (2, 0, 3), (1, 1, 1, 5)):
        for count in (0, 1, 2, 1001):
            run(leading, count)
    assert kernels_made() == before


def test_no_row_count_causes_a_compile_with_a_scale_for_each_row():
    def run(count):
        codes, scale = np.ones((count, 6), "i1"), np.arange(count, dtype="f4")[:, None]
        assert_array_equal(rowq.linear([1] * 6, rowq.Quantized(codes, scale)), 6 * scale[:, 0])

    run(3)
    before = kernels_made()
    for count in (1, 0, 6):
        run(count)
    assert kernels_made() == before


def test_options():
    found = rowq.linear(X.astype("f2"), TABLE, BIAS, activation="relu", out_dtype="float16")
    assert_same_bits(found, np.maximum(SCORES + BIAS, 0).astype("f2"))
    # Beside 127, the step of an 8-bit query is 1.
    found = rowq.linear([127, 0.75, 0.25, 0], TABLE, precision="int8")
    assert_allclose(found, W @ np.float32([127, 1, 0, 0]), 1e-6)
    assert rowq.linear(X, TABLE, BIAS, rows=[]).shape == (3, 0)


def test_metrics():
    cosines = SCORES / np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(W, axis=1))
    distances = ((X[:, None] - W) ** 2).sum(2)
    for metric, expected, sign in (("cosine", cosines, -1), ("l2", distances, 1)):
        scores, rows = rowq.topk(X, TABLE, 4, metric=metric)
        assert_same_bits(rows, np.argsort(sign * expected))
        assert_allclose(scores, np.take_along_axis(expected, rows, 1), 1e-5)


def test_ties_and_nan():
    values = np.float32([[np.nan, 0], [1, 0], [-np.inf, 0], [2, 0], [1, 0], [np.nan, 0]])
    scores, rows = rowq.topk([[1, 0], [np.nan, 0]], values, 6)
    assert rows.tolist() == [[3, 1, 4, 2, 0, 5], [0, 1, 2, 3, 4, 5]]
    assert_array_equal(scores, [[2, 1, 1, -np.inf, np.nan, np.nan], [np.nan] * 6])
    assert np.isnan(rowq.linear([[0, np.nan, 0, 0], X[0]], TABLE)).sum(1).tolist() == [4, 0]


def test_quantized_queries():
    codes, steps = np.uint8(X + 5).reshape(3, 1, 4), np.float32([1, 2, 4]).reshape(3, 1, 1)
    x = rowq.Quantized(codes, steps, np.full((3, 1, 1), 5, "u1"))
    assert_same_bits(rowq.linear(x, TABLE), SCORES[:, None] * steps)
    before = kernels_made()
    assert_same_bits(rowq.linear(x[1], TABLE), 2 * SCORES[1:2])
    one = rowq.Quantized(codes[2, 0], steps[2, 0], np.uint8([5]))
    assert_same_bits(rowq.linear(one, TABLE), 4 * SCORES[2])
    assert kernels_made() == before
    assert_same_bits(rowq.linear(rowq.Quantized(np.int8(X), [[0.5]]), TABLE), SCORES / 2)
    fp8 = rowq.quantize(X, 0.5, dtype="float8_e4m3fn")
    assert_same_bits(rowq.topk(fp8, TABLE, 1)[0], SCORES.max(1, keepdims=True))


@pytest.mark.parametrize("leading", [(), (3,), (3, 1)])
def test_out(leading):
    x, expected = np.resize(X, (*leading, 4)), np.resize(SCORES, (*leading, 4))
    for out in (np.zeros((*leading, 4), "f4"), np.zeros((*leading, 8), "f4")[..., ::2]):
        assert rowq.linear(x, TABLE, out=out) is out
        assert_array_equal(out, expected)
    for out, error, message in [
        (x, ValueError, "out overlaps x"),
        (np.zeros((*leading, 5), "f4"), ValueError, "5"),
        (np.zeros((*leading, 4)), TypeError, "got float64"),
        (np.broadcast_to(x, x.shape), ValueError, "read-only"),
        (np.ma.zeros(x.shape, "f4"), TypeError, "masked"),
    ]:
        with pytest.raises(error, match=message):
            rowq.linear(x, TABLE, out=out)


@pytest.mark.parametrize("queries", [5, 70])
def test_every_thread_count_gives_the_same_bits(queries):
    # Each row comes many times, so ties cross the threads' parts.
    table = rowq.quantize_rows(np.tile(normal(200, 384), (40, 1)), "int8")
    x = normal(queries, 384, seed=1)
    before, results = rowq.get_num_threads(), []
    try:
        for count in (1, 2, 7):
            rowq.set_num_threads(count)
            results.append((rowq.linear(x, table), *rowq.topk(x, table, 50)))
    finally:
        rowq.set_num_threads(before)
    assert_scores(results[0][0], x, table)
    assert_same_bits(results[0][2], np.argsort(-results[0][0], kind="stable")[:, :50])
    for result in results[1:]:
        for found, expected in zip(result, results[0]):
            assert_same_bits(found, expected)


def test_the_memory_of_topk_does_not_grow_with_the_rows():
    run_python(r"""
        import re
        import numpy as np
        import rowq

        def peak():
            return int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) << 10

        table = rowq.PackedRows(np.ones((4_000_000, 12), "u1"), "int8", columns=4)
        x = np.ones((3, 4), "f4")
        calls = {"topk": lambda t: rowq.topk(x, t, 2), "linear": lambda t: rowq.linear(x, t)}
        for name, call in calls.items():
            call(table[:200_000])
            before = peak()
            call(table)
            growth = peak() - before
            assert (growth > 2 << 20) == (name == "linear"), (name, growth)
    """)


GROUPED = rowq.Quantized(np.int8(X), np.ones((3, 2), "f4"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": X[:, :3].copy()}, ValueError, r"4 columns, but x has the shape \(3, 3\)"),
        ({"x": np.ones((1, 2, 8), "f4")}, ValueError, r"x has the shape \(1, 2, 8\)"),
        ({"x": 1.0}, ValueError, r"x has the shape \(\)"),
        ({"x": np.int8(X)}, TypeError, "x must be an array of float32.*got int8"),
        ({"x": np.ma.array(X)}, TypeError, "x is a masked array"),
        ({"x": TABLE, "table": X}, TypeError, "the table comes second"),
        ({"x": GROUPED}, ValueError, r"one for each token; got a scale of the shape \(3, 2\)"),
        ({"x": rowq.Quantized(np.int8(X), 1.0, dtype="int4")}, TypeError, "got int4"),
        ({"x": rowq.Quantized(np.int8(X), 1.0, 0.5)}, TypeError, "must be an integer"),
        ({"x": rowq.Quantized(np.int8(X), 1.0), "precision": "int8"}, ValueError, "already"),
        ({"table": W[0]}, ValueError, r"table must have 2 dimensions.*\(4,\)"),
        ({"precision": "int4"}, ValueError, "got 'int4'"),
        ({"precision": ["int8"]}, ValueError, r"got \['int8'\]"),
    ],
)
def test_bad_queries(arguments, error, message):
    for call in (rowq.linear, lambda **arguments: rowq.topk(k=2, **arguments)):
        call(x=X, table=TABLE)
        with pytest.raises(error, match=message):
            call(**{"x": X, "table": TABLE} | arguments)


@pytest.mark.parametrize("x", [X, X[0]], ids=["matrix", "vector"])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bias": BIAS[:2]}, ValueError, r"bias must have the shape \(4,\).*got \(2,\)"),
        ({"bias": BIAS[None]}, ValueError, r"got \(1, 4\)"),
        ({"bias": np.ma.array(BIAS)}, TypeError, "bias is a masked array"),
        ({"rows": np.array([0, 4])}, IndexError, "4 at position 1 .* 4 rows"),
        ({"rows": [-1]}, IndexError, "-1 at position 0"),
        ({"rows": [2**70]}, IndexError, str(2**70)),
        ({"rows": [[0]]}, ValueError, r"rows must have 1 dimension.*\(1, 1\)"),
        ({"rows": [0.5]}, TypeError, "0.5"),
        ({"activation": "elu"}, ValueError, "got 'elu'"),
        ({"out_dtype": "int8"}, ValueError, "got 'int8'"),
    ],
)
def test_bad_options_of_linear(x, arguments, error, message):
    good = {"bias": BIAS, "rows": np.array([0, 1])}
    rowq.linear(x, TABLE, **good)
    with pytest.raises(error, match=message):
        rowq.linear(x, TABLE, **good | arguments)


def test_bad_options_of_topk():
    rowq.topk(X, TABLE, 2)
    for k in (0, -1, 5, 2**70):
        with pytest.raises(ValueError, match=f"from 1 to the table's 4 rows, got {k}"):
            rowq.topk(X, TABLE, k)
    for k in (2.0, True, None):
        with pytest.raises(TypeError, match=f"k must be an integer, got {k}"):
            rowq.topk(X, TABLE, k)
    with pytest.raises(ValueError, match="0 rows, got 1"):
        rowq.topk(X, TABLE[:0], 1)
    with pytest.raises(ValueError, match="got 'l1'"):
        rowq.topk(X, TABLE, 2, metric="l1")


def test_tensors():
    torch = pytest.importorskip("torch")
    x, bias = torch.from_numpy(X), torch.from_numpy(BIAS)
    table = TABLE.map_arrays(torch.from_numpy)
    for query, rows in ((x, TABLE), (X.tolist(), table), (x.T.contiguous().T, table)):
        assert rowq.linear(query, rows).equal(torch.from_numpy(SCORES))
    assert rowq.topk(x[0], table, 2)[1].equal(torch.from_numpy(SCORES[0]).topk(2).indices)

    operands = {"x": x, "table": torch.from_numpy(W), "bias": bias}
    assert_same_bits(rowq.linear(**operands), SCORES + BIAS)
    for name, tensor in operands.items():
        trained = operands | {name: tensor.clone().requires_grad_()}
        with pytest.raises(ValueError, match=f"{name} requires grad"):
            rowq.linear(**trained)
        with torch.no_grad():
            assert_same_bits(rowq.linear(**trained), SCORES + BIAS)
    with pytest.raises(ValueError, match="x requires grad"):
        rowq.topk(x.clone().requires_grad_(), table, 2)
