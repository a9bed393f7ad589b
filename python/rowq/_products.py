"""Queries scored against the rows of one table.

Kernels see the queries as one matrix, so their number and shape never cause a compile.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

from . import _native, ir
from ._affine import Quantized, run_reshaped
from ._arrays import Role, adopt, adopt_beside, check_kept, floats, integers, is_literal, rename
from ._calls import Fetch, declare, kernel
from ._dtypes import FLOATS, FP8, DTypeLike, name_of, to_choice, to_dtype, to_integer
from ._native import dispatch
from ._packed import PackedRows
from ._params import INTEGER_ZERO_POINT, SCALE, shape_of, to_single
from ._places import Array, Shape, place_of
from ._table import Storage, Table
from ._tracers import eager
from ._traversal import (
    TABLE_ROLES,
    TableLike,
    check_vector,
    declare_table,
    find_storage,
    run_on_table,
)

_CODES = ("int8", "uint8", *FP8)
_X = floats("x", is_differentiable=True)
#: What `_to_matrix` gives.
_QUERY_ROLES = (
    Role("x", FLOATS + _CODES),
    rename(SCALE, "the scale of x").optional(),
    rename(INTEGER_ZERO_POINT, "the zero point of x").optional(),
)
_ROWS = integers("rows").optional()
_BIAS = floats("bias", is_differentiable=True).optional()


def _declare(options: Any, operands: tuple[Any, ...]) -> dict[str, Any]:
    """Declares a table and a query, and gives the keywords that both builders take."""
    layout, precision, *_ = options
    table, *params, query, scale, zero_point = operands
    if to_choice(precision, "precision", ir.PRECISIONS) != "float32" and scale is not None:
        raise ValueError(f"x is quantized already, so it takes no precision; got {precision!r}")
    declare(query, layout.columns)
    declare(scale, 1)
    declare(zero_point, 1)
    return declare_table(layout, table, params) | {
        "table": table,
        "query": query,
        "query_scale": scale,
        "query_zero_point": zero_point,
        "precision": precision,
    }


@kernel(*TABLE_ROLES, *_QUERY_ROLES, _ROWS, _BIAS)
def _linear(options: Any, *operands: ir.Value) -> ir.Value:
    *_, activation, dtype = options
    rows, bias = operands[-2:]
    check_vector(rows, "rows")
    check_vector(bias, "bias")
    dtype = to_dtype(dtype or "float32", "out_dtype", FLOATS).name
    shared = _declare(options, operands[:-2])
    return ir.scaled_matmul(**shared, rows=rows, add=bias, activation=activation, dtype=dtype)


@_linear.fetches
def _plan_fetch(options: Any, arrays: Sequence[Array]) -> Fetch | None:
    def fetch(operands: tuple[Any, ...]) -> None:
        *_, rows, bias = operands
        _native.fetch_rows((*operands[: len(TABLE_ROLES)], bias), rows, None)

    return None if arrays[-2] is None else fetch


@kernel(*TABLE_ROLES, *_QUERY_ROLES)
def _topk(options: Any, *operands: ir.Value) -> list[ir.Value]:
    *_, metric, k = options
    return ir.scaled_topk(**_declare(options, operands), k=k, metric=metric)


def _split_codes(x: Quantized) -> tuple[Array, Any, Any]:
    """The codes, and parameters that are single values or one for each token."""
    scale, zero_point, _ = x._params
    if x.dtype not in _CODES:
        raise TypeError(f"a quantized x must have codes of {', '.join(_CODES)}; got {x.dtype}")
    if zero_point is not None and name_of(zero_point.dtype) in FLOATS:
        raise TypeError(f"the zero point of x must be an integer, got {name_of(zero_point.dtype)}")
    counts = shape_of(scale)
    if counts == (*x.shape[:-1], 1):
        return x.codes, scale, zero_point
    if math.prod(counts) != 1:
        raise ValueError(
            f"a quantized x of the shape {x.shape} must have one scale, or one for each token; "
            f"got a scale of the shape {counts}"
        )
    return x.codes, to_single(scale, "scale"), to_single(zero_point, "zero_point")


def check_columns(shape: Shape, columns: int) -> None:
    if not shape or shape[-1] != columns:
        message = f"the table has {columns} columns, but x has the shape {tuple(shape)}"
        raise ValueError(message) from None


def _to_matrix(x: Any, storage: Storage) -> tuple[Shape, tuple[Any, ...]]:
    """The shape of `x` without its columns, and the operands of a query of 2 dimensions."""
    params: Sequence[Any] = (None, None)
    if isinstance(x, Table):
        if not isinstance(x, Quantized):
            raise TypeError(f"x must be an array or a Quantized, got {x!r}; the table comes second")
        x, *params = _split_codes(x)
        for array in (x, *params):
            check_kept(array, "x")
    elif is_literal(x):
        x = adopt_beside(x, _X, place_of(storage.data))
    else:
        x = adopt(x, _X)
    shape, columns = tuple(x.shape), storage.layout.columns
    check_columns(shape, columns)
    if len(shape) != 2:
        x = x.reshape(-1, columns)
        if params[0] is not None:
            params = [param.reshape(-1, 1) if shape_of(param) else param for param in params]
    return shape[:-1], (x, *params)


def _count_scores(storage: Storage, bias: Array, rows: Array) -> int:
    """How many scores a query has. Names sizes that do not fit, which kernels cannot."""
    count = int(storage.data.shape[0])
    if bias is not None and (found := shape_of(adopt(bias, _BIAS))) != (count,):
        raise ValueError(
            f"bias must have the shape {(count,)}, with one element for each row of the table; "
            f"got {found}"
        ) from None
    if rows is None:
        return count
    if len(found := shape_of(adopt(rows, _ROWS))) != 1:
        raise ValueError(f"rows must have 1 dimension, got the shape {found}") from None
    return found[0]


def multiply(
    storage: Storage,
    x: Any,
    bias: Array,
    rows: Array,
    precision: str,
    activation: str | None,
    dtype: DTypeLike,
    out: Array = None,
) -> Array:
    """`linear`, for custom ops too."""
    layout, data, scale, zero, offset, factor = storage
    options = (layout, precision, activation, dtype)
    # A proxy of torch.fx has every attribute.
    if out is None and type(rank := getattr(x, "ndim", None)) is int and rank == 2:
        operands = (data, scale, zero, offset, factor, x, None, None, rows, bias)
        try:
            if (result := dispatch(_linear._calls, options, operands, ())) is not None:
                return result
        except ValueError:
            _to_matrix(x, storage)
            _count_scores(storage, bias, rows)
            raise
    leading, query = _to_matrix(x, storage)
    operands = (data, scale, zero, offset, factor, *query, rows, bias)
    if out is not None and len(leading) != 1:
        count = _count_scores(storage, bias, rows)
        run = functools.partial(run_on_table, _linear, options, operands)
        return run_reshaped(run, (math.prod(leading), count), (*leading, count), out)
    try:
        result = run_on_table(_linear, options, operands, out)
    except ValueError:
        _count_scores(storage, bias, rows)
        raise
    return result if len(leading) == 1 else result.reshape(*leading, result.shape[1])


@eager
def linear(
    x: Array | Quantized,
    table: TableLike,
    bias: Array = None,
    *,
    rows: Array = None,
    precision: str = "float32",
    activation: str | None = None,
    out_dtype: DTypeLike = None,
    out: Array = None,
) -> Array:
    """Computes `x @ table.T + bias`, without dequantizing the table.

    `x` has the shape [..., columns], and the result [..., rows]. `x` is floats, or a `Quantized`
    of 8-bit codes with one scale for each token or for all. `bias` has one element for each row
    of the table. With `rows`, only those rows are scored, in that order, and a bad one raises
    `IndexError`. `precision` is "float32", or "int16" or "int8" to round `x` first. `activation`
    is "relu", "sigmoid", "tanh", "silu", "gelu" or "gelu_tanh". The result is float32 by default.
    """
    storage = table._storage if type(table) is PackedRows else find_storage(table)
    return multiply(storage, x, bias, rows, precision, activation, out_dtype, out)


@eager
def topk(
    x: Array | Quantized,
    table: TableLike,
    k: int,
    *,
    metric: str = "dot",
    precision: str = "float32",
) -> tuple[Array, Array]:
    """The `k` best scores of each query in `x` and their rows, as float32 and int64 [..., k].

    `metric` is "dot" or "cosine", greatest first, or "l2", which is the squared distance, least
    first. Ties go to the lower row, and NaN ranks last. `x` and `precision` are as for `linear`.
    """
    storage = find_storage(table)
    leading, query = _to_matrix(x, storage)
    k, count = to_integer(k, "k"), storage.data.shape[0]
    if not 1 <= k <= count:
        raise ValueError(f"k must be from 1 to the table's {count} rows, got {k}")
    options = (storage.layout, precision, metric, k)
    scores, indices = run_on_table(_topk, options, storage[1:] + query, None)
    if len(leading) == 1:
        return scores, indices
    return scores.reshape(*leading, k), indices.reshape(*leading, k)
