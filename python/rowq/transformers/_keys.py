"""Between the names in a checkpoint and the names in a model of transformers."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from transformers import PreTrainedModel
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    dot_natural_key,
    rename_source_key,
)

from ..torch._names import ASIDE, TRANSPOSED


class Target(NamedTuple):
    name: str
    #: Whether transformers splits, joins or reorders the values on the way.
    is_changed: bool


def find_targets(
    keys: Iterable[str], model: PreTrainedModel, transforms: Sequence[Any]
) -> dict[str, Target]:
    """Where transformers would load each of a checkpoint's `keys`."""
    # A transform remembers the keys that it has seen.
    transforms = copy.deepcopy(transforms)
    renamings = [step for step in transforms if isinstance(step, WeightRenaming)]
    converters = [step for step in transforms if isinstance(step, WeightConverter)]
    state, prefix = model.state_dict(), model.base_model_prefix
    targets = {}
    for key in sorted(keys, key=dot_natural_key):
        name, pattern = rename_source_key(key, renamings, converters, prefix, state)
        if name not in state and key in state:
            name, pattern = rename_source_key(key, [], [], prefix, state)
        targets[key] = Target(name, pattern is not None)
    return targets


def name_table(name: str, is_transposed: bool, stored: Sequence[int], shape: Sequence[int]) -> str:
    """The key for the table of the weight `name`, whose bytes have the shape `stored`.

    Without RowQ, transformers must fail on the weight. It does if the shape is wrong, so bytes
    that could pass for the floats go aside. An empty tensor then takes the weight's name.
    """
    if is_transposed:
        return name + TRANSPOSED
    return name + ASIDE * (tuple(stored) == tuple(shape))


def group_ties(ties: Mapping[str, str]) -> list[list[str]]:
    """The names that share each weight, starting with the one that transformers saves."""
    groups: dict[str, list[str]] = {}
    for name, source in ties.items():
        groups.setdefault(source, [source]).append(name)
    return list(groups.values())
