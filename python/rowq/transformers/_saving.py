"""What `save_pretrained` writes for a converted model."""

from collections.abc import Mapping
from typing import Any

import torch
from transformers import PreTrainedModel

from .._table import Table
from ..checkpoint._write import flatten
from ..torch import Linear, TiedLinear
from ..torch._modules import _Table
from ..torch._names import find_tables
from ..torch._save import split_state
from ..torch._ties import join
from ._config import RowQConfig
from ._keys import name_table


def find_readers(model: PreTrainedModel) -> dict[str, _Table]:
    """The module that holds the rows of each packed weight, by the weight's name."""
    readers = {}
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, TiedLinear) and module._parameters["weight"] is None:
            module = module._tied
        if isinstance(module, _Table):
            readers[join(name, "weight")] = module
    return readers


def describe(model: PreTrainedModel) -> RowQConfig:
    """Settings under which a load gives this model, and converts nothing more."""
    precisions = {
        join(name, "weight"): module.precision
        for name, module in model.named_modules()
        if isinstance(module, Linear | TiedLinear)
    }
    first = next(iter(precisions.values()), "float32")
    is_uniform = all(precision == first for precision in precisions.values())
    return RowQConfig(None, precision=first if is_uniform else precisions, has_own_names=True)


def _split(
    model: PreTrainedModel, given: Mapping[str, Any] | None
) -> tuple[dict[_Table, Table], dict[str, Any]]:
    """The table to save for each module, and the other tensors."""
    modules, state = split_state(model)
    if given is None:
        return {module: module.table for module in modules.values()}, state
    stored = {name: found for name, found in find_tables(given).items() if name in modules}
    for name in modules.keys() - stored.keys():
        if (prefix := name.removesuffix("weight")) + "rows" in given:
            raise ValueError(
                f"state_dict has {prefix}rows without its format, {prefix}_extra_state"
            )
    keys = {key for found in stored.values() for key in found.keys}
    state = {key: value for key, value in given.items() if key not in keys}
    return {modules[name]: found.table for name, found in stored.items()}, state


def collect(
    model: PreTrainedModel, given: Mapping[str, Any] | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """The tensors and the metadata of the file, from the model or from a `given` state dict."""
    saved, state = _split(model, given)
    readers = {
        name: module
        for name, module in find_readers(model).items()
        if module in saved and name not in state
    }
    ties = model.all_tied_weights_keys
    tables: dict[str, Table] = {}
    owners, written = set(), set()
    for name, module in readers.items():
        # Only what the model's class ties, or has under several names, is shared after a load.
        source = readers.get(ties.get(name, ""))
        owner = model.get_submodule(name.rpartition(".")[0])
        if owner in owners or (source is not None and source.rows is module.rows):
            continue
        table = saved[module]
        if id(module.rows) in written:
            arrays = {key: array.clone() for key, array in table.arrays().items()}
            table = Table.from_arrays(table.describe(), arrays)
        owners.add(owner)
        written.add(id(module.rows))
        key = name_table(name, module._is_transposed, table.arrays()["data"].shape, table.shape)
        tables[key] = table
        if key != name:
            # Empty tensors with no memory at all would count as shared.
            state[name] = torch.empty(1, dtype=torch.uint8, device="cpu")[:0]
    arrays, metadata = flatten(tables)
    return state | arrays, metadata
