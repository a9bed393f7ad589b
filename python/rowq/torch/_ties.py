"""Finds the tensors of a model that share memory, wherever its modules keep them."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._table import Table
from ._packing import to_tensors

_REGISTERS = ("_modules", "_parameters", "_buffers")


class Swap(NamedTuple):
    """A change to a model, which waits until nothing can fail."""

    container: Any
    key: Any
    value: Any


class Holder(NamedTuple):
    """A place where a module keeps a tensor."""

    name: str
    module_name: str
    module: nn.Module
    container: Any
    key: Any
    tensor: Tensor


def join(prefix: str, name: object) -> str:
    return f"{prefix}.{name}" if prefix else str(name)


def find_parts(module: nn.Module, kind: Any) -> Iterator[tuple[str, Any, Any, Any]]:
    """The name, container, key and value of each part of a type, registered or not."""
    attributes = vars(module)
    containers = [("", getattr(module, name)) for name in _REGISTERS] + [("", attributes)]
    for name, value in attributes.items():
        if type(value) in (list, tuple, dict) and name not in _REGISTERS:
            containers.append((name, value))
    for name, container in containers:
        for key, value in (
            container.items() if hasattr(container, "items") else enumerate(container)
        ):
            if isinstance(value, kind):
                yield join(name, key), container, key, value


def _locate(tensor: Tensor) -> tuple[object, int, int] | None:
    """The address space of a tensor, and the bytes in it from its first value to its last."""
    # Other subclasses, such as sharded and quantized tensors, have no memory of their own.
    is_parameter = issubclass(type(tensor), nn.Parameter) and not nn.parameter.is_lazy(tensor)
    if type(tensor.data if is_parameter else tensor) is not Tensor:
        return None
    if tensor.layout != torch.strided or tensor.is_nested or not tensor.numel():
        return None
    size = tensor.element_size()
    span = size * (1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride())))
    if tensor.is_meta:
        start = size * int(tensor.storage_offset())
        return tensor.untyped_storage()._cdata, start, start + span
    return tensor.device, tensor.data_ptr(), tensor.data_ptr() + span


def identify(tensor: Tensor) -> object:
    """Equal for tensors that are the same view of the same memory."""
    place = _locate(tensor)
    return id(tensor) if place is None else (place, tensor.shape, tensor.stride(), tensor.dtype)


class Ties:
    """The tensors of a model, sorted by address."""

    def __init__(self, model: nn.Module) -> None:
        self.holders: list[Holder] = []
        # A checkpoint may use any registered name, so those are all visited.
        modules = list(model.named_modules(remove_duplicate=False))
        seen = {id(module) for _, module in modules}
        for name, module in modules:
            for own, *where in find_parts(module, Tensor):
                self.holders.append(Holder(join(name, own), name, module, *where))
            for own, _, _, child in find_parts(module, nn.Module):
                if id(child) not in seen:
                    seen.add(id(child))
                    modules.append((join(name, own), child))

        spaces = defaultdict(list)
        for index, holder in enumerate(self.holders):
            if place := _locate(holder.tensor):
                spaces[place[0]].append((*place[1:], index))
        self._spans = {space: sorted(spans) for space, spans in spaces.items()}
        #: How far each span or any before it reaches.
        self._reaches = {
            space: list(itertools.accumulate((span[1] for span in spans), max))
            for space, spans in self._spans.items()
        }

    def find_overlaps(self, tensor: Tensor) -> list[Holder]:
        """The holders of `tensor` and of all that may share its memory, in the model's order."""
        place = _locate(tensor)
        if place is None or place[0] not in self._spans:
            return [holder for holder in self.holders if holder.tensor is tensor]
        space, start, end = place
        spans = self._spans[space]
        first = bisect.bisect_right(self._reaches[space], start)
        near = spans[first : bisect.bisect_left(spans, (end,))]
        return [self.holders[i] for i in sorted(i for _, stop, i in near if stop > start)]

    def find_names(self, tensor: Tensor) -> list[str]:
        own = identify(tensor)
        return [other.name for other in self.find_overlaps(tensor) if identify(other.tensor) == own]

    @staticmethod
    def cut(table: Table, owner: Holder, view: Tensor) -> Tensor:
        """The values that `view` would have if `table` were loaded into the tensor of `owner`."""
        whole = owner.tensor
        values = to_tensors(table).dequantize()
        device = values.device if whole.is_meta else whole.device
        values = values.to(device, whole.dtype)
        if identify(view) == identify(whole):
            return values  # type: ignore[no-any-return]
        (_, start, end), (_, first, last) = _locate(whole), _locate(view)  # type: ignore[misc]
        if view.dtype != whole.dtype or end - start != whole.nbytes or first < start or last > end:
            raise ValueError(
                f"a {list(view.shape)} tensor shares only part of its memory with {owner.name}, "
                "so it cannot take its values from that table: give it memory of its own"
            )
        memory = values.new_empty_strided(whole.shape, whole.stride()).copy_(values)
        offset = (first - start) // whole.element_size()
        return memory.as_strided(view.shape, view.stride(), offset)  # type: ignore[no-any-return]
