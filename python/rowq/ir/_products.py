"""Builders for the ops that score queries against a table."""

from collections.abc import Sequence

from .._dtypes import DTypeLike, to_choice, to_integer
from ._builder import Block, Shape, Value, clause, code_of, join, refine
from ._clauses import spell_output, spell_table
from ._format import RowFormat

PRECISIONS = ("float32", "int16", "int8")
ACTIVATIONS = ("relu", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh")
METRICS = ("dot", "cosine", "l2")


def _query(operands: tuple[Value, Value | None, Value | None], precision: str) -> tuple[str, Shape]:
    """The syntax of a query, and its shape without the columns."""
    query, scale, zero_point = operands
    if scale is None and zero_point is not None:
        raise ValueError("query_zero_point needs query_scale")
    syntax = f" query({query})"
    if scale is not None:
        syntax += f" dequantize {code_of(query.dtype)} ({join(scale, zero_point)})"
    syntax += f" precision <{to_choice(precision, 'precision', PRECISIONS)}>"
    return syntax, refine(query.shape[:-1], scale, zero_point)


def scaled_matmul(
    table: Value,
    query: Value,
    *,
    format: RowFormat | None = None,
    scale: Value | None = None,
    zero_point: Value | None = None,
    bias: Value | None = None,
    tensor_scale: Value | None = None,
    block: Block | None = None,
    round_table: DTypeLike = None,
    query_scale: Value | None = None,
    query_zero_point: Value | None = None,
    precision: str = "float32",
    rows: Value | None = None,
    add: Value | None = None,
    activation: str | None = None,
    round_result: DTypeLike = None,
    dtype: DTypeLike = "float32",
    out_scale: Value | None = None,
    out_zero_point: Value | None = None,
    out_range: Sequence[int] | None = None,
    out_formula: str = "reciprocal",
) -> Value:
    """`rowq.scaled_matmul`. The table is given as for `scaled_embedding_bag`.

    `bias` is a parameter of the table, and `add` is what a linear layer calls its bias. With
    `query_scale`, the query is codes.
    """
    stored = (table, scale, tensor_scale, zero_point, bias)
    queries = (query, query_scale, query_zero_point)
    query_syntax, leading = _query(queries, precision)
    if activation is not None:
        activation = to_choice(activation, "activation", ACTIVATIONS)
    syntax = (
        f"rowq.scaled_matmul {spell_table(stored, format, block, round_table)}{query_syntax}"
        f"{clause('rows({})', rows)}{clause('add({})', add)}{clause('activation <{}>', activation)}"
        + spell_output(round_result, dtype, out_scale, out_zero_point, out_range, out_formula)
    )
    scored = refine(table.shape[:1], add) if rows is None else rows.shape[:1]
    operands = (*stored, *queries, rows, add, out_scale, out_zero_point)
    return table.function.append(syntax, operands, (dtype, leading + scored))[0]


def scaled_topk(
    table: Value,
    query: Value,
    k: int,
    *,
    metric: str = "dot",
    format: RowFormat | None = None,
    scale: Value | None = None,
    zero_point: Value | None = None,
    bias: Value | None = None,
    tensor_scale: Value | None = None,
    block: Block | None = None,
    round_table: DTypeLike = None,
    query_scale: Value | None = None,
    query_zero_point: Value | None = None,
    precision: str = "float32",
) -> list[Value]:
    """`rowq.scaled_topk`: the scores and the indices. Operands are as for `scaled_matmul`."""
    stored = (table, scale, tensor_scale, zero_point, bias)
    queries = (query, query_scale, query_zero_point)
    query_syntax, leading = _query(queries, precision)
    if (k := to_integer(k, "k")) < 1:
        raise ValueError(f"k must be at least 1, got {k}")
    syntax = (
        f"rowq.scaled_topk <{to_choice(metric, 'metric', METRICS)}> {k} "
        f"{spell_table(stored, format, block, round_table)}{query_syntax}"
    )
    shape = (*leading, k)
    return table.function.append(syntax, stored + queries, ("float32", shape), ("int64", shape))
