"""What `convert` was asked for, and the checks that its converters share."""

import fnmatch
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .. import ir
from .._dtypes import FLOATS, name_of, to_choice
from .._rows import PackedRows
from ._modules import pack


class Unsupported(Exception):
    """Why a module stays as it is."""


class Settings:
    """What the caller of `convert` asked for."""

    def __init__(
        self, format: str | Mapping[str, str | None] | None, tables: Mapping[str, Any], bounds: str
    ) -> None:
        self._formats = format if isinstance(format, Mapping) else {"*": format}
        self._tables = tables
        # Modules that share a weight share its rows.
        self._packed: dict[tuple[int, str], PackedRows] = {}
        self.bounds = to_choice(bounds, "bounds", ir.BOUNDS)
        self.warnings: list[str] = []
        for name in self._formats.values():
            if name is not None:
                ir.RowFormat(name, 1)
        self._unused = set(format) if isinstance(format, Mapping) else set()

    def _find_format(self, name: str) -> str | None:
        matches = [p for p in self._formats if p == name or fnmatch.fnmatchcase(name, p)]
        self._unused.difference_update(matches)
        return self._formats[matches[0]] if matches else None

    def is_chosen(self, name: str) -> bool:
        has_format = self._find_format(name) is not None
        return has_format or isinstance(self._tables.get(join(name, "weight")), PackedRows)

    def get_rows(self, name: str, weight: Tensor) -> PackedRows:
        """The rows for a float module that `is_chosen`."""
        table = self._tables.get(join(name, "weight"))
        if isinstance(table, PackedRows):
            if table.shape != weight.shape:
                raise ValueError(f"its weight is {list(weight.shape)}, but its table is {table!r}")
            if weight.is_cuda:
                return table.map_arrays(lambda data: torch.as_tensor(data, device=weight.device))
            return table
        format = self._find_format(name)
        assert format is not None
        if (id(weight), format) not in self._packed:
            self._packed[id(weight), format] = pack(weight, format)
        return self._packed[id(weight), format]

    def check_used(self) -> None:
        if self._unused:
            raise ValueError(f"no float embedding module matches {sorted(self._unused)}")


def join(prefix: str, name: object) -> str:
    return f"{prefix}.{name}" if prefix else str(name)


def check_exact(module: nn.Module, *types: type) -> None:
    """A replacement would drop what a subclass or a hook adds."""
    if type(module) not in types:
        raise Unsupported(f"{type(module).__name__} may differ from {types[0].__name__}")
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise Unsupported("it has forward hooks")


def check_plain_float(module: nn.Embedding | nn.EmbeddingBag) -> None:
    check_exact(module, nn.EmbeddingBag if isinstance(module, nn.EmbeddingBag) else nn.Embedding)
    if module.max_norm is not None:
        raise Unsupported("max_norm rescales its rows as it runs")
    if type(module.weight.data) is not Tensor:
        raise Unsupported(f"its weight is a {type(module.weight.data).__name__}")
    if name_of(module.weight.dtype) not in FLOATS:
        raise Unsupported(f"its results are {module.weight.dtype}")
