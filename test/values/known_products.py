"""Products and rankings whose results are written out. They judge the interpreter too."""

import numpy as np

from .known import INT8, W
from .program import Dynamic

NAN, INF = np.nan, np.inf
X = [[1, 0, 0, 0], [1, -1, 0.5, 2]]

# Queries, further operands and the result.
LINEAR = {
    "every_row": (X, {}, [[0, 1, -5, 2], [510, -245.5, 134, 328.5]]),
    # The addend belongs to the table's rows, not to the candidates.
    "candidates": (
        X,
        {"rows": [3, 1, 3], "add": [10, 20, 30, 40]},
        [[42, 21, 42], [368.5, -225.5, 368.5]],
    ),
    "no_candidates": (X, {"rows": []}, [[], []]),
    "no_queries": (np.zeros((0, 4)), {}, np.zeros((0, 4))),
    "bad_without_queries": (np.zeros((0, 4)), {"rows": [9]}, "index 9 at position 0"),
    "nan_stays_in_its_query": ([[NAN, 0, 0, 0], X[0]], {}, [[NAN] * 4, [0, 1, -5, 2]]),
    "bad_candidate": (X, {"rows": [0, 4]}, "index 4 at position 1 is out of range for 4 rows"),
    "negative_candidate": (X, {"rows": [-1]}, "index -1 at position 0"),
}


def packed(p):
    """Every row of W spans 255, so int8 holds it exactly."""
    rows = p.op(f"rowq.quantize_rowwise {INT8} {p.input(W, 'f32')}", INT8.packed((Dynamic(4),)))
    return f"{rows} format {INT8}"


def floats(p, values):
    return f"{p.input(values, 'f32')} code <f32>"


def queries(p, values, element="f32"):
    """A static number of them compiles sooner."""
    return p.input(values, element, np.shape(values))


def multiply(p, table, query, clauses, expected, error=0):
    text = f"rowq.scaled_matmul {table} query({query}) {clauses}"
    result = p.op(text, ((query.shape[0], Dynamic()), "f32"))
    p.returns(result, expected=expected, tolerance=lambda _: error)


def linear(p, c):
    x, more, expected = LINEAR[c.pick("line", LINEAR)]
    text = ""
    for name, element in (("rows", "i32"), ("add", "f32")):
        text += f" {name}({p.input(more[name], element)})" if name in more else ""
    multiply(p, packed(p), queries(p, x), text, expected)
    if isinstance(expected, str):
        p.error = IndexError, expected


def rounded_query(p, c):
    """The identity gives a query back. Each block has a step of its own, and ties go to even."""
    precision = c.pick("precision", ["int16", "int8"])
    top = {"int16": 32767, "int8": 127}[precision]
    given, rounded = np.zeros((2, 3, 35))
    given[0, :5], rounded[0, :5] = [-top, 0.5, 1.5, 2.5, -0.75], [-top, 0, 2, 2, -1]
    given[0, 32:], rounded[0, 32:] = [top / 4, 0.3, -0.125], [top / 4, 0.25, 0]
    given[1, 33], rounded[1] = INF, NAN
    table = f"{p.input(np.eye(35), 'i8')} code <i8>"
    multiply(p, table, queries(p, given), f"precision <{precision}>", rounded)


def query_codes(p, c):
    codes = queries(p, np.array([[201, 200, 200, 200], [12, 8, 11, 14]], np.uint8), "i8")
    scales, zeros = p.input([[1], [0.5]], "f32"), p.input([[200], [10]], "i32")
    multiply(p, packed(p), codes, f"dequantize <u8> ({scales}, {zeros})", LINEAR["every_row"][-1])


def activations(p, c):
    """The results are PyTorch's, in float64."""
    inputs = [-1000, -2, 0, 0.5, 1000, NAN]
    table, one = floats(p, np.reshape(inputs, (-1, 1))), queries(p, [[1]])
    for name, results in {
        "relu": [0, 0, 0, 0.5, 1000, NAN],
        "sigmoid": [0, 0.1192029, 0.5, 0.6224593, 1, NAN],
        "tanh": [-1, -0.9640276, 0, 0.4621172, 1, NAN],
        "silu": [0, -0.2384058, 0, 0.3112297, 1000, NAN],
        "gelu": [0, -0.04550026, 0, 0.3457312, 1000, NAN],
        "gelu_tanh": [0, -0.04540231, 0, 0.345714, 1000, NAN],
    }.items():
        error = 2.0**-18 * np.fmax(1, np.abs(inputs))
        multiply(p, table, one, f"activation <{name}>", [results], error)


RANKED = [
    [NAN, 1],
    [3, 4],
    [0, 0],
    [-3, -4],
    [6, 8],
    [3, 4],
    [INF, 0],
    [-4, 3],
    [-INF, 0],
    [0, NAN],
]
# The rows from best to worst against (3, 4), and their scores.
RANKINGS = {
    "dot": ([6, 4, 1, 5, 2, 7, 3, 8, 0, 9], [INF, 50, 25, 25, 0, 0, -25, -INF, NAN, NAN]),
    "cosine": ([1, 4, 5, 2, 7, 3, 0, 6, 8, 9], [1, 1, 1, 0, 0, -1, NAN, NAN, NAN, NAN]),
    "l2": ([1, 5, 2, 4, 7, 3, 6, 8, 0, 9], [0, 0, 25, 25, 50, 100, INF, INF, NAN, NAN]),
}


def rank(p, metric, k, table):
    text = (
        f"rowq.scaled_topk <{metric}> {k} {floats(p, table)} query({p.input([3, 4], 'f32', (2,))})"
    )
    return p.op(text, ((k,), "f32"), ((k,), "i64"))


def ranking(p, c):
    metric = c.pick("metric", RANKINGS)
    rows, expected = RANKINGS[metric]
    # The second cuts between two NaNs.
    for k in (1, 9):
        scores, indices = rank(p, metric, k, RANKED)
        p.returns(
            scores, expected=expected[:k], tolerance=lambda _: 2.0**-22 * (metric == "cosine")
        )
        p.returns(indices, expected=rows[:k])


def too_few_rows(p, c):
    p.returns(*rank(p, "dot", 11, RANKED))
    p.error = ValueError, "k is 11, but the table has only 10 rows"
