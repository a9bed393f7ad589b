"""Chooses the nodes to import, and which of them share a function."""

import torch
from torch import fx

from ... import ir
from ..._dtypes import name_of
from .bags import import_cast, import_concatenation, import_lookup, import_packing
from .builder import Refusal, require
from .dequantize import import_dequantize
from .executorch import declare_result, import_executorch_lookup
from .literal import import_literally
from .nodes import is_row_major, is_tensor, meta, op_name, tuple_behind
from .products import import_product
from .quantize import import_choice, import_quantize
from .region import Region, Rule, is_chosen
from .weights import move_transpose_last

_RULES: tuple[Rule, ...] = (
    import_lookup,
    import_executorch_lookup,
    import_packing,
    import_product,
    import_dequantize,
    import_quantize,
    import_choice,
    import_cast,
    import_concatenation,
)
_Taken = dict[fx.Node, tuple[Rule, Region]]
_QUANTIZED = ("quantized.", "quantized_decomposed.", "torchao.")


def _to_op(node: fx.Node) -> fx.Node:
    found = tuple_behind(node)
    return found[0] if found else node


def _check(node: fx.Node, trial: Region) -> None:
    """What holds for every rule."""
    tensors = [meta(source) for source, _ in trial.inputs]
    require(is_row_major(meta(node)), "its result is not in row-major order")
    dtype = trial.values[node].dtype
    is_declared = is_chosen(node) or dtype == name_of(meta(node).dtype)
    require(is_declared, f"it declares a result of {meta(node).dtype}, not {dtype}")
    devices = {tensor.device for tensor in (*tensors, meta(node))}
    require(len(devices) <= 1, "its operands are on different devices")
    for device in devices:
        require(device.type in ("cpu", "cuda"), f"it runs on {device}")
    try:
        ir.Module(trial)
    except ir.CompileError as error:
        raise Refusal(error.reason) from None


def _try_rules(node: fx.Node, can_guard: bool) -> tuple[Rule, Region] | None:
    """The rule that takes `node`, and a region of that node alone."""
    # The other rules make kernels that serve more shapes, but would leave a gather apart.
    is_early = op_name(node) in ("aten.add", "aten.sub", "aten.mul")
    refusal = None
    for rules in ([import_literally], _RULES) if is_early else (_RULES, [import_literally]):
        try:
            for rule in rules:
                trial = Region(can_guard)
                if trial.add(node, rule):
                    _check(node, trial)
                    return rule, trial
        except Refusal as reason:
            refusal = refusal or reason
    if refusal:
        raise refusal
    name = op_name(_to_op(node))
    require(not name.startswith(_QUANTIZED), f"RowQ has no op like {name}")
    return None


def _prepare(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if op_name(node) == "aten._assert_tensor_metadata" and node.args[0].op == "call_function":
            # torch.export puts one before each cast, where it would keep a float table alive.
            graph.erase_node(node)
        elif op_name(node) == "quantized.embedding_bag_byte_prepack":
            # It declares the dtype of its input, but gives bytes.
            node.meta["val"] = meta(node).to(torch.uint8)
        elif op_name(node) in ("aten.mm", "aten.addmm", "aten.matmul"):
            move_transpose_last(node)
        else:
            declare_result(node)


def _choose(graph: fx.Graph, can_guard: bool) -> tuple[_Taken, set[fx.Node], dict[fx.Node, str]]:
    """The nodes that rules take, all that still run, and the reason for each refusal."""
    taken: _Taken = {}
    refusals: dict[fx.Node, str] = {}
    # Backwards, so that a producer which all its users inline is never visited.
    needed: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if node not in needed and not node.is_impure():
            continue
        needed.add(node)
        try:
            if (
                node.op == "call_function"
                and is_tensor(node)
                and (found := _try_rules(node, can_guard))
            ):
                taken[node] = found
                needed |= found[1].joinable | found[1].foreign
                continue
        except Refusal as reason:
            refusals.setdefault(_to_op(node), str(reason))
        needed.update(node.all_input_nodes)
    return taken, needed, dict(reversed(refusals.items()))


def _group(
    graph: fx.Graph, taken: _Taken, needed: set[fx.Node]
) -> tuple[list[list[fx.Node]], set[fx.Node]]:
    """The groups of connected nodes, and the nodes that are used outside their group.

    A group runs in the place of its last node. So it takes in more nodes only until one
    of its values is used outside it.
    """
    groups: dict[fx.Node, list[fx.Node]] = {}
    closed: set[int] = set()
    exported: set[fx.Node] = set()
    for node in graph.nodes:
        if node not in needed:
            continue
        trial = taken[node][1] if node in taken else None
        outside = trial.foreign if trial else set(node.all_input_nodes)
        closed.update(id(groups[source]) for source in outside if source in groups)
        exported |= outside
        if trial:
            members = {node}
            # The two results of a choose_qparams share its computation.
            siblings = _to_op(node).users if is_chosen(node) else ()
            for source in trial.joinable.union(siblings) & groups.keys():
                if id(groups[source]) in closed:
                    exported.add(source)
                else:
                    members.update(groups[source])
            groups |= dict.fromkeys(members, sorted(members))
    return [group for node, group in sorted(groups.items()) if node is group[-1]], exported


def find_regions(graph: fx.Graph, *, can_guard: bool) -> tuple[list[Region], dict[fx.Node, str]]:
    """The regions of a graph, and why each other quantized op is in none.

    With `can_guard`, a dynamic size that a kernel needs static is pinned to its value.
    """
    _prepare(graph)
    taken, needed, refusals = _choose(graph, can_guard)
    groups, exported = _group(graph, taken, needed)
    regions = []
    for group in groups:
        region = Region(can_guard)
        for node in group:
            region.add(node, taken[node][0])
        region.outputs = [node for node in group if node in exported]
        region.returns(*(region.values[node] for node in region.outputs))
        regions.append(region)
    return regions, refusals
