"""Makes the rest of a model follow the tables that it is tied to."""

import functools
import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._table import Table
from ._modules import _Table
from ._packing import check_like, have_same_rows, pack_like, to_tensors
from ._settings import Settings, Unsupported, carry_over, check_exact
from ._ties import Holder, Swap, identify
from ._weight import read_weight, refuse_write, to_plain

#: The floats that a head decodes at a time stay in the cache until they are used.
_BLOCK_VALUES = 1 << 19


def _stands_for(table: _Table, weight: Tensor | Table, is_from_floats: bool) -> bool:
    """Whether a head that has loaded `weight` may read `table` instead."""
    if table.rows.is_meta:
        return False
    if isinstance(weight, Tensor) and not is_from_floats:
        # Floats beside packed rows are those of a model whose head was not quantized.
        values = to_plain(read_weight(table))
        return not weight.is_meta and weight.to(values).equal(values)
    try:
        return have_same_rows(pack_like(table.table, weight), table.table)
    except ValueError:
        return False


class TiedLinear(nn.Module):
    """`nn.Linear` on the rows of an embedding module, which it decodes block by block.

    That module is no child, so its rows are stored and moved once, and the tie holds.
    """

    _tied: _Table
    bias: nn.Parameter | None

    def __init__(self, table: _Table, bias: nn.Parameter | None) -> None:
        super().__init__()
        vars(self)["_tied"] = table
        self.out_features, self.in_features = table.num_embeddings, table.embedding_dim
        self.register_parameter("bias", bias)
        #: Floats of its own, if it has loaded some that are not the table's.
        self._parameters["weight"] = None

    @property
    def weight(self) -> Tensor:
        own = self._parameters["weight"]
        return read_weight(self._tied) if own is None else own

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif isinstance(value, nn.Parameter):
            self._parameters["weight"] = value
        else:
            refuse_write(self._tied, value)
            self._parameters["weight"] = None

    def forward(self, input: Tensor) -> Tensor:
        if self._parameters["weight"] is not None:
            return nn.functional.linear(input, self.weight, self.bias)
        count = self.out_features
        is_eager = type(input) is Tensor and input.is_cpu and not torch.compiler.is_compiling()
        step = max(_BLOCK_VALUES // self.in_features if is_eager else count, 1)
        parts = []
        for start in range(0, max(count, 1), step):
            rows = torch.arange(start, min(start + step, count), device=input.device)
            bias = None if self.bias is None else self.bias[start : start + step]
            parts.append(nn.functional.linear(input, self._tied._decode(rows), bias))
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A float model's state dict has the head's weight, as may a converted one's."""
        *_, errors = rest
        if self._parameters["weight"] is not None or (key := prefix + "weight") not in state:
            super()._load_from_state_dict(state, prefix, *rest)
            return
        table = self._tied
        try:
            weight = check_like(table.table, state[key])
            if isinstance(weight, Table):
                state[key] = to_tensors(weight).dequantize()
        except ValueError as error:
            errors.append(f"{key}: {error}")
            return
        # The table may load later, or not at all. Until it has, only the floats are right.
        self._parameters["weight"] = nn.Parameter(torch.empty_like(read_weight(table)))
        super()._load_from_state_dict(state, prefix, *rest)
        settle = functools.partial(self._tie_if_same, key, weight)
        if prefix:
            table._call_when_loaded(errors, settle)
        else:
            settle(False)

    def _tie_if_same(self, key: str, weight: Tensor | Table, is_from_floats: bool) -> None:
        if _stands_for(self._tied, weight, is_from_floats):
            self._parameters["weight"] = None
        else:
            warnings.warn(f"{key} differs from its table, so it is no longer tied", stacklevel=2)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, format={self._tied.format!r}"


class Followers(NamedTuple):
    swaps: list[Swap]
    #: Messages about formats that may be too coarse.
    doubts: list[str]


def _is_fine(table: Table) -> bool:
    """Whether its codes keep a language model's logits close. docs/pytorch.md has figures."""
    format = table._as_packed().row_format
    codes = format.fields[0]
    if "int" not in codes.entry_dtype:
        return codes.bits >= 16
    in_groups = any(field.group < format.columns for field in format.fields[1:])
    return codes.bits >= (6 if in_groups else 8)


def _make_head(holder: Holder, weight: Tensor, table: nn.Module | None) -> nn.Module:
    module: Any = holder.module
    if not isinstance(module, nn.Linear) or holder.key != "weight":
        raise Unsupported("only the weight of an nn.Linear can read packed rows")
    check_exact(module, nn.Linear)
    if identify(holder.tensor) != identify(weight):
        raise Unsupported("it is another view of that memory")
    if not isinstance(table, _Table):
        raise Unsupported("the table is now one of a batch")
    return carry_over(module, TiedLinear(table, module.bias)).train(module.training)


def _wrap_like(tensor: Tensor, values: Tensor | None) -> Tensor | None:
    if values is not None and isinstance(tensor, nn.Parameter):
        return nn.Parameter(values, tensor.requires_grad)
    return values


def follow(results: dict[int, nn.Module], settings: Settings) -> Followers:
    """Adds the heads to `results`, which has each visited module's replacement by its id.

    Any other tensor that shares a table's memory stays float, and takes the table's values.
    """
    followers = Followers([], [])
    packed = [module for module in settings.given if results.get(id(module)) is not module]
    done: set[tuple[int, object]] = set()
    filled: dict[int, Tensor | None] = {}
    for source in packed:
        weight: Any = source.weight
        overlaps = settings.ties.find_overlaps(weight)
        origin = next(holder.name for holder in overlaps if holder.module is source)
        for holder in overlaps:
            module, tensor = holder.module, holder.tensor
            is_gone = module in settings.given and results.get(id(module)) is not module
            if (is_gone and holder.key == "weight") or (id(holder.container), holder.key) in done:
                continue
            done.add((id(holder.container), holder.key))
            own = settings.take_other_table(holder, source)
            if not settings.is_kept_float(holder.module_name, module):
                try:
                    if own is not None:
                        raise Unsupported("the tables hold other rows for it, which it takes")
                    if id(module) not in results or is_gone:
                        raise Unsupported("its module cannot be swapped")
                    results[id(module)] = _make_head(holder, weight, results.get(id(source)))
                except Unsupported as reason:
                    settings.warnings.append(
                        f"{holder.name} is tied to {origin} but stays float, "
                        f"so the model holds that table twice: {reason}"
                    )
                else:
                    if not _is_fine(settings.given[source]):
                        format = results[id(source)].format
                        followers.doubts.append(
                            f"{holder.module_name} is tied to {origin}, and {format} rows can ruin "
                            "the logits of a language model: measure the loss, or use int8"
                        )
                    continue
            if own is not None:
                values = _wrap_like(tensor, settings.ties.cut(own, holder, tensor))
            elif id(tensor) in filled:
                values = filled[id(tensor)]
            else:
                values = filled[id(tensor)] = _wrap_like(tensor, settings.find_values(tensor))
            if values is not None:
                if isinstance(holder.container, tuple) or is_gone:
                    raise ValueError(f"{holder.name} is tied to {origin}, but cannot be replaced")
                followers.swaps.append(Swap(holder.container, holder.key, values))
    return followers
