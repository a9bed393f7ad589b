"""The module that pools many tables, with the layout and the kernel of `rowq.TableBatch`."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from .._dtypes import to_choice, to_integer
from .._extents import lay_out, make_extents, view_table
from .._packed import PackedRows
from .._table import Table
from ..ir import RowFormat
from . import _ops
from ._batch_lookup import BatchSpec, batched_embedding_bag
from ._modules import POOLING, _Packed, check_float
from ._packing import allocate, copy_into, make_model, pack, to_tensors
from ._remapping import check_maps

_TABLE_ALIGN = 128
_MAX_EXTENT_ALIGN = 16
_MAPS = ("row_map", "row_map_starts")


def _fits(new: Tensor, old: Tensor) -> bool:
    return new.shape == old.shape and (new.dtype == old.dtype or new.to(old.dtype).equal(new))


class TableBatchedEmbeddingBag(_Packed):
    """Pools many tables in one call, as `rowq.TableBatch` does.

    Each of `tables` is (format, rows, columns). They lie in one buffer, laid out as by
    FBGEMM's inference TBE, with any separate scales after their rows. `features`
    names the table that each feature reads. The mode "none" pools nothing, and needs tables
    of one width.
    """

    extents: Tensor
    #: The maps of all features end to end, and where each starts. See `set_row_maps`.
    row_map: Tensor | None
    row_map_starts: Tensor | None
    __jit_unused_properties__: ClassVar[list[str]] = ["mode", "tables"]

    def __init__(
        self,
        tables: Sequence[tuple[str, int, int]],
        *,
        mode: str,
        align: int = 1,
        group: int | None = None,
        features: Sequence[int] | None = None,
        allow_pruned: bool = False,
        bounds: str = "error",
        device: Any = None,
        dtype: torch.dtype = torch.float32,
        _rows: Tensor | None = None,
        _starts: Sequence[int] | None = None,
        _formats: Sequence[RowFormat] | None = None,
    ) -> None:
        formats = _formats or [
            make_model(name, columns, align, group)._as_packed().row_format
            for name, _, columns in tables
        ]
        counts = [to_integer(count, "a table's rows") for _, count, _ in tables]
        for index, count in enumerate(counts):
            if count < 0:
                raise ValueError(f"table {index} has {count} rows")
        extents, end = lay_out(formats, counts, _TABLE_ALIGN)
        if _starts is not None:
            extents = make_extents(formats, counts, map(int, _starts))
        chosen = range(len(tables)) if features is None else features
        features = tuple(to_integer(table, "a feature") for table in chosen)
        if not features or not all(0 <= table < len(tables) for table in features):
            raise ValueError(f"features must name some of the {len(tables)} tables, got {features}")

        if mode == "none" and len(widths := {format.columns for format in formats}) > 1:
            raise ValueError(f"the mode none needs tables of one width, got {sorted(widths)}")

        rows = allocate((end,), device) if _rows is None else _rows
        spelled = [format[:3] for format in formats]
        super().__init__(rows, json.dumps([spelled, extents]), bounds, dtype)
        self.register_buffer("extents", torch.tensor(extents, device=rows.device))
        for name in _MAPS:
            self.register_buffer(name, None)
        # Plain tuples, because torch.export takes a module's attributes apart.
        self._formats, self._extents = tuple(spelled), tuple(extents)
        self._mode = to_choice(mode, "mode", (*POOLING, "none"))
        self.features = features
        extent_align = math.gcd(_MAX_EXTENT_ALIGN, *(start for start, *_ in extents))
        spec = BatchSpec(spelled, features, extent_align, mode, bool(allow_pruned), bounds)
        self._spec = spec.spell()

    @classmethod
    def from_packed(cls, tables: Sequence[Table], **options: Any) -> "TableBatchedEmbeddingBag":
        """Copies `tables` into one buffer. `options` are those of the constructor."""
        parts = [to_tensors(table) for table in tables]
        if not parts:
            raise ValueError("a batch needs at least 1 table, got 0")
        specs = [(part.format, len(part), part.columns) for part in parts]
        formats = [part.row_format for part in parts]
        options = {"device": parts[0].data.device, **options}
        self = cls(specs, align=1, group=None, _formats=formats, **options)
        for table, part in zip(self.tables, parts):
            copy_into(table, part)
        return self

    @classmethod
    def from_float(
        cls,
        modules: Sequence[nn.EmbeddingBag],
        format: str | Sequence[str] = "int8",
        *,
        align: int = 1,
        group: int | None = None,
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
        tables = [pack(module.weight, name, align, group) for module, name in zip(modules, formats)]
        settings = {"mode": modes.pop(), "dtype": modules[0].weight.dtype}
        return cls.from_packed(tables, **settings | options)

    @property
    def mode(self) -> str:
        """How it pools a bag, such as "sum"."""
        return self._mode

    @property
    def tables(self) -> list[PackedRows]:
        """Each table's rows, without a copy."""
        formats = (RowFormat(*fields) for fields in self._formats)
        return [view_table(self.rows, *pair) for pair in zip(formats, self._extents)]

    def set_row_maps(self, maps: Sequence[Tensor | None]) -> None:
        """Gives each feature a map from its indices to rows, or None. A row of -1 is pruned."""
        if len(maps) != len(self.features):
            raise ValueError(f"got {len(maps)} row maps for {len(self.features)} features")
        given = {feature: rows for feature, rows in enumerate(maps) if rows is not None}
        for feature, rows in given.items():
            if rows.dtype not in (torch.int32, torch.int64) or rows.ndim != 1 or not len(rows):
                raise ValueError(
                    f"the row map of feature {feature} must be 1 or more int32 or int64 in "
                    f"1 dimension, got {rows.dtype}{list(rows.shape)}"
                )
        starts = torch.tensor([0, *(0 if rows is None else len(rows) for rows in maps)]).cumsum(0)
        self._store_maps((torch.cat([*given.values()]), starts) if given else ())

    def _store_maps(self, tensors: Sequence[Tensor]) -> None:
        """In place if both fit, because a traced or scripted copy has the same tensors."""
        pairs = [(self._buffers[name], new) for name, new in zip(_MAPS, tensors)]
        fitting = [(old, new) for old, new in pairs if old is not None and _fits(new, old)]
        if len(fitting) == len(_MAPS):
            for old, new in fitting:
                old.copy_(new)
        else:
            copies = [new.to(self.rows.device, copy=True) for new in tensors]
            self._buffers.update(itertools.zip_longest(_MAPS, copies))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Rows bring their maps along, whatever size those have, or say that they have none."""
        *_, errors = rest
        if prefix + "rows" not in state:
            super()._load_from_state_dict(state, prefix, *rest)
            return
        row_map, starts = (state.pop(prefix + name, None) for name in _MAPS)
        maps = () if row_map is None and starts is None else (row_map, starts)
        try:
            if maps:
                check_maps(row_map, starts, len(self.features))
        except ValueError as error:
            errors.append(f"{prefix}row_map: {error}")
            return
        state |= {prefix + name: own for name in _MAPS if (own := self._buffers[name]) is not None}
        before = len(errors)
        super()._load_from_state_dict(state, prefix, *rest)
        if len(errors) == before:
            self._store_maps(maps)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        # Pickles of version 0.1 have no maps.
        for name in _MAPS:
            self._buffers.setdefault(name, None)

    def __prepare_scriptable__(self) -> Any:
        return self

    def _look_up(self, indices: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
        operands = (self.rows, self.extents, self._spec, indices, offsets, weights, self.dtype)
        # TorchScript compiles only the branch that it takes.
        if not is_scripting():  # noqa: SIM102
            if _ops.is_plain_call(indices):
                return batched_embedding_bag(*operands, *map(self._buffers.get, _MAPS))
        result: Tensor = torch.ops.rowq.batched_embedding_bag(
            *operands, self.row_map, self.row_map_starts
        )
        return result

    def forward(
        self, indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Gives [B, sum of widths], from T * B + 1 offsets: bag b of feature t is t * B + b.

        In the mode "none" it gives [number of indices, width].
        """
        return self._look_up(indices, offsets, per_sample_weights)

    def extra_repr(self) -> str:
        return f"tables={len(self._formats)}, features={len(self.features)}, mode={self.mode!r}"
