"""Swaps the embedding modules of a model for RowQ's."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from types import MethodType
from typing import Any

from torch import nn
from torch.ao.nn import quantized

from . import _heads, _pytorch
from ._modules import Embedding, EmbeddingBag
from ._settings import Settings, Unsupported, carry_over, check_plain_float
from ._ties import Swap, find_parts, join

_TBE = "fbgemm_gpu.split_table_batched_embeddings_ops_inference"


class ConversionWarning(UserWarning):
    """`convert` left a module as it was, or changed what it computes."""


class AccuracyWarning(UserWarning):
    """`convert` did as it was asked, but the format may be too coarse for the model."""


def _from_float(name: str, module: nn.Embedding | nn.EmbeddingBag, settings: Settings) -> nn.Module:
    check_plain_float(module)
    rows = settings.get_rows(name, module)
    kind: Any = Embedding if isinstance(module, nn.Embedding) else EmbeddingBag
    replacement = kind.like(module, rows, bounds=settings.bounds)
    replacement._has_weight = True
    try:
        return carry_over(module, replacement)
    except Unsupported:
        settings.give_back(name, module)
        raise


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


def convert(
    model: nn.Module,
    format: str | Mapping[str, str | None] | None = "int8",
    *,
    tables: Mapping[str, Any] | None = None,
    bounds: str = "error",
    group: int | None = None,
) -> nn.Module:
    """Swaps the embedding modules of `model` for RowQ's, and returns it or its replacement.

    Float modules are quantized to `format`. That may be a dict from module names or shell
    patterns to formats, where the first match counts; None leaves a module float. With `group`,
    so many columns share a scale. A module whose weight is among `tables`, as from `rowq.load`,
    takes those rows instead. A linear layer that is tied to a table reads the same rows.

    The quantized modules of PyTorch, FBGEMM and TorchRec keep their bytes. What cannot be
    swapped stays, with a `ConversionWarning`. After an error the model is unchanged.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    settings = Settings(model, format, tables, bounds, group)
    results: dict[int, nn.Module] = {}
    parents: dict[str, nn.Module] = {}

    def visit(name: str, module: nn.Module) -> None:
        if id(module) in results:
            return
        results[id(module)] = module
        try:
            replacement = _replace(name, module, settings)
        except Unsupported as reason:
            settings.warnings.append(f"{name or 'the model'} stays as it is: {reason}")
            return
        except ValueError as error:
            raise ValueError(f"cannot convert {name or 'the model'}: {error}") from error
        if replacement is not None:
            results[id(module)] = replacement.train(module.training)
            return
        parents[name] = module
        for child_name, container, _, child in find_parts(module, nn.Module):
            # TorchRec keeps some children in plain lists.
            if container is module._modules or type(container) is list:
                visit(join(name, child_name), child)

    visit("", model)
    ties = _heads.follow(results, settings)
    settings.check_used(model)
    swaps = list(_find_swaps(parents, results, settings))
    if results[id(model)] is model and not swaps and not settings.warnings:
        settings.warnings.append(
            "found no embedding module to swap; convert a model before scripting or exporting it"
        )
    for message in settings.warnings:
        warnings.warn(message, ConversionWarning, stacklevel=2)
    for message in ties.doubts:
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    for container, key, value in swaps + ties.swaps:
        container[key] = value
    return results[id(model)]
