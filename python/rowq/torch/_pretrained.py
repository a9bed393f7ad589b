"""Keeps the methods of a transformers model working once it is converted."""

import importlib
import sys
from typing import Any

from torch import nn

from ._modules import _Table

_OLDEST = (5, 27)


class Anchor(nn.Module):
    """An empty parameter that state dicts leave out.

    transformers takes a model's dtype and device from its first parameter, and a model without
    biases and learned norms has none left once it is converted.
    """

    def __init__(self, table: _Table) -> None:
        super().__init__()
        self.empty = nn.Parameter(table.rows.new_empty(0, dtype=table.dtype), requires_grad=False)

    def _save_to_state_dict(self, *_: Any, **__: Any) -> None:
        pass

    def _load_from_state_dict(self, *_: Any, **__: Any) -> None:
        pass


def _find_models(model: nn.Module) -> list[nn.Module]:
    library = sys.modules.get("transformers.modeling_utils")
    return [m for m in model.modules() if isinstance(m, library.PreTrainedModel)] if library else []


def prepare_saving(model: nn.Module) -> list[str]:
    """Left to itself, transformers saves a converted model as one that loads with random rows.

    Gives the warnings.
    """
    if "transformers.modeling_utils" not in sys.modules:
        return []
    version = sys.modules["transformers"].__version__
    advice = f"upgrade it to {'.'.join(map(str, _OLDEST))}"
    if tuple(map(int, version.split(".")[:2])) >= _OLDEST:
        try:
            importlib.import_module("rowq.transformers")
            return []
        # A later version may move its internals, and converting does not need them.
        except ImportError as error:
            advice = f"use a version that rowq.transformers can import ({error})"
    if not _find_models(model):
        return []
    return [
        f"from_pretrained cannot load what save_pretrained writes with transformers {version}: "
        f"{advice}, or save with rowq.torch.save"
    ]


def _forget_packed_ties(model: Any) -> None:
    """`tie_weights` looks for parameters, and the ties of tables hold without it."""
    ties = getattr(model, "all_tied_weights_keys", {})
    names = {name for name, _ in model.named_parameters(remove_duplicate=False)}
    names.update(name for name, _ in model.named_buffers(remove_duplicate=False))
    kept = {name: source for name, source in ties.items() if {name, source} <= names}
    if model._tied_weights_keys and kept != ties:
        model._tied_weights_keys = kept


def adjust(model: nn.Module) -> None:
    """For a model whose modules have been swapped."""
    for part in reversed(_find_models(model)):
        if (table := next((m for m in part.modules() if isinstance(m, _Table)), None)) is None:
            continue
        _forget_packed_ties(part)
        if not any(parameter.is_floating_point() for parameter in part.parameters()):
            part.add_module("_rowq_anchor", Anchor(table))
