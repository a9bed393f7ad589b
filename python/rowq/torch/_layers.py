"""Makes the replacements of float embeddings and linear layers."""

import sys
from collections.abc import Callable
from typing import Any

from torch import nn

from .._table import Table
from ._linear import Linear, TransposedLinear
from ._modules import Embedding, EmbeddingBag, _Table
from ._settings import Settings, Unsupported, carry_over, check_float_weight, check_hooks
from ._subclasses import inherit, replaces_weight


def find_base(module: nn.Module) -> type | None:
    """The float layer that `module` is or derives from, if RowQ has one like it."""
    bases: list[type] = [nn.Embedding, nn.EmbeddingBag, nn.Linear]
    if utilities := sys.modules.get("transformers.pytorch_utils"):
        # The linear layer of transformers whose weight is [inputs, outputs].
        bases.append(utilities.Conv1D)
    # What has been converted still derives from its float class, but has no such parameter.
    if "weight" not in module._parameters and not nn.utils.parametrize.is_parametrized(module):
        return None
    if "_tied" in vars(module):
        return None
    return next((base for base in bases if isinstance(module, base)), None)


def is_lookup(module: nn.Module) -> bool:
    return find_base(module) in (nn.Embedding, nn.EmbeddingBag)


def is_linear(module: nn.Module) -> bool:
    return find_base(module) is not None and not is_lookup(module)


def is_transposed(module: nn.Module) -> bool:
    return is_linear(module) and not isinstance(module, nn.Linear)


def take_over(module: nn.Module, replacement: nn.Module) -> nn.Module:
    """Gives `replacement` the attributes, the class and the mode of `module`."""
    base = find_base(module)
    assert base
    replacement = inherit(module, base, carry_over(module, replacement))
    replacement.training = module.training
    return replacement


def _swap(
    name: str, module: Any, settings: Settings, build: Callable[[Table], _Table]
) -> nn.Module:
    check_hooks(module)
    check_float_weight(module)
    if replaces_weight(module):
        raise Unsupported(f"{type(module).__name__} can replace its weight as it runs")
    settings.check_width(name, module, is_linear(module), is_transposed(module))
    rows = settings.get_rows(name, module, is_linear(module), is_transposed(module))
    replacement = build(rows)
    replacement._has_weight = True
    try:
        return take_over(module, replacement)
    except Unsupported:
        settings.give_back(module)
        raise


def swap_lookup(name: str, module: Any, settings: Settings) -> nn.Module:
    kind: Any = Embedding if isinstance(module, nn.Embedding) else EmbeddingBag
    return _swap(name, module, settings, lambda t: kind.like(module, t, bounds=settings.bounds))


def swap_linear(name: str, module: Any, settings: Settings) -> nn.Module:
    kind = TransposedLinear if is_transposed(module) else Linear

    def build(rows: Table) -> Linear:
        options = {"dtype": module.weight.dtype, "precision": settings.precision}
        return kind.from_packed(rows, module.bias, **options)

    return _swap(name, module, settings, build)
