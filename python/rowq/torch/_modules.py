"""Modules that hold packed tables."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor, nn

from .. import ir
from .._dtypes import FLOATS, to_choice, to_dtype, to_integer
from .._rows import PackedRows
from ..ir import RowFormat
from . import _ops
from ._packing import allocate, check_format, pack, pack_like, to_tensor
from ._weight import read_weight, refuse_write

_POOLING = ("sum", "mean", "max")
_TABLE_ALIGN = 128
_MAX_EXTENT_ALIGN = 16

_Self = TypeVar("_Self", bound="_Packed")


def check_float(module: nn.Module, kind: type[nn.Module]) -> None:
    if not isinstance(module, kind):
        raise TypeError(f"expected an nn.{kind.__name__}, got {type(module).__name__}")
    if module.max_norm is not None:
        raise ValueError(f"max_norm is {module.max_norm}, but packed rows cannot be rescaled")


def _is_jagged(input: object) -> bool:
    # The type comes first, since torch.fx cannot branch on an attribute of its proxies.
    return isinstance(input, Tensor) and input.layout == torch.jagged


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
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        if requires_grad:
            raise ValueError("RowQ computes no gradients: train the float model, then convert it")
        return self

    def __prepare_scriptable__(self) -> NoReturn:
        raise TypeError("RowQ's modules cannot be scripted: use torch.export or torch.jit.trace")

    # Formats may have rows of one size, so a state dict must say which it holds. It does
    # so in a tensor, since safetensors stores nothing else.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(self._layout.encode()), dtype=torch.uint8, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        pass

    def _take_rows(self, state: dict[str, Any], prefix: str) -> Tensor | None:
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
        if taken is not None:
            state.update({prefix + "rows": taken, prefix + "_extra_state": self.get_extra_state()})
        rows, recorded = state.get(prefix + "rows"), state.get(prefix + "_extra_state")
        layout = self._layout if recorded is None else bytes(recorded.tolist()).decode()
        if layout != self._layout:
            errors.append(f"{prefix}rows: expected the layout {self._layout}, got {layout}")
        elif rows is not None and rows.dtype != torch.uint8:
            errors.append(f"{prefix}rows: expected uint8, got {rows.dtype}")
        else:
            super()._load_from_state_dict(state, prefix, *rest)


class _Table(_Packed):
    """One table."""

    #: Set by `convert`, because the code around the module was written for a float one.
    _has_weight = False

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        format: str = "int8",
        align: int = 1,
        bounds: str = "error",
        device: Any = None,
        dtype: torch.dtype = torch.float32,
        _rows: Tensor | None = None,
    ) -> None:
        row = check_format(RowFormat(format, embedding_dim, align))
        if to_integer(num_embeddings, "num_embeddings") < 0:
            raise ValueError(f"num_embeddings must not be negative, got {num_embeddings}")
        rows = allocate((num_embeddings, row.row_bytes), device) if _rows is None else _rows
        super().__init__(rows, _ops.spell_format(row), bounds, dtype)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.format, self.align = format, align

    @classmethod
    def from_packed(cls: type[_Self], table: PackedRows, **options: Any) -> _Self:
        """Shares the bytes of `table`. `options` are those of the constructor."""
        rows = to_tensor(table)
        build: Callable[..., _Self] = cls
        return build(*table.shape, format=table.format, align=table.align, _rows=rows, **options)

    @property
    def table(self) -> PackedRows:
        """The rows, without a copy."""
        return PackedRows(self.rows, self.format, columns=self.embedding_dim, align=self.align)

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

    def _take_rows(self, state: dict[str, Any], prefix: str) -> Tensor | None:
        if not self._has_weight or prefix + "weight" not in state:
            return None
        return pack_like(self.table, state.pop(prefix + "weight"))

    def _decode(self, indices: Tensor) -> Tensor:
        return self._look_up(indices, None, None, None, "none", False, None)

    def _look_up(self, indices: Tensor, *arguments: Any) -> Tensor:
        run = _ops.embedding_bag if _ops.is_plain_call(indices) else torch.ops.rowq.embedding_bag
        return run(self.rows, self._layout, indices, *arguments, self._bounds, self.dtype)  # type: ignore[call-arg]

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, format={self.format!r}"


class Embedding(_Table):
    """`torch.nn.Embedding` on packed rows. A new one holds zeros."""

    @classmethod
    def from_float(
        cls, module: nn.Embedding, format: str = "int8", *, align: int = 1, **options: Any
    ) -> "Embedding":
        check_float(module, nn.Embedding)
        return cls.like(module, pack(module.weight, format, align), **options)

    @classmethod
    def like(cls, module: nn.Embedding, table: PackedRows, **options: Any) -> "Embedding":
        """With the settings of a float module, and the given rows."""
        # Its padding_idx only affects gradients.
        return cls.from_packed(table, **{"dtype": module.weight.dtype, **options})

    def forward(self, input: Tensor) -> Tensor:
        if _is_jagged(input):
            jagged: Any = input
            rows = Embedding.forward(self, jagged.values())
            return torch.nested.nested_tensor_from_jagged(rows, jagged.offsets(), jagged.lengths())
        return self._decode(input)


class EmbeddingBag(_Table):
    """`torch.nn.EmbeddingBag` on packed rows. A new one holds zeros.

    The other options are `format`, `align`, `bounds`, `device` and `dtype`.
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
        self.mode = to_choice(mode, "mode", _POOLING)
        self.include_last_offset = bool(include_last_offset)
        if padding_idx is not None:
            count = num_embeddings
            if not -count <= to_integer(padding_idx, "padding_idx") < count:
                raise ValueError(f"padding_idx must be in [{-count}, {count}), got {padding_idx}")
            padding_idx = int(padding_idx) % count
        self.padding_idx = padding_idx

    @classmethod
    def from_float(
        cls, module: nn.EmbeddingBag, format: str = "int8", *, align: int = 1, **options: Any
    ) -> "EmbeddingBag":
        check_float(module, nn.EmbeddingBag)
        return cls.like(module, pack(module.weight, format, align), **options)

    @classmethod
    def like(cls, module: nn.EmbeddingBag, table: PackedRows, **options: Any) -> "EmbeddingBag":
        """With the settings of a float module, and the given rows."""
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
        """`row_map` takes each index to a row, or to -1 if it is pruned."""
        has_last = self.include_last_offset
        if _is_jagged(input):
            input, offsets, per_sample_weights = _unnest(input, offsets, per_sample_weights)
            has_last = True
        settings = (self.mode, has_last, self.padding_idx)
        return self._look_up(input, offsets, per_sample_weights, row_map, *settings)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"


class TableBatchedEmbeddingBag(_Packed):
    """Pools many tables in one call, as `rowq.TableBatch` does.

    Each of `tables` is (format, rows, columns). They lie in one buffer, laid out as by
    FBGEMM's inference TBE. `features` names the table that each feature reads.
    """

    extents: Tensor

    def __init__(
        self,
        tables: Sequence[tuple[str, int, int]],
        *,
        mode: str,
        align: int = 1,
        features: Sequence[int] | None = None,
        allow_pruned: bool = False,
        bounds: str = "error",
        device: Any = None,
        dtype: torch.dtype = torch.float32,
        _rows: Tensor | None = None,
        _starts: Sequence[int] | None = None,
    ) -> None:
        formats = [check_format(RowFormat(name, columns, align)) for name, _, columns in tables]
        extents, end = [], 0
        for index, (format, (_, count, _)) in enumerate(zip(formats, tables)):
            if to_integer(count, "a table's rows") < 0:
                raise ValueError(f"table {index} has {count} rows")
            start = end if _starts is None else _starts[index]
            end = start + count * format.row_bytes
            end += -end % _TABLE_ALIGN
            extents.append((int(start), int(count)))
        chosen = range(len(tables)) if features is None else features
        features = tuple(to_integer(table, "a feature") for table in chosen)
        if not features or not all(0 <= table < len(tables) for table in features):
            raise ValueError(f"features must name some of the {len(tables)} tables, got {features}")

        rows = allocate((end,), device) if _rows is None else _rows
        spelled = [format[:3] for format in formats]
        super().__init__(rows, json.dumps([spelled, extents]), bounds, dtype)
        self.register_buffer("extents", torch.tensor(extents, device=rows.device))
        # Plain tuples, because torch.export takes a module's attributes apart.
        self._formats, self._extents = tuple(spelled), tuple(extents)
        self._mode = to_choice(mode, "mode", _POOLING)
        self.features = features
        extent_align = math.gcd(_MAX_EXTENT_ALIGN, *(start for start, _ in extents))
        spec = _ops.BatchSpec(spelled, features, extent_align, mode, bool(allow_pruned), bounds)
        self._spec = spec.spell()

    @classmethod
    def from_packed(
        cls, tables: Sequence[PackedRows], **options: Any
    ) -> "TableBatchedEmbeddingBag":
        """Copies `tables` into one buffer. `options` are those of the constructor."""
        parts = [to_tensor(table) for table in tables]
        aligns = {table.align for table in tables}
        if len(aligns) != 1:
            raise ValueError(f"expected tables of one alignment, got {sorted(aligns)}")
        specs = [(table.format, len(table), table.columns) for table in tables]
        self = cls(specs, align=aligns.pop(), **{"device": parts[0].device, **options})
        for table, part in zip(self.tables, parts):
            table.data.copy_(part)
        return self

    @classmethod
    def from_float(
        cls,
        modules: Sequence[nn.EmbeddingBag],
        format: str | Sequence[str] = "int8",
        *,
        align: int = 1,
        **options: Any,
    ) -> "TableBatchedEmbeddingBag":
        """From bags that share a mode. `format` is one for all, or one for each."""
        formats = [format] * len(modules) if isinstance(format, str) else format
        if len(formats) != len(modules):
            raise ValueError(f"got {len(formats)} formats for {len(modules)} modules")
        for module in modules:
            check_float(module, nn.EmbeddingBag)
            if module.padding_idx is not None:
                raise ValueError(f"a batch takes no padding_idx, got {module.padding_idx}")
        modes = {module.mode for module in modules}
        if len(modes) != 1:
            raise ValueError(f"expected modules of one mode, got {sorted(modes)}")
        tables = [pack(module.weight, name, align) for module, name in zip(modules, formats)]
        settings = {"mode": modes.pop(), "dtype": modules[0].weight.dtype}
        return cls.from_packed(tables, **settings | options)

    @property
    def mode(self) -> str:
        return self._mode

    @property
    def tables(self) -> list[PackedRows]:
        """Each table's rows, without a copy."""
        tables = []
        for (name, columns, align), (start, count) in zip(self._formats, self._extents):
            size = RowFormat(name, columns, align).row_bytes
            data = self.rows[start : start + count * size].view(count, size)
            tables.append(PackedRows(data, name, columns=columns, align=align))
        return tables

    def forward(
        self, indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Gives [B, sum of widths], from T * B + 1 offsets: bag b of feature t is t * B + b."""
        is_plain = _ops.is_plain_call(indices)
        run = _ops.batched_embedding_bag if is_plain else torch.ops.rowq.batched_embedding_bag
        return run(
            self.rows, self.extents, self._spec, indices, offsets, per_sample_weights, self.dtype
        )

    def extra_repr(self) -> str:
        return f"tables={len(self._formats)}, features={len(self.features)}, mode={self.mode!r}"
