"""Takes over TorchRec's `EmbeddingBagCollection`, float or quantized.

Its other modules, the sharded ones included, keep their own code; `convert` swaps the
TBEs inside them.
"""

import itertools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor, nn
from torchrec.modules.embedding_modules import EmbeddingBagCollection as FloatCollection
from torchrec.quant.embedding_modules import MODULE_ATTR_QUANT_STATE_DICT_SPLIT_SCALE_BIAS
from torchrec.quant.embedding_modules import EmbeddingBagCollection as QuantizedCollection
from torchrec.sparse.jagged_tensor import KeyedJaggedTensor, KeyedTensor
from torchrec.tensor_types import UIntXTensor

from . import _fbgemm
from ._batched import TableBatchedEmbeddingBag
from ._modules import EmbeddingBag
from ._packing import copy_into, pack_like
from ._settings import Settings, Unsupported, check_exact, check_plain_float
from ._ties import join


@torch.fx.wrap
def _choose(features: KeyedJaggedTensor, names: list[str], pads: bool) -> KeyedJaggedTensor:
    """The named features in that order. With `pads`, empty bags give them one batch size."""
    is_uneven = features.variable_stride_per_key()
    if is_uneven and (not pads or features.inverse_indices_or_none() is None):
        raise ValueError("features must have one batch size, but it varies by key")
    keys = features.keys()
    if keys != names:
        for name in names:
            if name not in keys:
                raise ValueError(f"the feature {name!r} is not among {keys}")
        features = features.permute([keys.index(name) for name in names])
    if not is_uneven:
        return features
    lengths = features.lengths().split_with_sizes(features.stride_per_key())
    padded = nn.utils.rnn.pad_sequence(list(lengths), batch_first=True).flatten()
    return KeyedJaggedTensor(names, features.values(), features.weights_or_none(), padded)


@torch.fx.wrap
def _expand(
    values: Tensor, features: KeyedJaggedTensor, names: list[str], widths: list[int]
) -> Tensor:
    """Gives each sample its bags, if the features hold each distinct bag once."""
    if features.inverse_indices_or_none() is None:
        return values
    keys, inverse = features.inverse_indices()
    parts = []
    for name, part in zip(names, values.split_with_sizes(widths, dim=1)):
        count = features.stride_per_key()[features.keys().index(name)]
        parts.append(part[:count].index_select(0, inverse[keys.index(name)]))
    return torch.cat(parts, dim=1)


class _Bytes(nn.Module):
    """Views of a quantized table, under the names that TorchRec gives them."""

    def __init__(self, parts: Sequence[Tensor | None]) -> None:
        super().__init__()
        for name, part in zip(("weight", "weight_qscale", "weight_qbias"), parts):
            self.register_buffer(name, part)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._buffers:
            raise RuntimeError(f"{name} is a view of packed rows: copy into it instead")
        super().__setattr__(name, value)


def _write(bag: nn.Module, name: str, value: Any) -> None:
    if isinstance(bag, EmbeddingBag):
        copy_into(bag.table, pack_like(bag.table, value))
        return
    # TorchRec wraps 4-bit and 2-bit tables in tensors that count codes, not bytes.
    value = value.elem if isinstance(value, UIntXTensor) else value
    own = bag.get_buffer(name)
    if not isinstance(value, Tensor) or (value.dtype, value.shape) != (own.dtype, own.shape):
        found = f"{value.dtype}{list(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise ValueError(f"expected {own.dtype}{list(own.shape)}, got {found:.80}")
    own.copy_(value)


class EmbeddingBagCollection(nn.Module):
    """From a `KeyedJaggedTensor` to a `KeyedTensor`, with one lookup per pooling mode."""

    #: Whether TorchRec's state dict has the scales and biases apart from the codes.
    _splits_params = False

    def __init__(
        self,
        source: Any,
        groups: Sequence[TableBatchedEmbeddingBag],
        feature_names: Sequence[str],
        widths: Sequence[int],
    ) -> None:
        super().__init__()
        self.groups = nn.ModuleList(groups)
        self._feature_names = list(feature_names)
        self._splits = [len(group.features) for group in groups]
        self._embedding_names = list(source._embedding_names)
        self._widths = list(widths)
        self._configs = source.embedding_bag_configs()
        self._is_weighted = bool(source.is_weighted())
        # TorchRec's quantized collection takes no notice of inverse indices.
        self._expands = isinstance(source, FloatCollection)
        self._splits_params = getattr(source, MODULE_ATTR_QUANT_STATE_DICT_SPLIT_SCALE_BIAS, False)

    @property
    def embedding_bags(self) -> Mapping[str, nn.Module]:
        """Each table by name, as a module that shares its bytes."""
        groups: Any = self.groups
        bags: dict[str, nn.Module] = {}
        for group in groups:
            if not self._expands:
                parts = group.split_embedding_weights_with_scale_bias(2 * self._splits_params)
                bags |= {spec[0]: _Bytes(part) for spec, part in zip(group.embedding_specs, parts)}
                continue
            for table in group.tables:
                options = {"mode": group.mode, "dtype": group.dtype, "bounds": group._bounds}
                bag = EmbeddingBag.from_packed(table, include_last_offset=True, **options)
                bag._has_weight = True
                bags[self._configs[len(bags)].name] = bag
        return MappingProxyType(bags)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Takes TorchRec's keys too, which strict=False would drop without a word."""
        *_, missing, _, errors = rest
        # A TBE's own buffers hold no rows. They only describe the tables.
        for key in [key for key in state if key.startswith(prefix + "tbes.")]:
            value = state.pop(key)
            if key.endswith(("index_remappings_array", "index_remapping_hash_table")) and len(
                value
            ):
                errors.append(f"{key}: a converted collection cannot remap its indices")
        if any(key.startswith(prefix + "embedding_bags.") for key in state):
            for table, bag in self.embedding_bags.items():
                for name in ["weight"] if self._expands else dict(bag.named_buffers()):
                    if (key := f"{prefix}embedding_bags.{table}.{name}") not in state:
                        missing.append(key)
                        continue
                    try:
                        _write(bag, name, state.pop(key))
                    except ValueError as error:
                        errors.append(f"{key}: {error}")
            for key, value in self.groups.state_dict(prefix=prefix + "groups.").items():
                state.setdefault(key, value)
        super()._load_from_state_dict(state, prefix, *rest)

    def embedding_bag_configs(self) -> Any:
        return self._configs

    def is_weighted(self) -> bool:
        return self._is_weighted

    def output_dtype(self) -> torch.dtype:
        return self.groups[0].dtype  # type: ignore[return-value]

    @property
    def device(self) -> torch.device:
        return self.groups[0].rows.device  # type: ignore[return-value]

    def _pool(self, group: nn.Module, features: KeyedJaggedTensor) -> Tensor:
        weights = features.weights() if self._is_weighted else None
        result: Tensor = group(features.values(), features.offsets(), weights)
        return result

    def forward(self, features: KeyedJaggedTensor) -> KeyedTensor:
        chosen = _choose(features, self._feature_names, self._expands)
        parts = [chosen] if len(self._splits) == 1 else chosen.split(self._splits)
        pooled = [self._pool(group, parts[index]) for index, group in enumerate(self.groups)]
        values = pooled[0] if len(pooled) == 1 else torch.cat(pooled, dim=1)
        if self._expands:
            values = _expand(values, features, self._feature_names, self._widths)
        return KeyedTensor(keys=self._embedding_names, length_per_key=self._widths, values=values)


def _from_float(name: str, module: FloatCollection, settings: Settings) -> nn.Module | None:
    bags = module.embedding_bags
    paths = {table: join(name, f"embedding_bags.{table}") for table in bags}
    # With only some tables chosen, those are swapped one by one.
    if {settings.is_chosen(paths[table], bag) for table, bag in bags.items()} != {True}:
        return None
    check_exact(module, FloatCollection)
    groups, names, widths = [], [], []
    for mode, run in itertools.groupby(module.embedding_bag_configs(), lambda c: bags[c.name].mode):
        tables, features = [], []
        for index, config in enumerate(run):
            check_plain_float(bags[config.name])
            tables.append(settings.get_rows(paths[config.name], bags[config.name]))
            features += [index] * len(config.feature_names)
            names += config.feature_names
            widths += [config.embedding_dim] * len(config.feature_names)
        options = {"mode": mode, "features": features, "bounds": settings.bounds}
        groups.append(TableBatchedEmbeddingBag.from_packed(tables, **options))
    return EmbeddingBagCollection(module, groups, names, widths)


def replace(name: str, module: nn.Module, settings: Settings) -> nn.Module | None:
    """The replacement of a collection, or None to look inside `module`."""
    try:
        if type(module) is FloatCollection:
            return _from_float(name, module, settings)
        if type(module) is QuantizedCollection:
            source: Any = module
            check_exact(source, QuantizedCollection)
            groups = [_fbgemm.take_over(tbe, settings.bounds) for tbe in source._emb_modules]
            return EmbeddingBagCollection(
                source, groups, source._feature_names, source._length_per_key
            )
    except Unsupported:
        # Its parts may still be swapped, and each that is not gives its own reason.
        pass
    return None
