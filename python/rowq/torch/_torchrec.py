"""Takes over TorchRec's `EmbeddingBagCollection`, and its quantized `EmbeddingCollection`.

Its other modules, the sharded ones included, keep their own code; `convert` swaps the
TBEs inside them.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torchrec.modules.embedding_modules import EmbeddingBagCollection as FloatCollection
from torchrec.quant.embedding_modules import MODULE_ATTR_QUANT_STATE_DICT_SPLIT_SCALE_BIAS
from torchrec.quant.embedding_modules import EmbeddingBagCollection as QuantizedCollection
from torchrec.quant.embedding_modules import EmbeddingCollection as QuantizedSequences
from torchrec.sparse.jagged_tensor import JaggedTensor, KeyedJaggedTensor, KeyedTensor
from torchrec.tensor_types import UIntXTensor

from . import _fbgemm
from ._batched import TableBatchedEmbeddingBag
from ._jagged import choose, expand, join_bags, pad, split, to_sequences
from ._modules import EmbeddingBag
from ._packing import copy_into, pack_like
from ._settings import Settings, Unsupported, check_exact, check_plain_float
from ._ties import join

# The tracer of torch.fx patches names where they are used.
torch.fx.wrap("choose")
torch.fx.wrap("expand")
torch.fx.wrap("join_bags")
torch.fx.wrap("pad")
torch.fx.wrap("split")
torch.fx.wrap("to_sequences")


# A trace that version 0.1 has pickled calls these two by name.
def _choose(features: KeyedJaggedTensor, names: list[str], pads: bool) -> KeyedJaggedTensor:
    if features.variable_stride_per_key() and not pads:
        raise ValueError("features must have one batch size, but it varies by key")
    return pad(choose(features, names))


def _expand(
    values: Tensor, features: KeyedJaggedTensor, names: list[str], widths: list[int]
) -> Tensor:
    return expand(values, features, names, widths, True)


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


def _plan_write(bag: nn.Module, name: str, value: Any) -> Callable[[], object]:
    """Does all that can fail, and gives the step that copies `value` in."""
    if isinstance(bag, EmbeddingBag):
        return functools.partial(copy_into, bag.table, pack_like(bag.table, value))
    # TorchRec wraps 4-bit and 2-bit tables in tensors that count codes, not bytes.
    value = value.elem if isinstance(value, UIntXTensor) else value
    own = bag.get_buffer(name)
    if not isinstance(value, Tensor) or (value.dtype, value.shape) != (own.dtype, own.shape):
        found = f"{value.dtype}{list(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise ValueError(f"expected {own.dtype}{list(own.shape)}, got {found:.80}")
    return functools.partial(own.copy_, value)


class _Collection(nn.Module):
    """Tables in a few groups, each of which is one lookup."""

    #: Where TorchRec's state dict has the tables.
    _TABLES: ClassVar[str]
    #: Whether that has the scales and biases apart from the codes.
    _splits_params = False
    __jit_unused_properties__: ClassVar[list[str]] = [
        "device",
        "embedding_bags",
        "embeddings",
        "tbes",
    ]

    def __init__(
        self, source: Any, groups: Sequence[TableBatchedEmbeddingBag], feature_names: Sequence[str]
    ) -> None:
        super().__init__()
        self.groups = nn.ModuleList(groups)
        self._feature_names = list(feature_names)
        self._splits = [len(group.features) for group in groups]
        self._splits_params = getattr(source, MODULE_ATTR_QUANT_STATE_DICT_SPLIT_SCALE_BIAS, False)

    def _view_tables(self) -> dict[str, nn.Module]:
        """Each table by name, as a module that shares its bytes."""
        groups: Any = self.groups
        tables: dict[str, nn.Module] = {}
        for group in groups:
            parts = group.split_embedding_weights_with_scale_bias(2 * self._splits_params)
            tables |= {spec[0]: _Bytes(part) for spec, part in zip(group.embedding_specs, parts)}
        return tables

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Takes TorchRec's keys too, which strict=False would drop without a word."""
        *_, missing, _, errors = rest
        for key in [key for key in state if key.startswith(prefix + "tbes.")]:
            state[f"{prefix}groups.{key.removeprefix(prefix + 'tbes.')}"] = state.pop(key)
        if any(key.startswith(f"{prefix}{self._TABLES}.") for key in state):
            self._load_tables(state, prefix, missing, errors)
            for key, value in self.groups.state_dict(prefix=prefix + "groups.").items():
                state.setdefault(key, value)
        super()._load_from_state_dict(state, prefix, *rest)

    def _load_tables(
        self, state: dict[str, Any], prefix: str, missing: list[str], errors: list[str]
    ) -> None:
        """Writes the tables that TorchRec's state dict has, or after an error none of them."""
        steps, failures = [], []
        for table, view in self._view_tables().items():
            for name in dict(view.named_buffers()) if isinstance(view, _Bytes) else ["weight"]:
                if (key := f"{prefix}{self._TABLES}.{table}.{name}") not in state:
                    missing.append(key)
                    continue
                try:
                    steps.append(_plan_write(view, name, state.pop(key)))
                except ValueError as error:
                    failures.append(f"{key}: {error}")
        # Rows of another type may have the same size, which only the keys of their TBE show.
        descriptions = []
        for index, group in enumerate(self.groups):
            start = f"{prefix}groups.{index}."
            if isinstance(group, _fbgemm.InferenceTBE) and start + "weights_tys" in state:
                keys = [key for key in state if key.startswith(start)]
                descriptions += keys
                try:
                    group._read_state({key.removeprefix(start): state[key] for key in keys})
                except ValueError as error:
                    failures.append(f"{prefix}tbes.{index}.weights_tys: {error}")
        errors += failures
        if failures:
            # The old rows keep their old maps.
            for key in descriptions:
                del state[key]
        else:
            for step in steps:
                step()

    def output_dtype(self) -> torch.dtype:
        return self.groups[0].dtype  # type: ignore[return-value]

    @property
    def device(self) -> torch.device:
        return self.groups[0].rows.device  # type: ignore[return-value]

    @property
    def tbes(self) -> nn.ModuleList:
        return self.groups


class EmbeddingBagCollection(_Collection):
    """From a `KeyedJaggedTensor` to a `KeyedTensor`, with one lookup per pooling mode."""

    _TABLES = "embedding_bags"

    def __init__(
        self,
        source: Any,
        groups: Sequence[TableBatchedEmbeddingBag],
        feature_names: Sequence[str],
        widths: Sequence[int],
    ) -> None:
        super().__init__(source, groups, feature_names)
        self._embedding_names = list(source._embedding_names)
        self._widths = list(widths)
        self._configs = source.embedding_bag_configs()
        self._is_weighted = bool(source.is_weighted())
        #: Whether it was float. The quantized one ignores inverse indices beside a plain batch.
        self._expands = isinstance(source, FloatCollection)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_splits_params" in state or self._expands:
            return
        # In a pickle of version 0.1, the TBEs do not know the names of their tables.
        groups: Any = self.groups
        for group in groups:
            names = [c.name for c in self._configs if c.pooling.name.lower() == group.mode]
            specs = zip(names, group.embedding_specs, strict=True)
            group.embedding_specs = [(name, *spec[1:]) for name, spec in specs]

    def _view_tables(self) -> dict[str, nn.Module]:
        if not self._expands:
            return super()._view_tables()
        groups: Any = self.groups
        bags: dict[str, nn.Module] = {}
        for group in groups:
            for table in group.tables:
                options = {"mode": group.mode, "dtype": group.dtype, "bounds": group._bounds}
                bag = EmbeddingBag.from_packed(table, include_last_offset=True, **options)
                bag._has_weight = True
                bags[self._configs[len(bags)].name] = bag
        return bags

    @property
    def embedding_bags(self) -> Mapping[str, nn.Module]:
        return MappingProxyType(self._view_tables())

    def embedding_bag_configs(self) -> Any:
        return self._configs

    def is_weighted(self) -> bool:
        return self._is_weighted

    def forward(self, features: KeyedJaggedTensor) -> KeyedTensor:
        parts = split(pad(choose(features, self._feature_names)), self._splits)
        pooled: list[Tensor] = []
        for index, group in enumerate(self.groups):
            part = parts[index]
            weights = part.weights() if self._is_weighted else None
            pooled.append(group(part.values(), part.offsets(), weights))
        values = pooled[0] if len(pooled) == 1 else torch.cat(pooled, dim=1)
        values = expand(values, features, self._feature_names, self._widths, self._expands)
        return KeyedTensor(keys=self._embedding_names, length_per_key=self._widths, values=values)


class EmbeddingCollection(_Collection):
    """From a `KeyedJaggedTensor` to a `JaggedTensor` of rows for each of its features."""

    _TABLES = "embeddings"

    def __init__(self, source: Any, groups: Sequence[TableBatchedEmbeddingBag]) -> None:
        super().__init__(source, groups, source._feature_names)
        self._names = [list(names) for names in source._embedding_names_by_batched_tables.values()]
        self._names_by_table = source.embedding_names_by_table()
        self._configs = source.embedding_configs()
        self._width = int(source.embedding_dim())
        self._need_indices = bool(source.need_indices())

    @property
    def embeddings(self) -> Mapping[str, nn.Module]:
        return MappingProxyType(self._view_tables())

    def embedding_configs(self) -> Any:
        return self._configs

    def embedding_dim(self) -> int:
        return self._width

    def embedding_names_by_table(self) -> Any:
        return self._names_by_table

    def need_indices(self) -> bool:
        return self._need_indices

    def forward(self, features: KeyedJaggedTensor) -> dict[str, JaggedTensor]:
        parts = split(choose(features, self._feature_names), self._splits)
        found: dict[str, JaggedTensor] = {}
        for index, group in enumerate(self.groups):
            part, names = parts[index], self._names[index]
            indices, offsets = join_bags(part)
            sequences = to_sequences(group(indices, offsets), part, self._need_indices)
            for position, name in enumerate(names):
                found[name] = sequences[position]
        return found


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
        if type(module) in (QuantizedCollection, QuantizedSequences):
            source: Any = module
            check_exact(source, type(source))
            groups = [_fbgemm.take_over(tbe, settings.bounds) for tbe in source._emb_modules]
            if type(source) is QuantizedSequences:
                return EmbeddingCollection(source, groups)
            return EmbeddingBagCollection(
                source, groups, source._feature_names, source._length_per_key
            )
    except Unsupported:
        # Its parts may still be swapped, and each that is not gives its own reason.
        pass
    return None
