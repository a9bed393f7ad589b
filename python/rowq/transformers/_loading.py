"""Puts the tables of a checkpoint in a model that transformers is loading.

transformers builds the model on the meta device. The weights that are tables stay there, hidden
from its loader, and `convert` replaces their modules when the other tensors are in place.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.core_model_loading import build_glob_alternation

from .._table import Table
from ..checkpoint._arrays import to_torch
from ..checkpoint._entry import Entry
from ..checkpoint._read import open_files
from ..checkpoint._tables import build_table
from ..torch import Linear, TiedLinear, convert
from ..torch._names import TRANSPOSED, find_tables
from ..torch._packing import to_tensors
from ._config import RowQConfig
from ._keys import find_targets, group_ties

_PLACE = "_rowq_place"


def _read_tables(entries: Mapping[str, Entry]) -> dict[str, Any]:
    """What `find_tables` needs. It is copied, so that the model may be saved over its file."""

    def read(entry: Entry) -> Any:
        return to_torch(entry, entry.read())

    buffers = re.compile(r"(.*\.|)(rows(_\w+)?|_extra_state)")
    tensors = {}
    for name, entry in entries.items():
        if entry.packing:
            tensors[name] = build_table(entry, read)
        elif 0 in entry.shape or buffers.fullmatch(name):
            tensors[name] = read(entry)
    return tensors


def _assign(model: nn.Module, name: str, value: torch.Tensor) -> None:
    owner, _, key = name.rpartition(".")
    setattr(model.get_submodule(owner), key, value)


class Load:
    """One call of `from_pretrained`."""

    def __init__(
        self, model: PreTrainedModel, files: Sequence[str], transforms: Sequence[Any], device: Any
    ) -> None:
        with open_files(files) as entries:
            stored = find_tables(_read_tables(entries))
        self._model, self._transforms, self._device = model, transforms, device
        self._ties = dict(model.all_tied_weights_keys)
        targets = find_targets({*entries, *stored}, model, transforms)
        weights = dict(model.named_parameters(remove_duplicate=False))
        #: By the model's names, as `convert` takes them.
        self._tables: dict[str, Table] = {}
        packed, raw_keys = [], []
        for key, (table, is_transposed, keys) in stored.items():
            name, is_changed = targets[key]
            if is_changed:
                raise ValueError(
                    f"the checkpoint has {key} as a table, but transformers must rearrange its "
                    "values: quantize the model's folder, not its file"
                )
            # As any tensor, a table is reported as unexpected if this class has no use for it.
            if name not in weights:
                continue
            shape = table.shape[::-1] if is_transposed else table.shape
            if shape != weights[name].shape:
                expected = list(weights[name].shape)
                raise ValueError(f"{name} is {expected} in the model, but its table is {table!r}")
            self._tables[name + TRANSPOSED * is_transposed] = table
            packed.append(weights[name])
            raw_keys += [
                part.name for own in keys if own in entries for part in entries[own].parts.values()
            ]
        present = {id(weights[name]) for name, _ in targets.values() if name in weights}
        self._packed = {id(weight) for weight in packed}
        self._tie(present)
        self._hide(raw_keys)

    def _tie(self, present: set[int]) -> None:
        """Ties what the checkpoint lacks to a table. A weight that it has stays on its own."""
        ties = self._model.all_tied_weights_keys
        for group in group_ties(ties):
            weights = {name: self._model.get_parameter_or_buffer(name) for name in group}
            if self._packed.isdisjoint(map(id, weights.values())):
                continue
            source = next(name for name in group if id(weights[name]) in present)
            for name, weight in weights.items():
                ties.pop(name, None)
                if id(weight) in present:
                    continue
                if id(weights[source]) in self._packed:
                    _assign(self._model, name, weights[source])
                else:
                    ties[name] = source

    def _hide(self, keys: Sequence[str]) -> None:
        model = self._model
        parameters = model.named_parameters(remove_duplicate=False)
        self._hidden = {name: weight for name, weight in parameters if id(weight) in self._packed}
        # Some layers stay float32 in a model of 16 bits.
        plan = model._get_dtype_plan(model.config.dtype)  # type: ignore[arg-type]
        for name, weight in self._hidden.items():
            vars(weight)["_is_hf_initialized"] = True
            if plan and build_glob_alternation(list(plan))[0].search(name):
                weight.data = weight.data.float()
        # transformers takes the device from the first parameter, which may be hidden.
        place = torch.empty(0, dtype=model.dtype, device=self._device)
        model.register_parameter(_PLACE, nn.Parameter(place, requires_grad=False))

        def drop(_: nn.Module, state: dict[str, Any], *__: Any) -> None:
            for name in (_PLACE, *self._hidden):
                del state[name]

        self._hook = model.register_state_dict_post_hook(drop)  # type: ignore[no-untyped-call]
        names = (name for name, _ in find_targets(keys, model, self._transforms).values())
        model._keys_to_ignore_on_load_unexpected = {
            *(model._keys_to_ignore_on_load_unexpected or ()),
            *(f"^{re.escape(name)}$" for name in names),
        }

    def finish(self, config: RowQConfig) -> None:
        model = self._model
        self._hook.remove()
        delattr(model, _PLACE)
        if self._hidden:
            model.all_tied_weights_keys = self._ties
        precisions = config.precision if isinstance(config.precision, Mapping) else {}
        targets = find_targets(precisions, model, self._transforms)
        if self._tables or config.format or config.linear:
            options: dict[str, Any] = {} if precisions else {"precision": config.precision}
            tables = self._tables or None
            convert(
                model, config.format, config.linear, tables=tables, group=config.group, **options
            )
        self._decode_the_rest()
        modules = dict(model.named_modules(remove_duplicate=False))
        for key, (name, _) in targets.items():
            if isinstance(layer := modules.get(name.removesuffix(".weight")), Linear | TiedLinear):
                layer.precision = precisions[key]
        if self._hidden:
            model.to(self._device)

    def _decode_the_rest(self) -> None:
        """For the tables that no module has taken, of which `convert` has warned."""
        left = dict(self._model.named_parameters(remove_duplicate=False))
        left = {name: weight for name, weight in left.items() if id(weight) in self._packed}
        for key, table in self._tables.items():
            weight = self._hidden[key.removesuffix(TRANSPOSED)]
            if names := [name for name in left if left[name] is weight]:
                values = to_tensors(table).dequantize().to(weight.dtype)
                values = values if key in self._hidden else values.T.contiguous()
                decoded = nn.Parameter(values)
                for name in names:
                    _assign(self._model, name, decoded)
