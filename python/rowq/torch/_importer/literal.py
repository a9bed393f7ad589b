"""The rule that spells ATen ops one for one in linalg, as a front end would.

It recognises nothing. It takes a node if `rowq-fuse` makes one bag or one product of the node and
of the ops between it and the codes, so the backend has every form that an export has.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from ... import ir
from ..._dtypes import DTYPES, name_of
from .affine import STORED
from .bags import BAGS, import_float_bag, import_table
from .builder import Refusal, require
from .linalg import Operand, Tensor, Writer, broadcast
from .nodes import (
    arguments,
    as_int,
    cast_source,
    is_same,
    is_tensor,
    meta,
    op_name,
    reshape_source,
    tuple_behind,
)
from .region import Region

#: More ops than any spelling of a table has.
_MOST_OPS = 48
_GATHERS = ("aten.embedding", "aten.index", "aten.index_select")
_POOLS = ("aten.sum", "aten.mean", "aten.amax", "aten.max")
#: The names of each op's query, table and bias.
_PRODUCTS = {
    "aten.mm": ("self", "mat2", None),
    "aten.bmm": ("self", "mat2", None),
    "aten.matmul": ("self", "other", None),
    "aten.addmm": ("mat1", "mat2", "self"),
    "aten.linear": ("input", "weight", "bias"),
}
_FLOAT_OPS = {"aten.add": "addf", "aten.sub": "subf", "aten.mul": "mulf"}
_INTEGER_OPS = {
    "aten.add": "addi",
    "aten.sub": "subi",
    "aten.bitwise_and": "andi",
    "aten.__and__": "andi",
    "aten.__lshift__": "shli",
    "aten.bitwise_left_shift": "shli",
    "aten.__rshift__": "shr",
    "aten.bitwise_right_shift": "shr",
}
_COPIES = ("aten.t", "aten.numpy_T", "aten.transpose", "aten.permute", "aten.expand")
_JOINS = ("aten.cat", "aten.stack")


def _to_op(node: fx.Node) -> fx.Node:
    """The first result of a bag or of `max` stands for the op."""
    found = tuple_behind(node)
    return (
        found[0] if found and found[1] == 0 and op_name(found[0]) in (*BAGS, "aten.max") else node
    )


def _get_sources(node: fx.Node) -> list[fx.Node]:
    """The operands that the codes may come through, if `node` is a step on their way."""
    name = op_name(node)
    if source := cast_source(node) or reshape_source(node):
        return [source]
    if name in _GATHERS or name in _COPIES:
        return [node.args[0]]  # type: ignore[list-item]
    if name in _JOINS:
        return list(node.args[0])  # type: ignore[arg-type]
    if name in _FLOAT_OPS or name in _INTEGER_OPS:
        return [operand for operand in node.args[:2] if is_tensor(operand)]  # type: ignore[misc]
    return []


def _is_codes(node: fx.Node) -> bool:
    return name_of(meta(node).dtype) in STORED and meta(node).ndim > 1


def _find_steps(region: Region, roots: Sequence[fx.Node]) -> dict[fx.Node, bool]:
    """The nodes from `roots` back to codes or gathers, and whether each is a whole table."""
    steps: dict[fx.Node, bool] = {}
    seen: set[fx.Node] = set()

    def visit(node: fx.Node) -> bool:
        if node not in seen and is_tensor(node):
            seen.add(node)
            require(len(seen) <= _MOST_OPS, "too many ops lead to it")
            is_op = op_name(node).startswith(("quantized", "torchao."))
            if is_op and region.accepts(node, import_table):
                steps[node] = True
            elif any(list(map(visit, _get_sources(node)))) or op_name(node) in _GATHERS:
                steps[node] = False
        return node in steps or (is_tensor(node) and _is_codes(node))

    for root in roots:
        visit(root)
    return steps


def _convert(name: str, result: str, source: str, dtype: str) -> list[str]:
    """The op that makes `result` from `name`, if they have different types."""
    before, after = DTYPES[source], DTYPES[dtype]
    sign = "u" if source.startswith("u") else "s"
    if before.mlir == after.mlir:
        return []
    if before.limits and after.limits:
        op = f"ext{sign}i" if int(before.mlir[1:]) < int(after.mlir[1:]) else "trunci"
    elif before.limits:
        op = f"{sign}itofp"
    else:
        require("float32" in (source, dtype) and not after.limits, f"it casts {source} to {dtype}")
        op = "extf" if dtype == "float32" and source != "float64" else "truncf"
    return [f"{result} = arith.{op} {name} : {before.mlir} to {after.mlir}"]


class _Speller:
    def __init__(self, region: Region, steps: dict[fx.Node, bool]) -> None:
        self.region, self.steps = region, steps
        self.writer = Writer(region)
        self.done: dict[fx.Node, Tensor] = {}
        #: The ops on indices and on results that no bag takes in.
        self.extras: set[str] = set()

    def get(self, node: fx.Node) -> Tensor:
        if node not in self.done:
            if node not in self.steps:
                value = self.region.exact(node)
            elif self.steps[node]:
                with self.region.counting_rows():
                    value = self.region.inline(node, import_table)
            else:
                value = self.spell(node).value
            self.done[node] = self.writer.wrap(value, meta(node).shape)
        return self.done[node]

    def spell(self, node: fx.Node) -> Tensor:
        op = _to_op(node)
        name, dtype, sizes = op_name(op), name_of(meta(node).dtype), meta(node).shape
        require(dtype in DTYPES and all(as_int(n) != 0 for n in sizes), f"{node} is {dtype}")
        if source := reshape_source(node):
            return self.writer.reshape(self.get(source), sizes)
        if source := cast_source(node):
            operand = broadcast(self.get(source), sizes)
            body = _convert("%x0", "%r", name_of(meta(source).dtype), dtype)
            return self.writer.generic([operand], dtype, sizes, body)
        given = list(arguments(op).values())
        if name in _GATHERS:
            return self._gather(node, name, given)
        if name in BAGS:
            table = self.get(given[0]).value
            return Tensor(import_float_bag(self.region, node, op, table), tuple(sizes))
        if name in _POOLS:
            return self._pool(node, name, arguments(op))
        if name in _PRODUCTS:
            return self._multiply(node, name, arguments(op))
        if name in _COPIES:
            return self._copy(node, name, given)
        if name in _JOINS:
            return self._join(node, name, given)
        return self._compute(node, name, given)

    def _compute(self, node: fx.Node, name: str, given: list[Any]) -> Tensor:
        dtype, sizes = name_of(meta(node).dtype), meta(node).shape
        scalar, limits = DTYPES[dtype].mlir, DTYPES[dtype].limits
        op = (_INTEGER_OPS if limits else _FLOAT_OPS).get(name)
        require(op and given[2:] in ([], [1]) and (limits or dtype == "float32"), f"it is {name}")
        if op in ("shr", "shli"):
            require(given[1] in range(int(scalar[1:])), "it shifts by no fixed number of bits")
        if op == "shr":
            op = "shrui" if dtype.startswith("u") else "shrsi"
        operands: list[Operand] = []
        body, names = [], []
        for side, operand in enumerate(given[:2]):
            if is_tensor(operand):
                names.append(f"%x{len(operands)}")
                operands.append(broadcast(self.get(operand), sizes))
                if cast := _convert(names[-1], f"%y{side}", name_of(meta(operand).dtype), dtype):
                    body += cast
                    names[-1] = f"%y{side}"
                continue
            least, most = limits or (-3e38, 3e38)
            require(type(operand) in (int, float) and least <= operand <= most, "a number is odd")
            names.append(f"%c{side}")
            text = str(operand) if limits else f"{operand:.17e}"
            body.append(f"{names[-1]} = arith.constant {text} : {scalar}")
        body.append(f"%r = arith.{op} {names[0]}, {names[1]} : {scalar}")
        return self.writer.generic(operands, dtype, sizes, body)

    def _gather(self, node: fx.Node, name: str, given: list[Any]) -> Tensor:
        indices = given[2] if name == "aten.index_select" else given[1]
        if name == "aten.index":
            require(len(indices) == 1, "it indexes several dimensions")
            indices = indices[0]
        require(name != "aten.index_select" or given[1] == 0, "it does not select rows")
        require(meta(indices).dtype in (torch.int32, torch.int64), "its indices are a mask")
        table = self.get(given[0])
        ids = self.writer.wrap(self.region.exact(indices), meta(indices).shape)
        rank, sizes = ids.value.rank, meta(node).shape
        require(rank and len(sizes) == rank + table.value.rank - 1, "it has a single index")
        body = [f"%id = arith.index_cast %x0 : {DTYPES[ids.value.dtype].mlir} to index"]
        if name == "aten.index":
            self.extras.add("wrap")
            body += [
                "%zero = arith.constant 0 : index",
                f"%rows = tensor.dim {table.value}, %zero : {table.value.type}",
                "%is_negative = arith.cmpi slt, %id, %zero : index",
                "%from_end = arith.addi %id, %rows : index",
                "%row = arith.select %is_negative, %from_end, %id : index",
            ]
        body += [f"%i{loop} = linalg.index {loop} : index" for loop in range(rank, len(sizes))]
        where = ["%row" if name == "aten.index" else "%id"]
        where += [f"%i{loop}" for loop in range(rank, len(sizes))]
        body.append(f"%r = tensor.extract {table.value}[{', '.join(where)}] : {table.value.type}")
        return self.writer.generic([Operand(ids, range(rank))], table.value.dtype, sizes, body)

    def _pool(self, node: fx.Node, name: str, named: dict[str, Any]) -> Tensor:
        rows = self.get(named["self"])
        dim = named.get("dim")
        dims = [dim] if isinstance(dim, int) else dim or []
        require(dims and rows.value.dtype == name_of(meta(node).dtype) == "float32", "not f32")
        summed = [dim % rows.value.rank for dim in dims]
        op, start = ("maximumf", "0xFF800000") if "max" in name else ("addf", "0.0")
        operand = Operand(rows, range(rows.value.rank))
        body = [f"%r = arith.{op} %x0, %out : f32"]
        pooled = self.writer.generic([operand], "float32", rows.sizes, body, summed, start)
        if name == "aten.mean":
            require(len(summed) == 1, "it is a mean over several dimensions")
            length = rows.sizes[summed[0]]
            body = [f"%count = arith.constant {as_int(length)}.0 : f32"]
            if as_int(length) is None:
                self.extras.add("divide")
                body = [
                    f"%length = arith.index_cast {self.writer.size(length)} : index to i64",
                    "%count = arith.sitofp %length : i64 to f32",
                ]
            body.append("%r = arith.divf %x0, %count : f32")
            operand = broadcast(pooled, pooled.sizes)
            pooled = self.writer.generic([operand], "float32", pooled.sizes, body)
        return self.writer.reshape(pooled, meta(node).shape)

    def _multiply(self, node: fx.Node, name: str, named: dict[str, Any]) -> Tensor:
        x, weight, bias = (named.get(key or "") for key in _PRODUCTS[name])
        assert x and weight
        require(meta(node).dtype == torch.float32, "the product is not f32")
        require(named.get("alpha", 1) == named.get("beta", 1) == 1, "it has an alpha or a beta")
        query, table = self.writer.wrap(self.region.exact(x), meta(x).shape), self.get(weight)
        shape = meta(node).shape
        batches, rows, columns = table.value.rank - 2, len(shape) - 1, len(shape)
        require(query.value.rank == len(shape) and batches in (0, len(shape) - 2), "it broadcasts")
        require(all(map(is_same, query.sizes[:batches], table.sizes)), "it broadcasts")
        loops = [rows, columns] if name == "aten.linear" else [*range(batches), columns, rows]
        operands = [Operand(query, [*range(rows), columns]), Operand(table, loops)]
        body = ["%p = arith.mulf %x0, %x1 : f32", "%r = arith.addf %out, %p : f32"]
        sizes = [*shape, query.sizes[-1]]
        scores = self.writer.generic(operands, "float32", sizes, body, [columns], "0.0")
        if bias is None:
            return scores
        addend = self.writer.wrap(self.region.exact(bias), meta(bias).shape)
        operands = [broadcast(scores, shape), broadcast(addend, shape)]
        return self.writer.generic(operands, "float32", shape, ["%r = arith.addf %x0, %x1 : f32"])

    def _copy(self, node: fx.Node, name: str, given: list[Any]) -> Tensor:
        source, sizes = self.get(given[0]), meta(node).shape
        order = list(range(len(sizes)))
        if name == "aten.permute":
            order = [dim % len(sizes) for dim in given[1]]
        elif name in ("aten.t", "aten.numpy_T"):
            order.reverse()
        elif name == "aten.transpose":
            first, second = given[1:]
            order[first], order[second] = order[second], order[first]
        operand = Operand(source, [order.index(dim) for dim in range(len(sizes))])
        if name == "aten.expand":
            operand = broadcast(source, sizes)
        return self.writer.generic([operand], source.value.dtype, sizes, [])

    def _join(self, node: fx.Node, name: str, given: list[Any]) -> Tensor:
        sizes = meta(node).shape
        parts, dim = [self.get(part) for part in given[0]], given[1] % len(sizes)
        require(all(meta(part).dtype == meta(node).dtype for part in given[0]), "dtypes differ")
        if name == "aten.stack":
            one = (*sizes[:dim], 1, *sizes[dim + 1 :])
            parts = [self.writer.reshape(part, one) for part in parts]
        require(all(part.value.rank == len(sizes) for part in parts), "ranks differ")
        return self.writer.concatenate(parts, dim, sizes)


def _becomes_one_op(region: Region, node: fx.Node, steps: dict[fx.Node, bool]) -> bool:
    speller = _Speller(region, steps)
    region.returns(speller.spell(node).value)
    fused = ir.Module(region).run("rowq-fuse")
    ours = [op for op in fused.ops if op.startswith("rowq.")]
    others = [op for op in fused.ops if op in ("linalg.generic", "tensor.concat")]
    # The caller reads each dynamic size of the result from an argument.
    sizes = [n - less for source, _ in region.inputs for n in meta(source).shape for less in (0, 1)]
    return (
        ours in (["rowq.scaled_embedding_bag"], ["rowq.scaled_matmul"])
        and len(others) <= len(speller.extras)
        and not fused.records
        and all(as_int(n) or any(is_same(n, size) for size in sizes) for n in meta(node).shape)
    )


def import_literally(region: Region, node: fx.Node) -> ir.Value | None:
    """A gather, what is made of gathered rows, or a product, if it fuses with its codes."""
    op = _to_op(node)
    name = op_name(op)
    if not meta(node).is_floating_point():
        return None
    if name in _GATHERS or name in _FLOAT_OPS:
        roots = [node]
    elif name in _POOLS or name in BAGS:
        roots = list(arguments(op).values())[:1]
    elif name in _PRODUCTS:
        roots = [arguments(op)[_PRODUCTS[name][1]]]
    else:
        return None
    try:
        steps = _find_steps(region, roots)
        sources = [source for step in steps for source in (step, *_get_sources(step))]
        has_codes = any(steps.values()) or any(map(_is_codes, filter(is_tensor, sources)))
        has_rows = name in (*_PRODUCTS, *BAGS) or any(op_name(step) in _GATHERS for step in steps)
        if not (has_codes and has_rows and _becomes_one_op(region.scratch(), node, steps)):
            return None
    except (Refusal, ir.CompileError):
        return None
    return _Speller(region, steps).spell(node).value
