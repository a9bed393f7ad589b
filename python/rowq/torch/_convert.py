"""Swaps the embedding modules and linear layers of a model for RowQ's."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import MethodType
from typing import Any

from torch import nn
from torch.ao.nn import quantized

from . import _heads, _pretrained, _pytorch
from ._layers import is_linear, is_lookup, swap_linear, swap_lookup
from ._modules import share_rows
from ._settings import Formats, Settings, Unsupported
from ._sizes import ModuleReport, measure
from ._ties import Swap, find_parts, join

_TBE = "fbgemm_gpu.split_table_batched_embeddings_ops_inference"


class ConversionWarning(UserWarning):
    """`convert` left a module as it was, or changed what it computes."""


class AccuracyWarning(UserWarning):
    """`convert` did as it was asked, but the format may be too coarse for the model."""


def _replace(name: str, module: nn.Module, settings: Settings) -> nn.Module | None:
    """The module that takes the place of `module`, or None to look inside it."""
    if is_lookup(module):
        return swap_lookup(name, module, settings) if settings.is_chosen(name, module) else None
    if isinstance(module, quantized.Embedding):
        return _pytorch.take_over(name, module, settings)
    # A model holds a library's modules only if that library has been imported.
    if "torchrec" in sys.modules:
        from . import _torchrec

        if replacement := _torchrec.replace(name, module, settings):
            return replacement
    if _TBE in sys.modules:
        from . import _fbgemm

        if isinstance(module, _fbgemm.TBE) and not isinstance(module, _fbgemm.InferenceTBE):
            return _fbgemm.take_over(module, settings.bounds)
    return None


def _find_swaps(
    parents: Mapping[str, nn.Module], results: Mapping[int, nn.Module], settings: Settings
) -> Iterator[Swap]:
    """Each reference to a replaced module. One that was missed would run the old weights."""
    for name, module in parents.items():
        for own, container, key, part in find_parts(module, nn.Module | MethodType):
            old = part.__self__ if isinstance(part, MethodType) else part
            if (new := results.get(id(old), old)) is old:
                continue
            if isinstance(part, MethodType):
                new = getattr(new, part.__name__, None)
            if isinstance(container, tuple) or new is None:
                settings.warnings.append(
                    f"{join(name, own)} still refers to the module that was swapped"
                )
            else:
                yield Swap(container, key, new)


def _replace_linear(name: str, module: nn.Module, settings: Settings) -> nn.Module | None:
    is_own = _heads.needs_own_rows(name, module, settings)
    return swap_linear(name, module, settings) if is_own else None


def convert(
    model: nn.Module,
    format: Formats = "int8",
    linear: Formats = None,
    *,
    tables: Mapping[str, Any] | None = None,
    bounds: str = "error",
    group: int | None = None,
    precision: str = "float32",
    report: list[ModuleReport] | None = None,
) -> nn.Module:
    """Swaps the embedding modules of `model` for RowQ's, and returns it or its replacement.

    Float embeddings are quantized to `format`, and linear layers to `linear`. Each may be a dict
    from module names or shell patterns to formats, where the first match counts; None leaves a
    module float. With `group`, so many columns share a scale. A module whose weight is among
    `tables`, as from `rowq.load`, takes those rows instead. A linear layer that is tied to a
    table reads the same rows. `precision` is that of `rowq.linear`. A `ConversionReport` given
    as `report` gains the bytes and the error of each float module that is swapped.

    The quantized modules of PyTorch, FBGEMM and TorchRec keep their bytes. What cannot be
    swapped stays, with a `ConversionWarning`. After an error the model is unchanged.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if not isinstance(report, list | None):
        raise TypeError(f"report must be a rowq.torch.ConversionReport, got {report!r:.80}")
    settings = Settings(model, format, linear, tables, bounds, group, precision)
    results: dict[int, nn.Module] = {}
    parents: dict[str, nn.Module] = {}

    def swap(name: str, module: nn.Module, replace: Callable[..., nn.Module | None]) -> bool:
        """Whether the parts of `module` are still to be looked at."""
        try:
            replacement = replace(name, module, settings)
        except Unsupported as reason:
            settings.warnings.append(f"{name or 'the model'} stays as it is: {reason}")
            return False
        except ValueError as error:
            raise ValueError(f"cannot convert {name or 'the model'}: {error}") from error
        if replacement is None:
            return True
        # The replacement of a float layer keeps its children.
        is_layer = module in settings.given
        results[id(module)] = replacement if is_layer else replacement.train(module.training)
        return is_layer

    def visit(name: str, module: nn.Module) -> None:
        if id(module) in results:
            return
        results[id(module)] = module
        if not swap(name, module, _replace):
            return
        parents[name] = module
        for child_name, container, _, child in find_parts(module, nn.Module):
            # TorchRec keeps some children in plain lists.
            if container is module._modules or type(container) is list:
                visit(join(name, child_name), child)

    visit("", model)
    # Only now is it known which of them are tied to a packed table.
    for name, module in parents.items():
        if is_linear(module):
            swap(name, module, _replace_linear)
    filled = _heads.follow(results, settings)
    settings.check_used(model)
    parents = {name: results[id(module)] for name, module in parents.items()}
    swaps = list(_find_swaps(parents, results, settings))
    if results[id(model)] is model and not swaps and not settings.warnings:
        settings.warnings.append(
            "found no embedding module to swap; convert a model before scripting or exporting it"
        )
    for message in settings.warnings + _pretrained.prepare_saving(model):
        warnings.warn(message, ConversionWarning, stacklevel=2)
    for message in _heads.find_doubts(model, results, settings):
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    if report is not None:
        report += measure(model, results, settings)
    for container, key, value in swaps + filled:
        container[key] = value
    share_rows(results.values())
    _pretrained.adjust(model)
    return results[id(model)]
