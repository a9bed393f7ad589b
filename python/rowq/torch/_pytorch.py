"""Takes over PyTorch's own quantized embedding modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.ao.nn import quantized

from .._packed import PackedRows
from ._modules import Embedding, EmbeddingBag, _Table
from ._packing import pack_like
from ._settings import Settings, Unsupported, check_exact
from ._weight import read_weight


def _recover_rows(weight: Tensor) -> PackedRows:
    """The bytes that PyTorch packed from a quantized weight, which it does not give out."""
    count, columns = weight.shape
    is_int4 = weight.dtype == torch.quint4x2
    if is_int4 and columns % 2:
        raise Unsupported(f"PyTorch packs no 4-bit rows of {columns} columns")
    scale = weight.q_per_channel_scales().float()
    params = torch.stack([scale, weight.q_per_channel_zero_points().float() * scale * -1], dim=1)
    codes = weight.int_repr().view(count, columns // 2 if is_int4 else columns)
    data = torch.cat([codes, (params.half() if is_int4 else params).view(torch.uint8)], dim=1)
    return PackedRows(data, "int4" if is_int4 else "int8", columns=columns)


def take_over(name: str, module: quantized.Embedding, settings: Settings) -> nn.Module:
    check_exact(module, quantized.Embedding, quantized.EmbeddingBag)
    rows = _recover_rows(module.weight())  # type: ignore[no-untyped-call]
    if not isinstance(module, quantized.EmbeddingBag):
        return QuantizedEmbedding.from_packed(rows, bounds=settings.bounds)
    if module.mode != "sum":
        settings.warnings.append(
            f"{name or 'the model'} now gives the {module.mode} that it asks for, "
            "where PyTorch gave the sum"
        )
    return QuantizedEmbeddingBag.from_packed(
        rows,
        mode=module.mode,
        include_last_offset=module.include_last_offset,
        bounds=settings.bounds,
        pruned_weights=module.pruned_weights,
    )


class _Quantized(_Table):
    """Has the weight and takes the state dict of PyTorch's quantized modules."""

    def weight(self) -> Tensor:
        return read_weight(self)

    def _take_rows(self, state: dict[str, Any], prefix: str) -> PackedRows | None:
        if (weight := state.pop(prefix + "_packed_params._packed_weight", None)) is None:
            return None
        state.pop(prefix + "_packed_params.dtype", None)
        return pack_like(self.table, _recover_rows(weight))


class QuantizedEmbedding(_Quantized, Embedding):
    """Takes the argument of PyTorch's quantized module, which has another name."""

    def forward(self, indices: Tensor) -> Tensor:
        return super().forward(indices)


class QuantizedEmbeddingBag(_Quantized, EmbeddingBag):
    """Takes the arguments of PyTorch's quantized module."""

    def __init__(self, *arguments: Any, pruned_weights: bool, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.pruned_weights = pruned_weights

    def forward(
        self,
        indices: Tensor,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
        compressed_indices_mapping: Tensor | None = None,
    ) -> Tensor:
        row_map = compressed_indices_mapping if self.pruned_weights else None
        # To PyTorch, a map of one entry stands for no map.
        if row_map is not None and row_map.numel() == 1:
            row_map = None
        return super().forward(indices, offsets, per_sample_weights, row_map)
