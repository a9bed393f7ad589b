"""Modules that hold packed tables."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

import torch
from torch import Tensor, nn

from .. import ir
from .._dtypes import FLOATS, name_of, to_choice, to_dtype, to_integer
from .._packed import PackedRows
from .._table import Table
from . import _ops
from ._names import ASIDE, TRANSPOSED, find_in_file
from ._packing import (
    allocate,
    allocate_params,
    check_table,
    keeps_name,
    make_model,
    pack,
    pack_like,
    to_tensors,
)
from ._weight import read_weight, refuse_write

POOLING = ("sum", "mean", "max")
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

_Self = TypeVar("_Self", bound="_Packed")


def check_float(module: nn.Module, kind: type[nn.Module]) -> None:
    if not isinstance(module, kind):
        raise TypeError(f"expected an nn.{kind.__name__}, got {type(module).__name__}")
    if module.max_norm is not None:
        raise ValueError(f"max_norm is {module.max_norm}, but packed rows cannot be rescaled")


def is_jagged(input: object) -> bool:
    # The type comes first, since torch.fx cannot branch on an attribute of its proxies.
    return isinstance(input, Tensor) and input.layout == torch.jagged


def with_values(jagged: Any, values: Tensor) -> Tensor:
    return torch.nested.nested_tensor_from_jagged(values, jagged.offsets(), jagged.lengths())


def _unnest(bags: Any, offsets: Tensor | None, weights: Any) -> tuple[Tensor, Tensor, Any]:
    """The indices, offsets and weights of bags in a nested tensor."""
    if bags.ndim != 2 or not bags.is_contiguous() or offsets is not None:
        raise ValueError("nested indices must be contiguous, of 2 dimensions and without offsets")
    if weights is not None and weights.shape != bags.shape:
        raise ValueError("per_sample_weights must be nested with the same offsets as the indices")
    return bags.values(), bags.offsets(), None if weights is None else weights.values()


class _Packed(nn.Module):
    """A module whose bytes are in the buffer `rows`."""

    rows: Tensor
    #: The buffers of a table's separate tensors, such as `rows_scale`.
    _params: tuple[str, ...] = ()

    def __init__(self, rows: Tensor, layout: str, bounds: str, dtype: torch.dtype) -> None:
        # Not super(): a subclass may also derive from the module that it replaces.
        nn.Module.__init__(self)
        self.register_buffer("rows", rows)
        self._layout = layout
        self._bounds = to_choice(bounds, "bounds", ir.BOUNDS)
        #: The dtype of the results. It follows `.to(dtype)`, `.half()` and the like.
        self.dtype: torch.dtype = getattr(torch, to_dtype(dtype, "dtype", FLOATS).name)

    def _apply(self: _Self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _Self:
        probe = fn(torch.empty(0, dtype=self.dtype))
        to_dtype(probe.dtype, "the dtype of a RowQ module", FLOATS)
        if fn(torch.empty(0, dtype=torch.uint8)).dtype != torch.uint8:
            raise TypeError("packed rows must stay uint8: use .to(dtype), not .type(dtype)")
        self.dtype = probe.dtype
        params = {id(self._buffers[name]) for name in self._params}

        def apply(tensor: Tensor) -> Tensor:
            if id(tensor) not in params:
                return fn(tensor)
            # As integers, a table's scales are moved but never rounded.
            return fn(tensor.view(_BITS[tensor.element_size()])).view(tensor.dtype)

        super()._apply(apply, recurse)  # type: ignore[no-untyped-call]
        return self

    def _list_tensors(self) -> list[Tensor]:
        return [self.rows, *[getattr(self, name) for name in self._params]]

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        if requires_grad:
            raise ValueError("RowQ computes no gradients: train the float model, then convert it")
        return self

    def __prepare_scriptable__(self) -> NoReturn:
        raise TypeError("RowQ's modules cannot be scripted: use torch.export or torch.jit.trace")

    # Formats may have rows of one size, so a state dict must say which it holds. It does
    # so in a tensor, since safetensors stores nothing else.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(self._spell_state().encode()), dtype=torch.uint8, device="cpu")

    def _spell_state(self) -> str:
        return self._layout

    def set_extra_state(self, state: Tensor) -> None:
        pass

    def _take_rows(self, state: dict[str, Any], prefix: str) -> PackedRows | None:
        """Removes the keys of the module that this one replaced, and gives their rows."""
        return None

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        *_, errors = rest
        # With strict=False, weights under their old keys would be dropped without a word.
        try:
            taken = self._take_rows(state, prefix)
        except ValueError as error:
            errors.append(f"{prefix}rows: {error}")
            return
        names = ("rows", *self._params)
        if taken is not None:
            state.update(zip((prefix + name for name in names), taken.arrays().values()))
            state[prefix + "_extra_state"] = self.get_extra_state()
        recorded = state.get(prefix + "_extra_state")
        expected = self._spell_state()
        layout = expected if recorded is None else bytes(recorded.tolist()).decode()
        if layout != expected:
            errors.append(f"{prefix}rows: expected the layout {expected}, got {layout}")
            return
        absent = [prefix + name for name in names if prefix + name not in state]
        if 0 < len(absent) < len(names):
            errors.append(f"{prefix}rows: a table loads whole, but the state dict lacks {absent}")
            return
        for name, own in zip(names, self._list_tensors()):
            found = state.get(prefix + name, own)
            if found.dtype != own.dtype:
                errors.append(f"{prefix}{name}: expected {name_of(own.dtype)}, got {found.dtype}")
                return
            # PyTorch would find this too, but only after it has loaded the other tensors.
            if self._params and found.shape != own.shape:
                shapes = f"{list(own.shape)}, got {list(found.shape)}"
                errors.append(f"{prefix}{name}: expected the shape {shapes}")
                return
        super()._load_from_state_dict(state, prefix, *rest)


class _Load(NamedTuple):
    """How far a call of `load_state_dict` has come with a table."""

    #: The list that PyTorch hands to each module, which tells one call from the next.
    errors: list[str]
    #: What waits for the table's new rows, or None once it has them.
    waiting: list[Callable[[bool], None]] | None
    is_from_floats: bool = False


class _Table(_Packed):
    """One table."""

    #: Set by `convert`, because the code around the module was written for a float one.
    _has_weight = False
    #: What `table` is built from, if `format` and `align` do not say it all.
    _description: dict[str, Any] | None = None
    _load: _Load | None = None
    #: Whether `weight` has a column for each row of the table.
    _is_transposed = False
    #: The modules that `convert` gave these same rows, this one among them.
    _sharers: Sequence["_Table"] = ()

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        format: str = "int8",
        align: int = 1,
        group: int | None = None,
        bounds: str = "error",
        device: Any = None,
        dtype: torch.dtype = torch.float32,
        _table: Table | None = None,
    ) -> None:
        if to_integer(num_embeddings, "num_embeddings") < 0:
            raise ValueError(f"num_embeddings must not be negative, got {num_embeddings}")
        model = make_model(format, embedding_dim, align, group) if _table is None else _table
        packed = to_tensors(model)
        row, (rows, *params) = packed.row_format, packed.arrays().values()
        if _table is None:
            rows = allocate((num_embeddings, row.row_bytes), device)
            params = allocate_params(row, num_embeddings, device)
        super().__init__(rows, _ops.spell_format(row), bounds, dtype)
        self._params = tuple(f"rows_{field.name}" for field in row.separate)
        for name, param in zip(self._params, params):
            self.register_buffer(name, param)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        named = model if keeps_name(model, packed) else packed
        self.format, self.align = named.format, named.align
        if params:
            self._description = named.describe()

    @classmethod
    def from_packed(cls: type[_Self], table: Table, **options: Any) -> _Self:
        """Shares the memory of any table. `options` are `bounds`, `dtype` and those of bags."""
        check_table(table, options)
        build: Callable[..., _Self] = cls
        return build(*table.shape, _table=table, **options)

    @property
    def table(self) -> PackedRows:
        """The rows, without a copy."""
        if self._description is None:
            return PackedRows(self.rows, self.format, columns=self.embedding_dim, align=self.align)
        params = {name.removeprefix("rows_"): getattr(self, name) for name in self._params}
        return PackedRows(self.rows, **self._description, **params)

    @property
    def weight(self) -> Any:
        """The values, which are decoded as they are read and cannot be written."""
        if not self._has_weight:
            raise AttributeError("weight")
        return read_weight(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            refuse_write(self, value)
        else:
            super().__setattr__(name, value)

    def _take_rows(self, state: dict[str, Any], prefix: str) -> PackedRows | None:
        if stored := find_in_file(state, prefix + "weight"):
            if stored.is_transposed != self._is_transposed:
                name = "weight" + TRANSPOSED * self._is_transposed
                raise ValueError(f"expected the table {prefix}{name}, got {stored.keys[0]}")
            for key in stored.keys:
                del state[key]
            return pack_like(self.table, stored.table)
        if getattr(state.get(prefix + "weight"), "dtype", None) == torch.uint8:
            return self._take_bytes(state, prefix + "weight")
        if self._has_weight and prefix + "weight" in state:
            weight = state.pop(prefix + "weight")
            is_turned = self._is_transposed and isinstance(weight, Tensor)
            return pack_like(self.table, weight.t() if is_turned else weight)
        # A file has shared rows once, under the name of the first module.
        if prefix + "rows" not in state and (first := self._find_first_sharer()) is not self:
            return to_tensors(first.table)
        return None

    def _take_bytes(self, state: dict[str, Any], key: str) -> PackedRows:
        """For a file that another library has read, without the metadata that has the format."""
        data = state.pop(key)
        data = state.pop(key + ASIDE, data)
        advice = 'read the file with rowq.load(path, framework="torch")'
        if self._params or self._is_transposed or data.shape != self.rows.shape:
            raise ValueError(f"{key} holds bytes that do not fit its {self.format} rows: {advice}")
        warnings.warn(
            f"{key} holds bytes of an unknown format, which are taken as {self.format} rows: "
            f"to have that checked, {advice}",
            stacklevel=2,
        )
        return PackedRows(data, self.format, columns=self.embedding_dim, align=self.align)

    def _spell_state(self) -> str:
        if self._is_transposed:
            return json.dumps([*json.loads(self._layout), TRANSPOSED])
        return self._layout

    def _find_first_sharer(self) -> "_Table":
        return next((other for other in self._sharers if other.rows is self.rows), self)

    def _apply(self: _Self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _Self:
        assert isinstance(self, _Table)
        # PyTorch would move a buffer once for each module that has it.
        others = [other for other in self._sharers if other.rows is self.rows]
        super()._apply(fn, recurse)
        for other in others:
            other._buffers.update({name: self._buffers[name] for name in ("rows", *self._params)})
        return self

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        *_, errors = rest
        weight = state.get(prefix + "weight")
        is_from_floats = isinstance(weight, Tensor) and weight.is_floating_point()
        super()._load_from_state_dict(state, prefix, *rest)
        before, self._load = self._load, _Load(errors, None, is_from_floats)
        if before is not None and before.errors is errors:
            for call in before.waiting or ():
                call(is_from_floats)

    def _call_when_loaded(self, errors: list[str], call: Callable[[bool], None]) -> None:
        """Tells `call` whether the load that has `errors` quantized floats for this table."""
        if self._load is None or self._load.errors is not errors:
            self._load = _Load(errors, [])
        if self._load.waiting is None:
            call(self._load.is_from_floats)
        else:
            self._load.waiting.append(call)

    def _decode(self, indices: Tensor) -> Tensor:
        return self._look_up(indices, None, None, None, "none", False, None)

    def _look_up(self, indices: Tensor, *arguments: Any) -> Tensor:
        ops: Any = _ops if _ops.is_plain_call(indices) else torch.ops.rowq
        rest = (self._layout, indices, *arguments, self._bounds, self.dtype)
        if not self._params:
            return ops.embedding_bag(self.rows, *rest)  # type: ignore[no-any-return]
        rows, *params = self._list_tensors()
        return ops.scaled_embedding_bag(rows, params, *rest)  # type: ignore[no-any-return]

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, format={self.format!r}"


def share_rows(modules: Iterable[nn.Module]) -> None:
    """Lets those of `modules` that have the same rows keep them as one."""
    groups: dict[int, list[_Table]] = defaultdict(list)
    for module in modules:
        if isinstance(module, _Table):
            groups[id(module.rows)].append(module)
    for group in groups.values():
        for module in group if len(group) > 1 else ():
            module._sharers = tuple(group)


class Embedding(_Table):
    """`torch.nn.Embedding` on packed rows. A new one holds zeros."""

    @classmethod
    def from_float(
        cls,
        module: nn.Embedding,
        format: str = "int8",
        *,
        align: int = 1,
        group: int | None = None,
        **options: Any,
    ) -> "Embedding":
        """Quantizes the weight of `module`. `options` are `bounds` and `dtype`."""
        check_float(module, nn.Embedding)
        return cls.like(module, pack(module.weight, format, align, group), **options)

    @classmethod
    def like(cls, module: nn.Embedding, table: Table, **options: Any) -> "Embedding":
        """A module with the settings of the float `module`, and the rows of `table`."""
        # Its padding_idx only affects gradients.
        return cls.from_packed(table, **{"dtype": module.weight.dtype, **options})

    def forward(self, input: Tensor) -> Tensor:
        """The row for each index of `input`."""
        if is_jagged(input):
            return with_values(input, Embedding.forward(self, input.values()))
        return self._decode(input)


class EmbeddingBag(_Table):
    """`torch.nn.EmbeddingBag` on packed rows. A new one holds zeros.

    The other options are `format`, `align`, `group`, `bounds`, `device` and `dtype`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        mode: str,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, **options)
        self.mode = to_choice(mode, "mode", POOLING)
        self.include_last_offset = bool(include_last_offset)
        if padding_idx is not None:
            count = num_embeddings
            if not -count <= to_integer(padding_idx, "padding_idx") < count:
                raise ValueError(f"padding_idx must be in [{-count}, {count}), got {padding_idx}")
            padding_idx = int(padding_idx) % count
        self.padding_idx = padding_idx

    @classmethod
    def from_float(
        cls,
        module: nn.EmbeddingBag,
        format: str = "int8",
        *,
        align: int = 1,
        group: int | None = None,
        **options: Any,
    ) -> "EmbeddingBag":
        """Quantizes the weight of `module`, and keeps its mode and other settings."""
        check_float(module, nn.EmbeddingBag)
        return cls.like(module, pack(module.weight, format, align, group), **options)

    @classmethod
    def like(cls, module: nn.EmbeddingBag, table: Table, **options: Any) -> "EmbeddingBag":
        """A module with the settings of the float `module`, and the rows of `table`."""
        settings = {
            "mode": module.mode,
            "include_last_offset": module.include_last_offset,
            "padding_idx": module.padding_idx,
            "dtype": module.weight.dtype,
        }
        return cls.from_packed(table, **settings | options)

    def forward(
        self,
        input: Tensor,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
        row_map: Tensor | None = None,
    ) -> Tensor:
        """Pools each bag. `row_map` takes each index to a row, or to -1 if it is pruned."""
        has_last = self.include_last_offset
        if is_jagged(input):
            input, offsets, per_sample_weights = _unnest(input, offsets, per_sample_weights)
            has_last = True
        settings = (self.mode, has_last, self.padding_idx)
        return self._look_up(input, offsets, per_sample_weights, row_map, *settings)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"


def __getattr__(name: str) -> Any:
    # Pickles find a class by the name of the module that it was in.
    if name == "TableBatchedEmbeddingBag":
        from ._batched import TableBatchedEmbeddingBag

        return TableBatchedEmbeddingBag
    raise AttributeError(name)
