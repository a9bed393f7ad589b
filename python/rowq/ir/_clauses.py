"""The syntax that ops on a quantized table share: the table, and what becomes of a result."""

from collections.abc import Sequence

from .._dtypes import DTypeLike, to_dtype
from ._affine import formula_clause
from ._builder import Block, Value, block_clause, clause, code_of, join, range_clause
from ._format import RowFormat


def _type_clause(keyword: str, dtype: DTypeLike) -> str:
    return "" if dtype is None else f" {keyword} {to_dtype(dtype, keyword).mlir}"


def spell_table(
    operands: tuple[Value, Value | None, Value | None, Value | None, Value | None],
    format: RowFormat | None,
    block: Block | None,
    round_table: DTypeLike,
) -> str:
    table, scale, tensor_scale, zero_point, bias = operands
    return (
        f"{table}"
        + (f" code {code_of(table.dtype)}" if format is None else f" format {format}")
        + f"{clause('scale({})', join(scale, tensor_scale) or None)}"
        f"{clause('zero_point({})', zero_point)}{clause('bias({})', bias)}{block_clause(block)}"
        f"{_type_clause('round_table', round_table)}"
    )


def spell_output(
    round_result: DTypeLike,
    dtype: DTypeLike,
    scale: Value | None,
    zero_point: Value | None,
    code_range: Sequence[int] | None,
    formula: str,
) -> str:
    syntax = _type_clause("round_result", round_result)
    if scale is not None:
        syntax += f" quantize {code_of(dtype)} ({join(scale, zero_point)})"
    return syntax + range_clause(code_range) + formula_clause(formula)
