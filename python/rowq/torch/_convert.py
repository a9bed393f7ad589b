"""Swaps the embedding modules of a model for RowQ's."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import nn
from torch.ao.nn import quantized

from . import _pytorch
from ._modules import Embedding, EmbeddingBag
from ._settings import Settings, Unsupported, check_plain_float, join

_TBE = "fbgemm_gpu.split_table_batched_embeddings_ops_inference"


class ConversionWarning(UserWarning):
    """`convert` left a module as it was, or changed what it computes."""


def _from_float(name: str, module: nn.Embedding | nn.EmbeddingBag, settings: Settings) -> nn.Module:
    check_plain_float(module)
    rows = settings.get_rows(name, module)
    if isinstance(module, nn.Embedding):
        return Embedding.like(module, rows, bounds=settings.bounds)
    return EmbeddingBag.like(module, rows, bounds=settings.bounds)


def _replace(name: str, module: nn.Module, settings: Settings) -> nn.Module | None:
    """The module that takes the place of `module`, or None to look inside it."""
    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return _from_float(name, module, settings) if settings.is_chosen(name, module) else None
    if isinstance(module, quantized.Embedding):
        return _pytorch.take_over(name, module, settings)
    # A model holds a library's modules only if that library has been imported.
    if "torchrec" in sys.modules:
        from . import _torchrec

        if replacement := _torchrec.replace(name, module, settings):
            return replacement
    if _TBE in sys.modules:
        from . import _fbgemm

        if isinstance(module, _fbgemm.TBE):
            return _fbgemm.take_over(module, settings.bounds)
    return None


def _find_children(module: nn.Module) -> Iterator[tuple[str, Any, Any]]:
    """Each child's name, container and key. TorchRec keeps some in plain lists."""
    for key, child in module._modules.items():
        if child is not None:
            yield key, module._modules, key
    for attribute, value in vars(module).items():
        if type(value) is list:
            for index, item in enumerate(value):
                if isinstance(item, nn.Module):
                    yield f"{attribute}.{index}", value, index


def convert(
    model: nn.Module,
    format: str | Mapping[str, str | None] | None = "int8",
    *,
    tables: Mapping[str, Any] | None = None,
    bounds: str = "error",
) -> nn.Module:
    """Swaps the embedding modules of `model` for RowQ's, and returns it or its replacement.

    Float modules are quantized to `format`. That may be a dict from module names or shell
    patterns to formats, where the first match counts; None leaves a module float. A module
    whose weight is among `tables`, as from `rowq.load`, takes those rows instead.

    The quantized modules of PyTorch, FBGEMM and TorchRec keep their bytes. What cannot be
    swapped stays, with a `ConversionWarning`. After an error the model is unchanged.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    settings = Settings(model, format, tables, bounds)
    results: dict[int, nn.Module] = {}
    swaps: list[Callable[[], None]] = []

    def visit(name: str, module: nn.Module) -> nn.Module:
        if id(module) in results:
            return results[id(module)]
        results[id(module)] = module
        try:
            replacement = _replace(name, module, settings)
        except Unsupported as reason:
            settings.warnings.append(f"{name or 'the model'} stays as it is: {reason}")
            return module
        except ValueError as error:
            raise ValueError(f"cannot convert {name or 'the model'}: {error}") from error
        if replacement is not None:
            results[id(module)] = replacement.train(module.training)
            return replacement
        for child_name, container, key in _find_children(module):
            child = visit(join(name, child_name), container[key])
            if child is not container[key]:
                swaps.append(functools.partial(container.__setitem__, key, child))
        return module

    result = visit("", model)
    settings.check_used()
    if result is model and not swaps and not settings.warnings:
        settings.warnings.append(
            "found no embedding module to swap; convert a model before scripting or exporting it"
        )
    for message in settings.warnings:
        warnings.warn(message, ConversionWarning, stacklevel=2)
    for swap in swaps:
        swap()
    return result
