"""Makes the rest of a model follow the tables that it is tied to."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from .._table import Table
from ._linear import TiedLinear
from ._modules import _Table
from ._settings import Settings, Unsupported, carry_over, check_exact
from ._ties import Holder, Swap, identify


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
