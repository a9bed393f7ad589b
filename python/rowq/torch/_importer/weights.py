"""Finds the table behind the right operand of a matrix product, which is its transpose."""

from typing import Any

import torch
from torch import fx

from ..._dtypes import name_of
from .affine import STORED
from .nodes import arguments, as_int, cast_source, is_same, is_tensor, meta, op_name, operands

#: Ops whose result always shares its operand's memory, from the first element on.
_VIEWS = (
    "aten.t",
    "aten.numpy_T",
    "aten.mT",
    "aten.transpose",
    "aten.permute",
    "aten.expand",
    "aten.view",
    "aten._unsafe_view",
    "aten.squeeze",
    "aten.unsqueeze",
    "aten.alias",
    "aten.detach",
)


def _is_transpose(view: torch.Tensor, table: torch.Tensor) -> bool:
    """Whether each matrix of `view`, which is a view of `table`, is its transpose."""
    if table.ndim != 2 or view.ndim < 2 or view.dtype != table.dtype:
        return False
    strides = (*[0] * (view.ndim - 2), *reversed(table.stride()))
    return all(map(is_same, view.shape[-2:], reversed(table.shape))) and all(
        as_int(size) == 1 or is_same(stride, wanted)
        for size, stride, wanted in zip(view.shape, view.stride(), strides)
    )


def before_transpose(view: Any) -> fx.Node | None:
    """The matrix of which `view` is the transpose, repeated for each batch if it has any."""
    node = view
    while found := operands(node, *_VIEWS):
        node = found[0]
        if _is_transpose(meta(view), meta(node)):
            table: fx.Node = node
            return table
    return None


def _find_leaves(node: Any, depth: int = 4) -> list[fx.Node] | None:
    """The matrices, if `node` is casts, differences and products of their transposes."""
    if not isinstance(node, fx.Node) or (is_tensor(node) and meta(node).ndim == 0):
        return []
    if not is_tensor(node) or meta(node).ndim != 2:
        return None
    if table := before_transpose(node):
        return [table]
    if depth == 0 or not (cast_source(node) or op_name(node) in ("aten.mul", "aten.sub")):
        return None
    found = [_find_leaves(source, depth - 1) for source in node.all_input_nodes]
    return None if None in found else [leaf for leaves in found for leaf in leaves or ()]


def _transpose(node: fx.Node) -> fx.Node:
    """Adds the ops of `node` again, on the matrices that `_find_leaves` finds."""
    if meta(node).ndim == 0:
        return node
    if table := before_transpose(node):
        return table
    return _add(node.graph.node_copy(node, _transpose), node)


def _add(new: fx.Node, transposed: fx.Node) -> fx.Node:
    new.meta = {**transposed.meta, "val": meta(transposed).t()}
    return new


def move_transpose_last(product: fx.Node) -> None:
    """Rewrites x @ f(codes.T), as torchao has it, to x @ f(codes).T."""
    named = arguments(product)
    right = named["mat2" if "mat2" in named else "other"]
    leaves = None if before_transpose(right) else _find_leaves(right)
    if leaves and any(name_of(meta(leaf).dtype) in STORED for leaf in leaves):
        with product.graph.inserting_before(product):
            table = _transpose(right)
            again = product.graph.call_function(torch.ops.aten.t.default, (table,))
        product.replace_input_with(right, _add(again, table))
