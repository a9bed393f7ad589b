"""Makes the rest of a model follow the tables that it is tied to."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from .._table import Table
from ._layers import is_linear, is_lookup, is_transposed, take_over
from ._linear import Linear, TiedLinear
from ._modules import _Table
from ._settings import Settings, Unsupported, check_hooks
from ._ties import Holder, Swap, identify


def is_fine(table: Table) -> bool:
    """Whether its codes keep a language model's logits close. docs/choosing.md has figures."""
    format = table._as_packed().row_format
    codes = format.fields[0]
    if "int" not in codes.entry_dtype:
        return codes.bits >= 16
    in_groups = any(field.group < format.columns for field in format.fields[1:])
    return codes.bits >= (6 if in_groups else 8)


def describe_ruin(head: str, format: str) -> str:
    return (
        f"{head}, and {format} rows can ruin the logits of a language model: "
        "measure the loss, or use int8"
    )


def find_heads(model: nn.Module) -> list[nn.Module]:
    """The float layers that score each token of the vocabulary."""
    modules = list(model.modules())
    if getters := [m.get_output_embeddings for m in modules if hasattr(m, "get_output_embeddings")]:
        return [head for getter in getters if (head := getter()) is not None]  # type: ignore[operator]
    tokens = max((m.num_embeddings for m in modules if is_lookup(m)), default=None)  # type: ignore[type-var]
    return [m for m in modules if isinstance(m, nn.Linear) and m.out_features == tokens]


def find_doubts(
    model: nn.Module, results: Mapping[int, nn.Module], settings: Settings
) -> Iterator[str]:
    """A message for each head whose format may be too coarse."""
    sources = {id(results.get(id(module))): module for module in settings.given}
    names = {module: name for name, module in model.named_modules()}
    heads = None
    for module, name in names.items():
        new = results.get(id(module), module)
        if new is module:
            continue
        if isinstance(new, TiedLinear) and not is_fine(new._tied.table):
            origin = names.get(sources[id(new._tied)], "a table")
            yield describe_ruin(f"{name} is tied to {origin}.weight", new._tied.format)
        elif isinstance(new, Linear) and not is_fine(new.table):
            heads = find_heads(model) if heads is None else heads
            if module in heads:
                yield describe_ruin(f"{name} is the model's head", new.format)


def needs_own_rows(name: str, module: nn.Module, settings: Settings) -> bool:
    """Whether a linear layer is to be packed, and not as the reader of a table it is tied to."""
    is_chosen = settings.is_chosen(name, module, True, is_transposed(module))
    weight = module._parameters.get("weight")
    if not is_chosen or weight is None or is_transposed(module):
        return is_chosen
    holders = [h for h in settings.ties.find_overlaps(weight) if h.key == "weight"]
    holders = [holder for holder in holders if identify(holder.tensor) == identify(weight)]
    source = next((h.module for h in holders if h.module in settings.given), None)
    if source is None or not is_lookup(source):
        return True
    if settings.is_kept_float(name, module):
        return False
    if settings.linear.is_named(name, module):
        return settings.linear.find(name, module) != settings.lookups.find("", source)
    own = next(holder for holder in holders if holder.module is module)
    return settings.take_other_table(own, source) is not None


def _make_head(
    holder: Holder, weight: Tensor, table: nn.Module | None, precision: str
) -> nn.Module:
    module: Any = holder.module
    if is_lookup(module):
        raise Unsupported("it is an embedding that has not been converted")
    if not is_linear(module) or is_transposed(module) or holder.key != "weight":
        raise Unsupported("only the weight of an nn.Linear can read packed rows")
    check_hooks(module)
    if identify(holder.tensor) != identify(weight):
        raise Unsupported("it is another view of that memory")
    if not isinstance(table, _Table):
        raise Unsupported("the table is now one of a batch")
    if table._is_transposed:
        raise Unsupported("the table has a row for each of its columns")
    return take_over(module, TiedLinear(table, module.bias, precision=precision))


def _wrap_like(tensor: Tensor, values: Tensor | None) -> Tensor | None:
    if values is not None and isinstance(tensor, nn.Parameter):
        return nn.Parameter(values, tensor.requires_grad)
    return values


def follow(results: dict[int, nn.Module], settings: Settings) -> list[Swap]:
    """Adds the heads to `results`, which has each visited module's replacement by its id.

    Any other tensor that shares a table's memory stays float, and takes the table's values.
    """
    swaps = []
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
                    table = results.get(id(source))
                    results[id(module)] = _make_head(holder, weight, table, settings.precision)
                    continue
                except Unsupported as reason:
                    settings.warnings.append(
                        f"{holder.name} is tied to {origin} but stays float, "
                        f"so the model holds that table twice: {reason}"
                    )
            if own is not None:
                values = _wrap_like(tensor, settings.ties.cut(own, holder, tensor))
            elif id(tensor) in filled:
                values = filled[id(tensor)]
            else:
                values = filled[id(tensor)] = _wrap_like(tensor, settings.find_values(tensor))
            if values is not None:
                if isinstance(holder.container, tuple) or is_gone:
                    raise ValueError(f"{holder.name} is tied to {origin}, but cannot be replaced")
                swaps.append(Swap(holder.container, holder.key, values))
    return swaps
