"""Takes over FBGEMM's inference TBE, and reads its buffer in place."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation, PoolingMode
from fbgemm_gpu.split_table_batched_embeddings_ops_inference import (
    IntNBitTableBatchedEmbeddingBagsCodegen as TBE,
)
from torch import Tensor

from ..ir import RowFormat
from ._batched import TableBatchedEmbeddingBag
from ._settings import Unsupported, check_exact

__all__ = ["TBE", "InferenceTBE", "take_over"]

_FORMATS = {
    "INT8": "tbe_int8",
    "INT4": "tbe_int4",
    "INT2": "tbe_int2",
    "FP16": "float16",
    "FP32": "float32",
}
_DTYPES = {"FP32": torch.float32, "FP16": torch.float16, "BF16": torch.bfloat16}
_PARAM_BYTES = 4
#: Attributes that describe the tables.
_DESCRIPTIONS = (
    "embedding_specs",
    "feature_table_map",
    "pooling_mode",
    "output_dtype",
    "row_alignment",
    "scale_bias_size_in_bytes",
    "total_D",
)
#: FBGEMM's methods that reach the rows only through `split_embedding_weights`, or not at all.
_INHERITED = (
    "assign_embedding_weights",
    "embedding_inplace_update",
    "fill_random_weights",
    "initialize_weights",
    "get_feature_num_per_table",
)


@torch.fx.wrap
def _move_to(
    rows: Tensor, indices: Tensor, offsets: Tensor, weights: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    if (device := rows.device) == indices.device:
        return indices, offsets, weights
    return indices.to(device), offsets.to(device), None if weights is None else weights.to(device)


class InferenceTBE(TableBatchedEmbeddingBag, TBE):  # type: ignore[misc]
    """Has the parts of TBE's interface that read and refresh the rows.

    It is a TBE, because TorchRec finds the modules to refresh by their class.
    """

    weight_initialized = True

    @property
    def current_device(self) -> torch.device:
        return self.rows.device

    @property
    def weights_host(self) -> Tensor:
        return self.rows if self.rows.is_cpu else self.rows[:0]

    @property
    def weights_dev(self) -> Tensor:
        return self.rows[:0] if self.rows.is_cpu else self.rows

    def forward(
        self, indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        indices, offsets, weights = _move_to(self.rows, indices, offsets, per_sample_weights)
        return super().forward(indices, offsets, weights)

    def split_embedding_weights_with_scale_bias(
        self, split_scale_bias_mode: int = 1
    ) -> list[tuple[Tensor, Tensor | None, Tensor | None]]:
        """Views of each table: whole rows (0), codes and parameters (1), or those apart (2)."""
        parts: list[tuple[Tensor, Tensor | None, Tensor | None]] = []
        for table in self.tables:
            rows = table.data
            if split_scale_bias_mode:
                rows = rows[:, : RowFormat(table.format, table.columns).row_bytes]
            if not split_scale_bias_mode or not table.row_format.params:
                parts.append((rows, None, None))
                continue
            codes, params = rows[:, _PARAM_BYTES:], rows[:, :_PARAM_BYTES]
            if split_scale_bias_mode == 1:
                parts.append((codes, params, None))
            else:
                parts.append((codes, *params.view(torch.float16).chunk(2, dim=1)))
        return parts

    def split_embedding_weights(self, split_scale_shifts: bool = True) -> list[tuple[Any, ...]]:
        parts = self.split_embedding_weights_with_scale_bias(int(split_scale_shifts))
        return [part[:2] for part in parts]

    def embedding_inplace_update_internal(
        self, update_table_indices: list[int], update_row_indices: list[int], update_weights: Tensor
    ) -> None:
        """Replaces one row for each pair of indices. `update_weights` has them end to end."""
        tables = [table.data for table in self.tables]
        pairs = zip(update_table_indices, update_row_indices, strict=True)
        rows = []
        for table, row in pairs:
            if not (0 <= table < len(tables) and 0 <= row < len(tables[table])):
                raise IndexError(f"there is no row {row} in table {table}")
            rows.append(tables[table][row])
        for row, values in zip(
            rows, update_weights.flatten().split_with_sizes([len(row) for row in rows])
        ):
            row.copy_(values)


def _refuse(name: str) -> Callable[..., NoReturn]:
    def method(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"a converted TBE has no {name}: call it before converting")

    return method


# The others would change caches, placements or index maps, which RowQ's kernel never reads.
for _name, _member in vars(TBE).items():
    is_own = _name in _INHERITED or _name in vars(InferenceTBE)
    if inspect.isfunction(_member) and not _name.startswith("_") and not is_own:
        setattr(InferenceTBE, _name, _refuse(_name))


class InferenceTBEWithLengths(InferenceTBE):
    """Takes the length of each bag, as a subclass in TorchRec does."""

    def forward(
        self, indices: Tensor, lengths: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        return super().forward(indices, offsets, per_sample_weights)


def _find_buffer(tbe: TBE) -> Tensor:
    if not tbe.weight_initialized or tbe.current_device.type == "meta":
        raise Unsupported("it has no weights yet")
    locations = {EmbeddingLocation(place).name for place in tbe.weights_physical_placements}
    if locations not in ({"HOST"}, {"DEVICE"}):
        raise Unsupported(f"its tables are in {' and '.join(sorted(locations))} memory")
    buffer: Tensor = tbe.weights_host if locations == {"HOST"} else tbe.weights_dev
    return buffer


def take_over(tbe: TBE, bounds: str) -> InferenceTBE:
    kernels = sys.modules.get("torchrec.distributed.quant_embedding_kernel")
    with_lengths = getattr(kernels, "IntNBitTableBatchedEmbeddingBagsCodegenWithLength", TBE)
    check_exact(tbe, TBE, with_lengths)
    if tbe.pooling_mode == PoolingMode.NONE:
        raise Unsupported("it does not pool")
    if (
        tbe.index_remappings_array.numel()
        or tbe.index_remapping_hash_table.numel()
        or tbe.index_remapping_hash_table_cpu is not None
    ):
        raise Unsupported("it remaps its indices")
    if tbe.reverse_qparam or tbe.scale_bias_size_in_bytes != _PARAM_BYTES:
        raise Unsupported("its rows do not start with an f16 scale and bias")
    output = SparseType.from_int(tbe.output_dtype).name
    if output not in _DTYPES:
        raise Unsupported(f"its output is {output}")
    tables = []
    for name, rows, columns, kind, _ in tbe.embedding_specs:
        if kind.name not in _FORMATS:
            raise Unsupported(f"the table {name!r} is {kind.name}")
        tables.append((_FORMATS[kind.name], rows, columns))
    result: InferenceTBE = (InferenceTBE if type(tbe) is TBE else InferenceTBEWithLengths)(
        tables,
        mode=PoolingMode(tbe.pooling_mode).name.lower(),
        align=tbe.row_alignment,
        features=tbe.feature_table_map,
        allow_pruned=True,
        bounds=bounds,
        dtype=_DTYPES[output],
        _rows=_find_buffer(tbe),
        _starts=tbe.weights_physical_offsets,
    )
    for name in _DESCRIPTIONS:
        setattr(result, name, getattr(tbe, name))
    return result
