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
from ._names import TRANSPOSED, Stored, find_tables
from ._packing import check_writable, find_misfit, have_same_rows, pack, to_device
from ._ties import Holder, Ties, identify, join


class Unsupported(Exception):
    """Why a module stays as it is."""


Formats = str | Mapping[str, str | None] | None


class Choices:
    """A format for each module, by its name."""

    def __init__(self, formats: Formats, group: int | None, names: Mapping[int, list[str]]) -> None:
        self._formats = formats if isinstance(formats, Mapping) else {"*": formats}
        for name in self._formats.values():
            if name is not None:
                check_writable(name, group)
        self._has_patterns = isinstance(formats, Mapping)
        self._names = names
        self.unused = set(formats) if isinstance(formats, Mapping) else set()

    def _match(self, name: str, module: nn.Module) -> list[str]:
        names = [name, *self._names[id(module)]]
        return [
            pattern
            for pattern in self._formats
            if any(pattern == own or fnmatch.fnmatchcase(own, pattern) for own in names)
        ]

    def find(self, name: str, module: nn.Module) -> str | None:
        matches = self._match(name, module)
        self.unused.difference_update(matches)
        return self._formats[matches[0]] if matches else None

    def is_named(self, name: str, module: nn.Module) -> bool:
        """Whether the entry that counts for `module` is its full name, and no pattern."""
        matches = self._match(name, module)
        return bool(matches) and matches[0] in (name, *self._names[id(module)])

    def is_kept_float(self, name: str, module: nn.Module) -> bool:
        matches = self._match(name, module)
        if not self._has_patterns or not matches or self._formats[matches[0]] is not None:
            return False
        self.unused.discard(matches[0])
        return True


class Settings:
    """What the caller of `convert` asked for."""

    def __init__(
        self,
        model: nn.Module,
        format: Formats,
        linear: Formats,
        tables: Mapping[str, Any] | None,
        bounds: str,
        group: int | None,
        precision: str,
    ) -> None:
        # A checkpoint may store a shared module or a tied weight under any one of its names.
        self._names: dict[int, list[str]] = defaultdict(list)
        for name, module in model.named_modules(remove_duplicate=False):
            self._names[id(module)].append(name)
        self.lookups = Choices(format, group, self._names)
        self.linear = Choices(linear, group, self._names)
        self._group = group
        self.ties = Ties(model)
        stored = {} if tables is None else _find_tables(tables)
        self._tables = {name + TRANSPOSED * s.is_transposed: s.table for name, s in stored.items()}
        self._others = set(tables or ()).difference(*(s.keys for s in stored.values()))
        self._taken: set[str] = set()
        self._misfits: list[str] = []
        self._keys: dict[nn.Module, list[str]] = {}
        # Modules that share a weight share its rows.
        self._packed: dict[tuple[object, str], PackedRows] = {}
        #: Each float module that was given rows, and those rows.
        self.given: dict[nn.Module, Table] = {}
        self.bounds = to_choice(bounds, "bounds", ir.BOUNDS)
        self.precision = to_choice(precision, "precision", ir.PRECISIONS)
        self.warnings: list[str] = []

    def is_kept_float(self, name: str, module: nn.Module) -> bool:
        """Whether the caller has named `module` to leave it as it is."""
        return self.lookups.is_kept_float(name, module) or (
            self.linear.is_named(name, module) and self.linear.is_kept_float(name, module)
        )

    def _find_keys(self, name: str, module: nn.Module, is_transposed: bool = False) -> list[str]:
        """Where the tables hold the weight of `module`, or else a weight that is tied to it."""
        weight: Any = module._parameters.get("weight")
        if not self._tables or weight is None:
            return []
        own = [join(alias, "weight") for alias in (name, *self._names[id(module)])]
        suffix = TRANSPOSED * is_transposed
        found, tied = (
            [key + suffix for key in names if key + suffix in self._tables]
            for names in (own, self.ties.find_names(weight))
        )
        return found or tied[:1]

    def is_chosen(
        self, name: str, module: nn.Module, is_linear: bool = False, is_transposed: bool = False
    ) -> bool:
        format = (self.linear if is_linear else self.lookups).find(name, module)
        return format is not None or bool(self._find_keys(name, module, is_transposed))

    def find_source(self, tensor: Tensor) -> Holder | None:
        """The weight in the tables that shares the memory of `tensor`."""
        for other in self.ties.find_overlaps(tensor) if self._tables else ():
            table = self._tables.get(other.name)
            is_there = table is not None and table.shape == other.tensor.shape
            if is_there or other.name + TRANSPOSED in self._tables:
                return other
        return None

    def find_values(self, tensor: Tensor) -> Tensor | None:
        """What the tables put in the memory of `tensor`, if they reach it."""
        if (source := self.find_source(tensor)) is None:
            return None
        key = source.name + TRANSPOSED * (source.name not in self._tables)
        self._taken.add(key)
        if key != source.name:
            source = source._replace(tensor=source.tensor.T)
        return self.ties.cut(self._tables[key], source, tensor)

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

    def check_width(
        self, name: str, module: nn.Module, is_linear: bool, is_transposed: bool
    ) -> None:
        """One odd width must not stop a whole model, unless it is the one that was asked for."""
        choices = self.linear if is_linear else self.lookups
        format, is_asked = choices.find(name, module), not name or choices.is_named(name, module)
        if is_asked or format is None or self._find_keys(name, module, is_transposed):
            return
        weight: Any = module.weight
        if reason := find_misfit(format, weight.shape[0 if is_transposed else 1], self._group):
            self._misfits.append(f"cannot convert {name}: {reason}")
            raise Unsupported(reason)

    def get_rows(
        self, name: str, module: nn.Module, is_linear: bool = False, is_transposed: bool = False
    ) -> Table:
        """The rows for a float module that `is_chosen`."""
        weight: Any = module.weight
        weight = weight.T if is_transposed else weight
        self._keys[module] = keys = self._find_keys(name, module, is_transposed)
        if keys:
            self._taken.update(keys)
            table = self._tables[keys[0]]
            if table.shape != weight.shape:
                raise ValueError(f"its weight is {list(weight.shape)}, but its table is {table!r}")
            table = to_device(table, weight.device) if weight.is_cuda else table
        else:
            table = self._pack(name, module, weight, self.linear if is_linear else self.lookups)
        self.given[module] = table
        return table

    def give_back(self, module: nn.Module) -> None:
        """Undoes `get_rows` for a module that stays after all."""
        del self.given[module]
        self._taken.difference_update(self._keys[module])

    def _pack(self, name: str, module: nn.Module, weight: Tensor, choices: Choices) -> Table:
        format = choices.find(name, module)
        assert format is not None
        if (key := (identify(weight), format)) not in self._packed:
            values = self.find_values(weight)
            self._packed[key] = pack(weight if values is None else values, format, 1, self._group)
        return self._packed[key]

    def _check_lost_ties(self, model: nn.Module) -> None:
        """`to_empty` and `assign=True` untie weights, and a checkpoint has only one of them."""
        stored = self._others | {key.removesuffix(TRANSPOSED) for key in self._tables}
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
        if self._misfits and not self.given:
            raise ValueError(self._misfits[0])
        for kind, choices in (("embedding module", self.lookups), ("linear layer", self.linear)):
            if choices.unused:
                raise ValueError(f"no float {kind} matches {sorted(choices.unused)}")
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


def _find_tables(tensors: Mapping[str, Any]) -> dict[str, Stored]:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tables must be a dict, as from rowq.load, got {tensors!r:.80}")
    tables = find_tables(tensors)
    if tensors and not tables:
        raise ValueError("tables holds no PackedRows: run `rowq quantize` on the checkpoint first")
    return tables


def check_exact(module: nn.Module, *types: type) -> None:
    """A replacement would drop what a subclass or a hook adds."""
    if type(module) not in types and not nn.utils.parametrize.is_parametrized(module):
        raise Unsupported(f"{type(module).__name__} may differ from {types[0].__name__}")
    check_hooks(module)


def check_hooks(module: nn.Module) -> None:
    if nn.utils.parametrize.is_parametrized(module):
        raise Unsupported("its weight is parametrized")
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
    check_float_weight(module)


def check_float_weight(module: Any) -> None:
    if getattr(module, "max_norm", None) is not None:
        raise Unsupported("max_norm rescales its rows as it runs")
    if nn.parameter.is_lazy(module.weight):
        raise Unsupported("its weight is lazy, and has no values yet")
    if type(module.weight.data) is not Tensor:
        raise Unsupported(f"its weight is a {type(module.weight.data).__name__}")
    if name_of(module.weight.dtype) not in FLOATS:
        raise Unsupported(f"its results are {module.weight.dtype}")
    if module.weight.ndim != 2:
        raise Unsupported(f"its weight has the shape {list(module.weight.shape)}")
