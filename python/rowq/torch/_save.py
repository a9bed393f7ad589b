"""Writes a model in the convention of `rowq quantize`."""

from typing import Any

from torch import nn

from .. import checkpoint
from .._table import Table
from ..checkpoint._entry import PathLike
from ._modules import _Table
from ._names import TRANSPOSED
from ._ties import join


def split_state(model: nn.Module) -> tuple[dict[str, _Table], dict[str, Any]]:
    """The modules that hold a table by the names of their float weights, and the other tensors."""
    state, modules = model.state_dict(), {}
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, _Table) and join(name, "rows") in state:
            for key in ("rows", "_extra_state", *module._params):
                del state[join(name, key)]
            modules[join(name, "weight")] = module
    return modules, state


def save(model: nn.Module, path: PathLike) -> None:
    """Writes a safetensors file with each table under the name of its float weight.

    A table that several modules read is written once. `rowq.load` gives what
    `convert(tables=...)` and the `load_state_dict` of a converted model take.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    modules, others = split_state(model)
    tables: dict[str, Table] = {
        name + TRANSPOSED * module._is_transposed: module.table
        for name, module in modules.items()
        if module._find_first_sharer() is module or module._sharers[0] not in modules.values()
    }
    checkpoint.save(tables | others, path)
