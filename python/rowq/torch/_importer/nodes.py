"""Questions about the nodes of an ATen graph."""

import math
import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

Size = int | torch.SymInt

_CASTS = (
    "aten._to_copy",
    "aten.to",
    "prims.convert_element_type",
    "quantized_decomposed.convert_element_type",
)
_RESHAPES = (
    "aten.view",
    "aten._unsafe_view",
    "aten.reshape",
    "aten.flatten",
    "aten.squeeze",
    "aten.unsqueeze",
    "aten.alias",
    "aten.detach",
    "aten.clone",
    "aten.contiguous",
)


def meta(node: fx.Node) -> Tensor:
    """The fake tensor that stands for the value of `node`."""
    value: Tensor = node.meta["val"]
    return value


def is_tensor(node: object) -> bool:
    return isinstance(node, fx.Node) and isinstance(node.meta.get("val"), Tensor)


def op_name(node: object) -> str:
    """Such as "aten.mul", for every overload. Names need no import of the op's library."""
    if not isinstance(node, fx.Node) or not isinstance(node.target, torch._ops.OpOverload):
        return ""
    return node.target._schema.name.replace("::", ".")


def arguments(node: fx.Node) -> dict[str, Any]:
    """Every argument of an op by name, in the order of its schema."""
    assert isinstance(node.target, torch._ops.OpOverload)
    return {
        argument.name: node.args[index]
        if index < len(node.args)
        else node.kwargs.get(argument.name, argument.default_value)
        for index, argument in enumerate(node.target._schema.arguments)
    }


def operands(node: Any, *names: str) -> list[Any] | None:
    """The arguments of `node`, if it is one of the named ops."""
    return list(arguments(node).values()) if op_name(node) in names else None


def tuple_behind(node: Any) -> tuple[fx.Node, int] | None:
    """The op of which `node` is one result, and its position."""
    if isinstance(node, fx.Node) and node.target is operator.getitem:
        source, index = node.args
        if isinstance(source, fx.Node) and isinstance(index, int):
            return source, index
    return None


def cast_source(node: Any) -> fx.Node | None:
    """What `node` converts to another dtype, if it does no more."""
    found = operands(node, *_CASTS)
    if found and is_tensor(found[0]) and meta(found[0]).device == meta(node).device:
        source: fx.Node = found[0]
        return source
    return None


def reshape_source(node: fx.Node) -> fx.Node | None:
    """What `node` is a reshape or a copy of."""
    found = operands(node, *_RESHAPES)
    return found[0] if found and meta(found[0]).dtype == meta(node).dtype else None


def before_reshapes(node: fx.Node) -> fx.Node:
    """The earliest tensor with the same elements in the same order."""
    while source := reshape_source(node):
        node = source
    return node


def as_int(size: Size) -> int | None:
    """The value of a static size."""
    return size if isinstance(size, int) else size.node.maybe_as_int()


def is_same(left: Any, right: Any) -> bool:
    """Whether two sizes are equal for every input. It adds no guard."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(left == right)


def is_same_shape(left: Sequence[Size], right: Sequence[Size]) -> bool:
    return len(left) == len(right) and all(map(is_same, left, right))


def count(shape: Sequence[Size]) -> Size:
    return math.prod(shape)


def is_row_major(tensor: Tensor) -> bool:
    expected: Size = 1
    for size, stride in zip(reversed(tensor.shape), reversed(tensor.stride())):
        if as_int(size) not in (0, 1) and not is_same(stride, expected):
            return False
        expected *= 1 if as_int(size) == 0 else size
    return True


def describe_source(node: fx.Node) -> str:
    """The module that `node` came from, or else its line."""
    if stack := node.meta.get("nn_module_stack"):
        path, _ = list(stack.values())[-1]
        if path := re.sub(r"^L\['\w+'\]\.?", "", path):
            return str(path)
    frames = re.findall(r'File "(?:[^"]*/)?([^"]*)", line (\d+)', node.stack_trace or "")
    return ":".join(frames[-1]) if frames else ""
