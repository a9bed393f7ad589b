"""The rule for a matrix product with a quantized weight, and for the ops that follow it.

The product is spelled on a table of floats, and what follows it as `linalg.generic`s.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import fx

from ... import ir
from ..._dtypes import FLOATS, name_of
from .._ops import parse_layout
from .bags import get_table, import_lookup, import_table
from .builder import Refusal, require
from .dequantize import import_dequantize
from .nodes import (
    arguments,
    as_int,
    cast_source,
    is_row_major,
    is_same,
    is_same_shape,
    is_tensor,
    meta,
    op_name,
    operands,
    reshape_source,
)
from .region import Region
from .weights import before_transpose

#: The names of each op's query, weight and bias, and whether its weight is transposed.
_PRODUCTS = {
    "aten.mm": ("self", "mat2", None, True),
    "aten.bmm": ("self", "mat2", None, True),
    "aten.matmul": ("self", "other", None, True),
    "aten.addmm": ("mat1", "mat2", "self", True),
    "aten.linear": ("input", "weight", "bias", False),
    "aten.mv": ("vec", "self", None, False),
    "aten.addmv": ("vec", "mat", "self", False),
    "aten._weight_int8pack_mm": ("self", "mat2", None, False),
    "aten._weight_int4pack_mm_for_cpu": ("self", "mat2", None, False),
    "rowq.linear": ("input", "rows", "bias", False),
}

_ONE = "%one = arith.constant 1.0;"
_LOGISTIC = _ONE + "%n = arith.negf %a;%e = math.exp %n;%d = arith.addf %one, %e;"
_GATED = (
    _ONE + "%half = arith.constant 0.5;%h = arith.mulf %half, %a;%g = arith.addf %one, %f;"
    "%r = arith.mulf %h, %g"
)
#: By op and `approximate`, how %r follows from %a.
_ACTIVATIONS = {
    ("aten.relu", None): "%zero = arith.constant 0.0;%r = arith.maximumf %a, %zero",
    ("aten.tanh", None): "%r = math.tanh %a",
    ("aten.sigmoid", None): _LOGISTIC + "%r = arith.divf %one, %d",
    ("aten.silu", None): _LOGISTIC + "%r = arith.divf %a, %d",
    ("aten.gelu", "none"): "%k = arith.constant 0.70710678;%u = arith.mulf %k, %a;"
    "%f = math.erf %u;" + _GATED,
    ("aten.gelu", "tanh"): "%k = arith.constant 0.79788456;%c = arith.constant 0.044715;"
    "%a2 = arith.mulf %a, %a;%a3 = arith.mulf %a2, %a;%p = arith.mulf %c, %a3;"
    "%q = arith.addf %a, %p;%u = arith.mulf %k, %q;%f = math.tanh %u;" + _GATED,
}
_ARITHMETIC = {"aten.add": "%r = arith.addf %a, %b", "aten.mul": "%r = arith.mulf %a, %b"}


class _Chain(NamedTuple):
    """A product, and the steps from it to a later node."""

    product: fx.Node
    #: The body of each, and its other operand or None.
    steps: list[tuple[str, Any]]


def _reshapes(node: fx.Node) -> Iterator[fx.Node]:
    """`node` and what it is reshaped from, as long as that keeps the last dimension."""
    yield node
    while (source := reshape_source(node)) and len(node.users) <= 1:
        if not is_same_shape(meta(source).shape[-1:], meta(node).shape[-1:]):
            return
        node = source
        yield node


def _is_per_row(param: Any, scores: fx.Node) -> bool:
    """Whether `param` has one value, or one for each row of the table."""
    if not is_tensor(param):
        return isinstance(param, int | float) and abs(param) < 2.0**127
    *leading, last = (1, *meta(param).shape)
    return (
        param is not scores
        and meta(param).dtype == meta(scores).dtype
        and meta(param).ndim <= meta(scores).ndim
        and all(as_int(size) == 1 for size in leading)
        and (as_int(last) == 1 or is_same(last, meta(scores).shape[-1]))
    )


def _step_back(node: fx.Node, source: Any) -> fx.Node | None:
    """The op behind `source`, if nothing but `node` uses its result."""
    if not is_tensor(source) or not is_same_shape(meta(source).shape, meta(node).shape):
        return None
    found = next((n for n in _reshapes(source) if not reshape_source(n)), None)
    return found if found and len(source.users) == len(found.users) == 1 else None


def _find_sum_or_product(node: fx.Node, names: tuple[str, ...]) -> _Chain | None:
    """Each of `names` may stand between a product and `node`, the first of them last."""
    if op_name(node) in _PRODUCTS:
        return _Chain(node, [])
    found = operands(node, *names)
    # In 16 bits, PyTorch rounds after each step.
    if not found or meta(node).dtype != torch.float32 or found[2:] not in ([], [1]):
        return None
    for scores, param in (found[:2], found[1::-1]):
        inner = _step_back(node, scores)
        if inner and meta(inner).dtype == torch.float32 and _is_per_row(param, scores):
            chain = _find_sum_or_product(inner, names[names.index(op_name(node)) + 1 :])
            if chain and _can_take(chain.product, op_name(node)):
                return _Chain(chain.product, [*chain.steps, (_ARITHMETIC[op_name(node)], param)])
    return None


def _find_chain(node: fx.Node) -> _Chain | None:
    """activation(product * scale + bias), or a part of it."""
    body = op_name(node) and _ACTIVATIONS.get((op_name(node), arguments(node).get("approximate")))
    if not body:
        return _find_sum_or_product(node, tuple(_ARITHMETIC))
    if meta(node).dtype != torch.float32 and op_name(node) != "aten.relu":
        return None
    inner = _step_back(node, node.args[0])
    chain = inner and _find_sum_or_product(inner, tuple(_ARITHMETIC))
    return _Chain(chain.product, [*chain.steps, (body, None)]) if chain else None


def _get_operands(product: fx.Node) -> tuple[fx.Node, fx.Node | None, Any]:
    """The query, the table and the bias."""
    named = arguments(product)
    query, weight, bias, is_transposed = _PRODUCTS[op_name(product)]
    if op_name(product) == "aten.matmul" and meta(named[weight]).ndim == 1:
        return named[weight], named[query], None
    table = before_transpose(named[weight]) if is_transposed else named[weight]
    return named[query], table, named[bias] if bias else None


def _can_take(product: fx.Node, name: str) -> bool:
    """A product has one bias, and only bare codes can take a scale."""
    _, table, bias = _get_operands(product)
    if name == "aten.add":
        is_gathered = op_name(table) == "aten.embedding" or arguments(product).get("candidates")
        return bias is None and not is_gathered
    codes = cast_source(table)
    return bias is None and codes is not None and meta(codes).element_size() == 1


def _import_parameter(region: Region, param: Any) -> ir.Value:
    if not is_tensor(param):
        return region.constant(param, "float32")
    if as_int(meta(param).numel()) == 1:
        return region.parameter(param, (), None)
    return region.parameter(param, meta(param).shape[-1:], [1])


def _import_table(region: Region, product: fx.Node, table: fx.Node) -> dict[str, Any]:
    """The arguments of `ir.scaled_matmul` that give its table."""
    name, named = op_name(product), arguments(product)
    if name == "rowq.linear":
        return {
            "table": region.table(table),
            "format": parse_layout(named["format"]).format,
            "rows": region.ragged(named["candidates"]),
            "precision": named["precision"],
        }
    region.static(meta(table).shape[-1], "the table's width")
    if name == "aten._weight_int8pack_mm":
        scale = region.parameter(named["scales"], meta(table).shape[:1], [1])
        return {"table": region.operand(table), "scale": scale}
    if op_name(table) == "aten.embedding":
        return {"table": import_lookup(region, table)}
    return {"table": get_table(region, table)}


def _is_quantized(region: Region, table: Any) -> bool:
    """Whether `table` is made from codes, or is rows that are gathered from one that is."""
    if not is_tensor(table) or meta(table).ndim != 2:
        return False
    if gather := operands(table, "aten.embedding"):
        table = gather[0]
    return region.accepts(table, import_table)


def _import_chain(region: Region, node: fx.Node, chain: _Chain) -> ir.Value | None:
    """Spells `chain`, with a result in the shape of `node`."""
    product, name, named = chain.product, op_name(chain.product), arguments(chain.product)
    require("int4pack" not in name, "its int4 codes are interleaved across rows")
    query, table, bias = _get_operands(product)
    if name == "rowq.linear":
        # It is a kernel of RowQ's already.
        if not chain.steps or named["params"]:
            return None
    elif "int8pack" not in name and not _is_quantized(region, table):
        require(
            not _is_quantized(region, named[_PRODUCTS[name][1]]),
            "the sum runs down the columns of the codes, not along their rows",
        )
        return None
    assert table is not None
    require(named.get("beta", 1) == named.get("alpha", 1) == 1, "it has an alpha or a beta")
    require(name_of(meta(product).dtype) in FLOATS, f"the result is {meta(product).dtype}")

    leading = meta(node).shape[:-1]
    source = next((n for n in _reshapes(query) if is_same_shape(meta(n).shape[:-1], leading)), None)
    if source is None:
        return None
    width = region.static(meta(source).shape[-1], "the query's width")
    with region.counting_rows():
        options = _import_table(region, product, table)
    if bias is not None and name == "rowq.linear":
        options["add"] = region.ragged(bias)
    elif bias is not None:
        rows = meta(product).shape[-1:]
        is_vector = _is_per_row(bias, product) and is_same_shape(meta(bias).shape[-1:], rows)
        require(is_vector, "its bias is not one value for each row of the table")
        options["add"] = region.parameter(bias, rows, [1])

    is_codes = meta(source).dtype == torch.float32 and region.accepts(source, import_dequantize)
    x = region.inline(source, import_dequantize) if is_codes else region.operand(source)
    scores = ir.scaled_matmul(
        query=region.with_width(x, width), dtype=meta(product).dtype, **options
    )
    steps = [
        (body, None if param is None else _import_parameter(region, param))
        for body, param in chain.steps
    ]
    return region.elementwise(scores, steps) if steps else scores


def import_product(region: Region, node: fx.Node) -> ir.Value | None:
    """A product, or the last of the ops after one that can fuse with it."""
    if op_name(node) in _PRODUCTS:
        return _import_chain(region, node, _Chain(node, []))
    if name_of(meta(node).dtype) not in FLOATS or not meta(node).ndim:
        return None
    source = cast_source(node) or reshape_source(node)
    is_kept = source and is_same_shape(meta(source).shape[-1:], meta(node).shape[-1:])
    last = _step_back(source, source) if source and is_kept else node
    chain = last and _find_chain(last)
    if not chain or not is_row_major(meta(node)):
        return None
    try:
        # The product gives the reason when its own turn comes.
        if _import_chain(region.scratch(), node, chain) is None:
            return None
    except Refusal:
        return None
    scores = _import_chain(region, node, chain)
    return scores and region.cast(scores, meta(node).dtype)
