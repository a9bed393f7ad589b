"""The module that pools many tables, with the layout and the kernel of `rowq.TableBatch`."""

import json
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._dtypes import to_choice, to_integer
from .._extents import lay_out, make_extents, view_table
from .._packed import PackedRows
from .._table import Table
from ..ir import RowFormat
from . import _ops
from ._modules import POOLING, _Packed, check_float
from ._packing import allocate, copy_into, make_model, pack, to_tensors

_TABLE_ALIGN = 128
_MAX_EXTENT_ALIGN = 16


class TableBatchedEmbeddingBag(_Packed):
    """Pools many tables in one call, as `rowq.TableBatch` does.

    Each of `tables` is (format, rows, columns). They lie in one buffer, laid out as by
    FBGEMM's inference TBE, with any separate scales after their rows. `features`
    names the table that each feature reads.
    """

    extents: Tensor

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

        rows = allocate((end,), device) if _rows is None else _rows
        spelled = [format[:3] for format in formats]
        super().__init__(rows, json.dumps([spelled, extents]), bounds, dtype)
        self.register_buffer("extents", torch.tensor(extents, device=rows.device))
        # Plain tuples, because torch.export takes a module's attributes apart.
        self._formats, self._extents = tuple(spelled), tuple(extents)
        self._mode = to_choice(mode, "mode", POOLING)
        self.features = features
        extent_align = math.gcd(_MAX_EXTENT_ALIGN, *(start for start, *_ in extents))
        spec = _ops.BatchSpec(spelled, features, extent_align, mode, bool(allow_pruned), bounds)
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
        return self._mode

    @property
    def tables(self) -> list[PackedRows]:
        """Each table's rows, without a copy."""
        formats = (RowFormat(*fields) for fields in self._formats)
        return [view_table(self.rows, *pair) for pair in zip(formats, self._extents)]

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
