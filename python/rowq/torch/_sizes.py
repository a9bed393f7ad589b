"""What `convert` did to the size and the values of each module."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .._display import show_errors, show_shape, show_size, show_table
from ._linear import TiedLinear
from ._modules import _Table
from ._settings import Settings
from ._ties import identify

_CHUNK_VALUES = 1 << 21


class ModuleReport(NamedTuple):
    """One module whose float weight became packed rows."""

    name: str
    format: str
    #: The rows and columns of its table.
    shape: tuple[int, ...]
    #: Memory that several modules share counts for the first of them.
    bytes_before: int
    bytes_after: int
    #: The largest difference between a value and what it decodes to. Both errors are None if
    #: the rows came from `tables`.
    max_error: float | None
    #: The norm of all differences, over the norm of the weight.
    relative_error: float | None


class ConversionReport(list[ModuleReport]):
    """Filled by `convert(model, report=...)`. It prints as a table."""

    @property
    def bytes_before(self) -> int:
        """The memory of all these weights before they were converted."""
        return sum(line.bytes_before for line in self)

    @property
    def bytes_after(self) -> int:
        """The memory of all these weights now."""
        return sum(line.bytes_after for line in self)

    def __str__(self) -> str:
        def show_sizes(of: ModuleReport | ConversionReport) -> tuple[str, str]:
            return show_size(of.bytes_before), show_size(of.bytes_after)

        return show_table(
            ("module", "format", "shape", "before", "after", "max error", "relative error"),
            *(
                (m.name, m.format, show_shape(m.shape), *show_sizes(m), *show_errors(*m[-2:]))
                for m in self
            ),
            ("total", "", "", *show_sizes(self), "", ""),
        )


def _find_errors(weight: Tensor, table: _Table) -> tuple[float, float]:
    worst = noise = signal = 0.0
    rows, step = table.table, max(_CHUNK_VALUES // max(weight.shape[1], 1), 1)
    for start in range(0, len(weight) if weight.numel() else 0, step):
        values = weight[start : start + step].detach().float()
        errors = rows[start : start + step].dequantize() - values
        worst = max(worst, float(errors.abs().max()))
        noise += float(torch.linalg.vector_norm(errors, dtype=torch.float64)) ** 2
        signal += float(torch.linalg.vector_norm(values, dtype=torch.float64)) ** 2
    return worst, math.sqrt(noise / signal) if signal else 0.0


def measure(
    model: nn.Module, results: Mapping[int, nn.Module], settings: Settings
) -> list[ModuleReport]:
    """For a model whose modules have yet to be swapped for `results`."""
    lines, weights = [], set()
    errors: dict[int, tuple[float | None, float | None]] = {}
    for name, module in model.named_modules():
        new = results.get(id(module), module)
        table = new._tied if isinstance(new, TiedLinear) else new
        weight = module._parameters.get("weight")
        if new is module or weight is None or not isinstance(table, _Table):
            continue
        before = weight.nbytes * (identify(weight) not in weights)
        weights.add(identify(weight))
        after = table.table.nbytes * (id(table.rows) not in errors)
        if id(table.rows) not in errors:
            values = weight.T if table._is_transposed else weight
            is_known = settings.find_source(weight) is None
            errors[id(table.rows)] = _find_errors(values, table) if is_known else (None, None)
        shape = (table.num_embeddings, table.embedding_dim)
        lines.append(
            ModuleReport(name, table.format, shape, before, after, *errors[id(table.rows)])
        )
    return lines
