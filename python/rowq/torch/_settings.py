"""What `convert` was asked for, and the checks that its converters share."""

import fnmatch
import itertools
from collections import defaultdict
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
        self,
        model: nn.Module,
        format: str | Mapping[str, str | None] | None,
        tables: Mapping[str, Any] | None,
        bounds: str,
    ) -> None:
        self._formats = format if isinstance(format, Mapping) else {"*": format}
        for name in self._formats.values():
            if name is not None:
                ir.RowFormat(name, 1)
        self._unused = set(format) if isinstance(format, Mapping) else set()
        # A checkpoint may store a shared module or a tied weight under any one of its names.
        self._names: dict[int, list[str]] = defaultdict(list)
        for name, part in itertools.chain(
            model.named_modules(remove_duplicate=False),
            model.named_parameters(remove_duplicate=False),
        ):
            self._names[id(part)].append(name)
        self._tables = {} if tables is None else _find_tables(tables)
        self._taken: set[str] = set()
        # Modules that share a weight share its rows.
        self._packed: dict[tuple[int, str], PackedRows] = {}
        self.bounds = to_choice(bounds, "bounds", ir.BOUNDS)
        self.warnings: list[str] = []

    def _find_format(self, name: str, module: nn.Module) -> str | None:
        names = [name, *self._names[id(module)]]
        matches = [
            pattern
            for pattern in self._formats
            if any(pattern == own or fnmatch.fnmatchcase(own, pattern) for own in names)
        ]
        self._unused.difference_update(matches)
        return self._formats[matches[0]] if matches else None

    def _find_keys(self, name: str, module: nn.Module) -> list[str]:
        """Where the tables hold the weight of `module`, or else a weight that is tied to it."""
        own = [join(alias, "weight") for alias in (name, *self._names[id(module)])]
        tied = [key for key in self._names[id(module.weight)] if key in self._tables]
        return [key for key in own if key in self._tables] or tied[:1]

    def is_chosen(self, name: str, module: nn.Module) -> bool:
        return self._find_format(name, module) is not None or bool(self._find_keys(name, module))

    def get_rows(self, name: str, module: nn.Embedding | nn.EmbeddingBag) -> PackedRows:
        """The rows for a float module that `is_chosen`."""
        weight = module.weight
        if keys := self._find_keys(name, module):
            self._taken.update(keys)
            table = self._tables[keys[0]]
            if table.shape != weight.shape:
                raise ValueError(f"its weight is {list(weight.shape)}, but its table is {table!r}")
            if weight.is_cuda:
                return table.map_arrays(lambda data: torch.as_tensor(data, device=weight.device))
            return table
        format = self._find_format(name, module)
        assert format is not None
        if (id(weight), format) not in self._packed:
            self._packed[id(weight), format] = pack(weight, format)
        return self._packed[id(weight), format]

    def check_used(self) -> None:
        """A model that ignored a table would run on whatever its weight held before."""
        if self._unused:
            raise ValueError(f"no float embedding module matches {sorted(self._unused)}")
        if left := [key for key in self._tables if key not in self._taken]:
            message = f"no module takes the tables {left!r:.400}"
            if not self._taken and not self.warnings:
                raise ValueError(f"{message}: their names must be those of the model's weights")
            self.warnings.append(f"{message}, so weights of those names keep their values")


def _find_tables(tensors: Mapping[str, Any]) -> dict[str, PackedRows]:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tables must be a dict, as from rowq.load, got {tensors!r:.80}")
    tables = {name: value for name, value in tensors.items() if isinstance(value, PackedRows)}
    if tensors and not tables:
        raise ValueError("tables holds no PackedRows: run `rowq quantize` on the checkpoint first")
    return tables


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
