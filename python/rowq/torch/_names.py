"""The names under which files and state dicts hold the table of a module.

A file has a table under the name of the float weight, such as `words.weight`. A state dict has
the module's buffers, such as `words.rows`, and their format in `words._extra_state`.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._packed import PackedRows
from .._table import Table
from ..ir import RowFormat

#: Follows the name of a weight whose table has a row for each of its columns.
TRANSPOSED = ".T"
#: Follows the name of a weight if transformers would mistreat a table of that name.
ASIDE = ".packed"
_EXTRA = "_extra_state"


class Stored(NamedTuple):
    table: Table
    is_transposed: bool
    #: The keys that it was found under.
    keys: list[str]


def find_in_file(tensors: Mapping[str, Any], name: str) -> Stored | None:
    """The table for the weight `name`."""
    for key in (name, name + TRANSPOSED, name + ASIDE):
        if isinstance(table := tensors.get(key), Table):
            # An empty tensor may hold the place of the weight.
            is_held = key != name and name in tensors and 0 in tensors[name].shape
            return Stored(table, key == name + TRANSPOSED, [key, name] if is_held else [key])
    return None


def _find_in_state(tensors: Mapping[str, Any], prefix: str) -> Stored | None:
    try:
        name, columns, align, *marks = json.loads(bytes(tensors[prefix + _EXTRA].tolist()))
        row = RowFormat(name, columns, align)
    except (AttributeError, TypeError, ValueError):
        # It is a batch of tables, or another library's module.
        return None
    keys = {field.name: f"{prefix}rows_{field.name}" for field in row.separate}
    if absent := [key for key in keys.values() if key not in tensors]:
        raise ValueError(f"the table {prefix}rows lacks {absent}")
    params = {field: tensors[key] for field, key in keys.items()}
    table = PackedRows(tensors[prefix + "rows"], name, columns=columns, align=align, **params)
    return Stored(table, TRANSPOSED in marks, [prefix + "rows", prefix + _EXTRA, *keys.values()])


def find_tables(tensors: Mapping[str, Any]) -> dict[str, Stored]:
    """The tables of a file or a state dict, by the names of their float weights."""
    found = {}
    for key, value in tensors.items():
        if isinstance(value, Table):
            name, _, suffix = key.rpartition(".")
            is_suffix = f".{suffix}" in (TRANSPOSED, ASIDE) and name.endswith("weight")
            name = name if is_suffix else key
            stored = find_in_file(tensors, name)
        elif key.endswith(_EXTRA) and (prefix := key.removesuffix(_EXTRA)) + "rows" in tensors:
            name, stored = prefix + "weight", _find_in_state(tensors, prefix)
        else:
            continue
        if stored:
            found[name] = stored
    return found
