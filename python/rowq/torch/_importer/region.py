"""One function of rowq IR that stands for some nodes of a graph."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

from ... import ir
from ..._dtypes import DTYPES, name_of
from ...ir._builder import Block, Shape
from .builder import Builder, Refusal, require
from .nodes import (
    Size,
    as_int,
    before_reshapes,
    count,
    is_same,
    is_tensor,
    meta,
    op_name,
    tuple_behind,
)

#: Spells a node in a region. Gives None for a node that it has no interest in.
Rule = Callable[["Region", fx.Node], Any]

_PLUMBING = ("arith.constant", "tensor.cast", "tensor.dim", "tensor.empty", "tensor.expand_shape")


def is_chosen(node: Any) -> bool:
    """Whether `node` is a scale or zero point from one of PyTorch's choose_qparams ops."""
    found = tuple_behind(node)
    return bool(found and op_name(found[0]).startswith("quantized_decomposed.choose_qparams"))


def _to_shape(sizes: Sequence[Size]) -> Shape:
    """Only widths and sizes of 1 are static, so that every batch size shares a kernel."""
    known = [as_int(size) for size in sizes]
    return tuple(n if n == 1 or 0 < dim == len(known) - 1 else None for dim, n in enumerate(known))


class Region(Builder):
    """A function under construction, and how it connects to the graph."""

    def __init__(self, can_guard: bool) -> None:
        super().__init__("region")
        self._can_guard = can_guard
        self._declared: dict[tuple[fx.Node, Shape, bool], ir.Value] = {}
        self._inlined: dict[fx.Node, Any] = {}
        self._counts_rows = False
        self._owners: list[fx.Node] = []
        #: Per argument, its node and the shape that it is to be given first, if any.
        self.inputs: list[tuple[fx.Node, list[int] | None]] = []
        #: The inputs that this function could as well compute itself.
        self.joinable: set[fx.Node] = set()
        #: The inputs that must come from outside.
        self.foreign: set[fx.Node] = set()
        self.values: dict[fx.Node, Any] = {}
        self.outputs: list[fx.Node] = []
        #: What the report says of each node, apart from fusion.
        self.notes: dict[fx.Node, list[str]] = {}
        self.warnings: list[str] = []

    @property
    def last(self) -> fx.Node:
        return next(reversed(self.values))

    def add(self, node: fx.Node, rule: Rule) -> bool:
        """Applies `rule`, and says whether it took the node."""
        value = rule(self, node)
        if value is None:
            return False
        self.values[node] = value
        if new := self._lines[len(self._owners) :]:
            self._owners += [node] * len(new)
            names = (line.partition(" = ")[2].split()[0].partition("(")[0] for line in new)
            ops = dict.fromkeys(name for name in names if name not in _PLUMBING)
            self.notes[node] = [" + ".join(ops)]
        return True

    def scratch(self) -> "Region":
        """A region in which to try a rule."""
        return Region(self._can_guard)

    def accepts(self, node: fx.Node, rule: Rule) -> bool:
        try:
            return rule(self.scratch(), node) is not None
        except Refusal:
            return False

    def inline(self, node: fx.Node, rule: Rule) -> Any:
        """Spells a producer here, whether or not other users need it too."""
        if self._inlined.get(node) is None:
            self._inlined[node] = rule(self, node)
        return self._inlined[node]

    @contextlib.contextmanager
    def counting_rows(self) -> Iterator[None]:
        """Spells a table whose number of rows is compiled in, being the width of a product."""
        inlined, self._inlined, self._counts_rows = self._inlined, {}, True
        try:
            yield
        finally:
            self._inlined, self._counts_rows = inlined, False

    def owner_of_line(self, line: int) -> fx.Node:
        return self._owners[line - 2]

    def describe_interface(self) -> str:
        """Comments that say which tensors of the graph go in and come out."""

        def name(node: fx.Node) -> str:
            return ascii(node.target if node.op == "get_attr" else node.name)

        lines = [f"%arg{index}: {name(node)}" for index, (node, _) in enumerate(self.inputs)]
        lines.append("results: " + ", ".join(map(name, self.outputs)))
        return "".join(f"// {line}\n" for line in lines)

    # Operands

    def static(self, size: Size | fx.Node, what: str) -> int:
        """A size that the kernel is compiled for."""
        known = size.meta["val"] if isinstance(size, fx.Node) else size
        if as_int(known) is None:
            has_hint = known.node.has_hint()  # type: ignore[union-attr]
            require(self._can_guard and has_hint, f"{what} is dynamic")
        return int(known)

    def _is_equal(self, left: Size, right: Size) -> bool:
        """Sizes that must agree may have been given different symbols."""
        from torch.fx.experimental.symbolic_shapes import guard_or_false

        return guard_or_false(left == right) if self._can_guard else is_same(left, right)

    def _declare(self, node: fx.Node, shape: Shape, reshape: list[int] | None = None) -> ir.Value:
        require(is_tensor(node), f"{node} is not a tensor")
        dtype = name_of(meta(node).dtype)
        require(dtype in DTYPES, f"{node} is {dtype}")
        require(meta(node).layout == torch.strided, f"{node} is not dense")
        # An argument that a table shares with a query would fix the number of queries too.
        key = node, shape, self._counts_rows
        if key not in self._declared:
            self._declared[key] = self.argument(dtype, shape)
            self.inputs.append((node, reshape))
        return self._declared[key]

    def _declare_foreign(self, node: fx.Node, shape: Shape) -> ir.Value:
        self.foreign.add(node)
        if self._counts_rows and shape:
            shape = (as_int(meta(node).shape[0]), *shape[1:])
        return self._declare(node, shape)

    def operand(self, node: fx.Node) -> ir.Value:
        """A tensor of floats or codes, which an earlier node of the region may have made."""
        require(is_tensor(node), f"{node} is not a tensor")
        if self._counts_rows:
            return self._declare_foreign(node, _to_shape(meta(node).shape))
        if node in self.values:
            value: ir.Value = self.values[node]
            return value
        (self.foreign if is_chosen(node) else self.joinable).add(node)
        return self._declare(node, _to_shape(meta(node).shape))

    def ragged(self, node: fx.Node | None) -> Any:
        """Indices, offsets or the like, of any size; None for None."""
        if node is None:
            return None
        return self._declare_foreign(node, (None,) * meta(node).ndim)

    def exact(self, node: fx.Node) -> ir.Value:
        """A tensor whose sizes are as static as they are in the graph."""
        require(is_tensor(node), f"{node} is not a tensor")
        self.foreign.add(node)
        return self._declare(node, tuple(map(as_int, meta(node).shape)))

    def table(self, node: fx.Node) -> ir.Value:
        """Packed rows."""
        width = self.static(meta(node).shape[1], "the table's width")
        return self._declare_foreign(node, (None, width))

    def parameter(self, node: fx.Node, shape: Sequence[Size], block: Block | None) -> ir.Value:
        """One scale or zero point for each block of a tensor of `shape`."""
        counts = [
            1 if b is None else size if b == 1 else size // b for size, b in zip(shape, block or ())
        ]
        node = before_reshapes(node)
        own = meta(node).shape
        fits = len(own) == len(counts) and all(map(self._is_equal, own, counts))
        require(
            fits or self._is_equal(count(own), count(counts)),
            f"{node} has the shape {list(own)}, which may not fit {list(counts)} blocks",
        )
        if is_chosen(node) and (fits if "per_token" in op_name(node.args[0]) else block is None):
            if node in self.values:
                value: ir.Value = self.values[node]
                return value
            self.joinable.add(node)
        else:
            self.foreign.add(node)

        if fits:
            return self._declare(node, _to_shape(counts))
        if len(own) == 1 and block is not None and list(block) == [1, None]:
            return self.to_column(self._declare(node, (None,)))
        sizes = [-1 if (size := as_int(n)) is None else size for n in counts]
        require(sizes.count(-1) <= 1, f"{node} needs a reshape with several dynamic sizes")
        return self._declare(node, _to_shape(counts), sizes)
