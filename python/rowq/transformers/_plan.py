"""Chooses the tensors of a model's checkpoint that become tables, without reading the model."""

import dataclasses
import warnings
from collections.abc import Collection, Sequence

import numpy as np
from torch import nn
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping

from .._recipe import Recipe
from ..checkpoint._entry import Entry
from ..checkpoint._errors import CheckpointError, CheckpointWarning, list_some
from ..checkpoint._quantize import make_sample, read_bytes
from ..checkpoint._read import Checkpoint
from ..checkpoint._select import select
from ..torch import AccuracyWarning
from ..torch._heads import describe_ruin, find_heads, is_fine
from ..torch._layers import find_base, is_lookup, is_transposed
from ..torch._subclasses import replaces_weight
from ..torch._ties import join
from ._keys import find_targets, name_table


def _are_equal(first: Entry, second: Entry) -> bool:
    pairs = zip(read_bytes(first), read_bytes(second))
    is_alike = (first.dtype, first.shape) == (second.dtype, second.shape)
    return is_alike and all(np.array_equal(a, b) for (_, a), (_, b) in pairs)


def _transpose(entry: Entry) -> Entry:
    is_column_major = not entry.is_column_major
    return dataclasses.replace(entry, shape=entry.shape[::-1], is_column_major=is_column_major)


class Plan:
    """The entries to write, and a recipe for each that is packed."""

    def __init__(
        self, checkpoint: Checkpoint, model: PreTrainedModel, recipe: Recipe, linear: Recipe | None
    ) -> None:
        self.entries = dict(checkpoint.entries)
        self.recipes: dict[str, Recipe] = {}
        self._checkpoint, self._recipe, self._linear = checkpoint, recipe, linear
        self._targets = find_targets(self.entries, model, get_model_conversion_mapping(model))
        self._layers = {
            join(name, "weight"): module
            for name, module in model.named_modules(remove_duplicate=False)
            if find_base(module) and getattr(module, "max_norm", None) is None
            if not replaces_weight(module)
        }
        self._heads = {id(head.weight) for head in find_heads(model)}
        self._looked_up = {id(m.weight) for m in self._layers.values() if is_lookup(m)}
        self._tied_names = model.all_tied_weights_keys

    def choose(self, tensors: Sequence[str] | None, exclude: Sequence[str]) -> None:
        allowed, _ = select(self._checkpoint, None, exclude)
        named = None if tensors is None else select(self._checkpoint, tensors, exclude)[0]
        firsts: dict[int, Entry] = {}
        packed, left = set(), []
        # Of tied weights, transformers reads the source.
        for key in sorted(
            allowed, key=lambda key: (self._targets[key][0] in self._tied_names, key)
        ):
            entry, (name, is_changed) = self.entries[key], self._targets[key]
            layer = self._layers.get(name)
            first = entry if layer is None else firsts.setdefault(id(layer.weight), entry)
            if first is not entry and first.name in packed and _are_equal(first, entry):
                del self.entries[key]
            elif recipe := self._find_recipe(key, layer, first is entry, named):
                if layer is None or is_changed or not self._pack(entry, layer, recipe):
                    left.append(key)
                else:
                    packed.add(key)
        if left:
            warnings.warn(
                f"left {list_some(left)} unpacked: each is no weight of an embedding or linear "
                "layer, is rearranged by transformers, or has a width that the format cannot hold",
                CheckpointWarning,
                stacklevel=3,
            )
        if not self.recipes:
            raise ValueError(f"{self._checkpoint.files[0]}: leaves no table to quantize")

    def _find_recipe(
        self, key: str, layer: nn.Module | None, is_first: bool, named: Collection[str] | None
    ) -> Recipe | None:
        # A checkpoint may have a tied table under the name of its head alone.
        is_table = layer is not None and (
            is_lookup(layer) or (is_first and id(layer.weight) in self._looked_up)
        )
        if is_table if named is None else key in named:
            return self._recipe
        return None if is_table or layer is None else self._linear

    def _pack(self, entry: Entry, layer: nn.Module, recipe: Recipe) -> bool:
        if entry.shape != layer.weight.shape:
            raise CheckpointError(
                f"{entry.source.path}: {entry.name!r} is {list(entry.shape)}, "
                f"but config.json makes it {list(layer.weight.shape)}"  # type: ignore[arg-type]
            )
        rows = _transpose(entry) if is_transposed(layer) else entry
        try:
            sample = make_sample(rows, recipe)
        except CheckpointError:
            return False
        if id(layer.weight) in self._heads and not is_fine(sample):
            message = describe_ruin(f"{entry.name} is the model's head", recipe.format)
            warnings.warn(message, AccuracyWarning, stacklevel=4)
        key = name_table(entry.name, rows is not entry, sample.data.shape, sample.shape)
        self.entries[entry.name] = Entry(entry.name, "U8", (0,), source=entry.source, offset=0)
        self.entries[key] = dataclasses.replace(rows, name=key)
        self.recipes[key] = recipe
        return True
