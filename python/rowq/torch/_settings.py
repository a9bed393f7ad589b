"""What `convert` was asked for, and the checks that its converters share."""

import fnmatch
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from .. import ir
from .._dtypes import FLOATS, name_of, to_choice
from .._packed import PackedRows
from .._table import Table
from ._packing import check_writable, have_same_rows, pack, to_device
from ._ties import Holder, Ties, identify, join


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
        group: int | None,
    ) -> None:
        self._formats = format if isinstance(format, Mapping) else {"*": format}
        for name in self._formats.values():
            if name is not None:
                check_writable(name, group)
        self._group = group
        self._has_patterns = isinstance(format, Mapping)
        self._unused = set(format) if isinstance(format, Mapping) else set()
        # A checkpoint may store a shared module or a tied weight under any one of its names.
        self._names: dict[int, list[str]] = defaultdict(list)
        for name, module in model.named_modules(remove_duplicate=False):
            self._names[id(module)].append(name)
        self.ties = Ties(model)
        self._tables = {} if tables is None else _find_tables(tables)
        self._others = set(tables or ()) - set(self._tables)
        self._taken: set[str] = set()
        # Modules that share a weight share its rows.
        self._packed: dict[tuple[object, str], PackedRows] = {}
        #: Each float module that was given rows, and those rows.
        self.given: dict[nn.Module, Table] = {}
        self.bounds = to_choice(bounds, "bounds", ir.BOUNDS)
        self.warnings: list[str] = []

    def _match(self, name: str, module: nn.Module) -> list[str]:
        names = [name, *self._names[id(module)]]
        return [
            pattern
            for pattern in self._formats
            if any(pattern == own or fnmatch.fnmatchcase(own, pattern) for own in names)
        ]

    def _find_format(self, name: str, module: nn.Module) -> str | None:
        matches = self._match(name, module)
        self._unused.difference_update(matches)
        return self._formats[matches[0]] if matches else None

    def is_kept_float(self, name: str, module: nn.Module) -> bool:
        """Whether the caller has named `module` to leave it as it is."""
        matches = self._match(name, module)
        if not self._has_patterns or not matches or self._formats[matches[0]] is not None:
            return False
        self._unused.discard(matches[0])
        return True

    def _find_tied_keys(self, weight: Tensor) -> list[str]:
        return [key for key in self.ties.find_names(weight) if key in self._tables]

    def _find_keys(self, name: str, module: nn.Module) -> list[str]:
        """Where the tables hold the weight of `module`, or else a weight that is tied to it."""
        own = [join(alias, "weight") for alias in (name, *self._names[id(module)])]
        weight: Any = module.weight
        return [key for key in own if key in self._tables] or self._find_tied_keys(weight)[:1]

    def is_chosen(self, name: str, module: nn.Module) -> bool:
        return self._find_format(name, module) is not None or bool(self._find_keys(name, module))

    def find_values(self, tensor: Tensor) -> Tensor | None:
        """What the tables put in the memory of `tensor`, if they reach it."""
        for other in self.ties.find_overlaps(tensor) if self._tables else ():
            if other.name in self._tables and self._tables[other.name].shape == other.tensor.shape:
                self._taken.add(other.name)
                return self.ties.cut(self._tables[other.name], other, tensor)
        return None

    def take_other_table(self, holder: Holder, source: nn.Module) -> Table | None:
        """The table for a weight that is tied to that of `source`, unless it has the same rows."""
        weight: Any = source.weight
        if identify(holder.tensor) != identify(weight):
            return None
        keys = [
            other.name
            for other in self.ties.find_overlaps(weight)
            if other.container is holder.container and other.key == holder.key
            if other.name in self._tables
        ]
        if not keys:
            return None
        self._taken.update(keys)
        table = self._tables[keys[0]]
        if table.shape != weight.shape:
            raise ValueError(f"{keys[0]} is {list(weight.shape)}, but its table is {table!r}")
        return None if have_same_rows(table, self.given[source]) else table

    def get_rows(self, name: str, module: nn.Embedding | nn.EmbeddingBag) -> Table:
        """The rows for a float module that `is_chosen`."""
        self.given[module] = self._make_rows(name, module)
        return self.given[module]

    def give_back(self, name: str, module: nn.Module) -> None:
        """Undoes `get_rows` for a module that stays after all."""
        del self.given[module]
        self._taken.difference_update(self._find_keys(name, module))

    def _make_rows(self, name: str, module: nn.Embedding | nn.EmbeddingBag) -> Table:
        weight = module.weight
        if keys := self._find_keys(name, module):
            self._taken.update(keys)
            table = self._tables[keys[0]]
            if table.shape != weight.shape:
                raise ValueError(f"its weight is {list(weight.shape)}, but its table is {table!r}")
            if weight.is_cuda:
                return to_device(table, weight.device)
            return table
        format = self._find_format(name, module)
        assert format is not None
        if (key := (identify(weight), format)) not in self._packed:
            values = self.find_values(weight)
            self._packed[key] = pack(weight if values is None else values, format, 1, self._group)
        return self._packed[key]

    def _check_lost_ties(self, model: nn.Module) -> None:
        """`to_empty` and `assign=True` untie weights, and a checkpoint has only one of them."""
        stored = self._others | set(self._tables)
        shapes = {tuple(self._tables[key].shape): key for key in sorted(self._taken)}
        absent = {
            name: weight
            for name, weight in model.named_parameters()
            if not any(other.name in stored for other in self.ties.find_overlaps(weight))
        }
        is_whole = self._others and all(tuple(weight.shape) in shapes for weight in absent.values())
        for name, weight in absent.items():
            if (key := shapes.get(tuple(weight.shape))) and (is_whole or weight.is_meta):
                self.warnings.append(
                    f"{name} is not in the checkpoint, so it keeps its values: "
                    f"if it should be tied to {key}, tie it before converting"
                )

    def check_used(self, model: nn.Module) -> None:
        """A model that ignored a table would run on whatever its weight held before."""
        if self._unused:
            raise ValueError(f"no float embedding module matches {sorted(self._unused)}")
        if left := [key for key in self._tables if key not in self._taken]:
            message = f"no module takes the tables {left!r:.400}"
            if not self._taken and not self.warnings:
                hint = ", as in {'model.embed_tokens.weight': tables['token_embd.weight']}"
                raise ValueError(
                    f"{message}: their names must be those of the model's weights"
                    + hint * ("token_embd.weight" in left)
                )
            self.warnings.append(
                f"{message}, so weights of those names keep their values, "
                "or read the table that they are tied to"
            )
        if self._taken:
            self._check_lost_ties(model)


def _find_tables(tensors: Mapping[str, Any]) -> dict[str, Table]:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tables must be a dict, as from rowq.load, got {tensors!r:.80}")
    tables = {name: value for name, value in tensors.items() if isinstance(value, Table)}
    if tensors and not tables:
        raise ValueError("tables holds no PackedRows: run `rowq quantize` on the checkpoint first")
    return tables


def check_exact(module: nn.Module, *types: type) -> None:
    """A replacement would drop what a subclass or a hook adds."""
    if nn.utils.parametrize.is_parametrized(module):
        raise Unsupported("its weight is parametrized")
    if type(module) not in types:
        raise Unsupported(f"{type(module).__name__} may differ from {types[0].__name__}")
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise Unsupported("it has forward hooks")
    if any(hooks for name, hooks in vars(module).items() if name.endswith("_hooks")):
        raise Unsupported("it has backward or state dict hooks")


def carry_over(module: nn.Module, replacement: nn.Module) -> nn.Module:
    """Gives `replacement` what else other code may read on `module`, such as `padding_idx`."""
    standard = {*vars(nn.Module()), "_compiled_call_impl", "weight"}
    parts = {**vars(module), **module._parameters, **module._buffers, **module._modules}
    for name, value in parts.items():
        if name in standard:
            continue
        if hasattr(replacement, name):
            own = getattr(replacement, name)
            if own is not value and (
                isinstance(own, Tensor) or isinstance(value, Tensor) or own != value
            ):
                raise Unsupported(f"RowQ's module has another use for its attribute {name!r}")
        elif name in module._buffers:
            is_saved = name not in module._non_persistent_buffers_set
            replacement.register_buffer(name, value, persistent=is_saved)
        else:
            setattr(replacement, name, value)
    return replacement


def check_plain_float(module: nn.Embedding | nn.EmbeddingBag) -> None:
    check_exact(module, nn.EmbeddingBag if isinstance(module, nn.EmbeddingBag) else nn.Embedding)
    if module.max_norm is not None:
        raise Unsupported("max_norm rescales its rows as it runs")
    if type(module.weight.data) is not Tensor:
        raise Unsupported(f"its weight is a {type(module.weight.data).__name__}")
    if name_of(module.weight.dtype) not in FLOATS:
        raise Unsupported(f"its results are {module.weight.dtype}")
