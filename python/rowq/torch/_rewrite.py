"""Replaces the regions of a graph with calls of their kernels."""

import functools
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .. import ir
from .._dtypes import name_of
from . import _ops
from ._importer import Region, find_regions
from ._importer.nodes import Size, as_int, describe_source, is_same, meta
from ._report import Finding, record

aten = torch.ops.aten

_CONTROL_FLOW = (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop)


def _explain(region: Region) -> Iterator[Finding]:
    """Relays what the fusion pass says of each op."""
    remarks: dict[fx.Node, list[str]] = {node: [] for node in region.notes}
    for said in ir.Module(region).run("rowq-fuse{remarks=true}").records:
        if said.severity == "remark" and said.line:
            remarks[region.owner_of_line(said.line)].append(said.message)
    for node, found in remarks.items():
        is_fused = any(text.startswith("fused into") for text in found)
        detail = "; ".join(dict.fromkeys(region.notes[node] + found))
        yield Finding(node.name, describe_source(node), "fused" if is_fused else "compiled", detail)


def _make_direct_call(text: str) -> Callable[..., Any]:
    compile_for = functools.cache(functools.partial(_ops.compile_for, text))

    def rowq_kernel(*arguments: Tensor) -> Any:
        return compile_for(arguments[0].device).run(None, arguments)

    return rowq_kernel


def _find_size(graph: fx.Graph, size: Size, sources: Sequence[fx.Node]) -> fx.Node | int:
    """`size` from the sizes of `sources`. With a last offset, there is one bag less."""
    if (known := as_int(size)) is not None:
        return known
    for excess in (0, 1):
        for source in sources:
            for dim, other in enumerate(meta(source).shape):
                if is_same(other - excess, size):
                    found = graph.call_function(aten.sym_size.int, (source, dim))
                    return graph.call_function(operator.sub, (found, 1)) if excess else found
    raise AssertionError(f"no operand has the size {size}")


def _call(graph: fx.Graph, region: Region, is_traced: bool) -> list[fx.Node]:
    """Adds the call, and gives a node for each result."""
    arguments = [
        node if shape is None else graph.call_function(aten.reshape.default, (node, shape))
        for node, shape in region.inputs
    ]
    values = [region.values[node] for node in region.outputs]
    if is_traced:
        sources = [node for node, _ in region.inputs]
        shapes = [meta(n).shape if v.rank else () for n, v in zip(region.outputs, values)]
        sizes = [_find_size(graph, size, sources) for shape in shapes for size in shape]
        types = [value.rank for value in values], [value.dtype for value in values]
        call = graph.call_function(
            torch.ops.rowq.run.default, (str(region), arguments, sizes, *types)
        )
    else:
        call = graph.call_function(_make_direct_call(str(region)), tuple(arguments))
        if len(values) == 1:
            return [call]
    return [graph.call_function(operator.getitem, (call, i)) for i in range(len(values))]


def _conform(graph: fx.Graph, result: fx.Node, value: ir.Value, wanted: Tensor) -> fx.Node:
    """Chosen parameters have other types in the dialect than in PyTorch."""
    if value.rank != wanted.ndim:
        result = graph.call_function(aten.reshape.default, (result, list(wanted.shape)))
    if value.dtype != name_of(wanted.dtype):
        result = graph.call_function(aten._to_copy.default, (result,), {"dtype": wanted.dtype})
    return result


def find_bodies(module: fx.GraphModule) -> Iterator[fx.GraphModule]:
    """The graphs inside each `torch.cond` and `while_loop`, at any depth."""
    for node in module.graph.find_nodes(op="get_attr"):
        if any(user.target in _CONTROL_FLOW for user in node.users):
            body = operator.attrgetter(node.target)(module)
            if isinstance(body, fx.GraphModule):
                yield body
                yield from find_bodies(body)


def rewrite(module: fx.GraphModule, *, can_guard: bool, is_traced: bool) -> None:
    """Rewrites a graph of ATen ops that mutates nothing before its end.

    With `is_traced` the calls are custom ops, which PyTorch can trace again.
    """
    for body in dict.fromkeys(find_bodies(module)):
        _rewrite_graph(body, can_guard, is_traced=True)
    _rewrite_graph(module, can_guard, is_traced)


def _rewrite_graph(module: fx.GraphModule, can_guard: bool, is_traced: bool) -> None:
    graph = module.graph
    regions, refusals = find_regions(graph, can_guard=can_guard)
    for region in regions:
        for finding in _explain(region):
            record(finding)
        for message in region.warnings:
            warnings.warn(message, stacklevel=2)
    for node, reason in refusals.items():
        record(Finding(node.name, describe_source(node), "left", reason))

    replacements = {}
    for region in regions:
        with graph.inserting_before(region.last):
            for node, result in zip(region.outputs, _call(graph, region, is_traced)):
                replacements[node] = _conform(graph, result, region.values[node], meta(node))
                replacements[node].meta["val"] = meta(node)
    for node, replacement in replacements.items():
        node.replace_all_uses_with(replacement)
    # An old node may now precede its operands, but all such nodes are dead.
    for node in reversed(graph.nodes):
        if node.op == "call_function" and not node.users and not node.is_impure():
            graph.erase_node(node)
    graph.lint()
    module.recompile()
