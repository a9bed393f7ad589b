"""Joins tables."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import check_kept
from ._device import DevicePlace
from ._dtypes import name_of
from ._encode import read_param
from ._params import shape_of
from ._places import NUMPY, Array, Place, move, place_of
from ._table import Table
from ._tracers import eager
from ._update import are_equal, describe_row, summarize, update_lock


def _check_alike(tables: Sequence[Table]) -> None:
    first, home = tables[0], place_of(tables[0]._arrays[0])
    for index, table in enumerate(tables):
        if len(table.shape) < 2 or table.shape[1:] != first.shape[1:]:
            raise ValueError(
                "tables must have 2 or more dimensions, and differ only in the first; "
                f"table {index} has the shape {table.shape}"
                + f", and table 0 {first.shape}"
                * (index > 0)
            )
        if (found := summarize(table)) != (expected := summarize(first)):
            raise ValueError(f"table {index} has {found}, but table 0 has {expected}")
        place = place_of(table._arrays[0])
        if place is not home and (place.driver or home.driver):
            raise ValueError(f"table {index} is on {place.name}, but table 0 on {home.name}")
        for name, array in table.arrays().items():
            check_kept(array, f"the {name} of table {index}")
            model = first.arrays()[name]
            if (array.ndim or model.ndim) and describe_row(array) != describe_row(model):
                raise ValueError(
                    f"table {index} has a {name} of {describe_row(array)} for a row, "
                    f"but table 0 one of {describe_row(model)}"
                )


def _join(parts: Sequence[Array], place: Place, is_pinned: bool) -> Array:
    if isinstance(place, DevicePlace):
        return place.upload(_join(parts, NUMPY, False), is_pinned)
    starts = [0, *itertools.accumulate(map(len, parts))]
    shape, dtype = (starts[-1], *parts[0].shape[1:]), name_of(parts[0].dtype)
    whole = place.allocate(shape, dtype)
    for start, part in zip(starts, parts):
        whole[start : start + len(part)] = move(part, place)
    return whole


def _find_stranger(tables: Sequence[Table], name: str) -> int | None:
    """The first table whose shared parameter is not that of the first."""
    model = read_param(tables[0], name, ())
    unequal = (i for i, t in enumerate(tables) if not are_equal(read_param(t, name, ()), model))
    return next(unequal, None)


def _list_parts(tables: Sequence[Table], name: str, can_regroup: bool) -> list[Array]:
    """The pieces of a parameter, repeated so that each entry covers equally many rows."""
    parts = [table._list_arrays()[name] for table in tables]
    heights = [table._find_height(name) or len(table) for table in tables]
    if not can_regroup or len(set(heights)) == 1:
        return parts
    height = math.gcd(*heights)
    return [np.repeat(move(part, NUMPY), own // height, 0) for part, own in zip(parts, heights)]


@eager
def concatenate(tables: Sequence[Table | Array]) -> Table:
    """A new table with the rows of `tables` in turn. No value changes.

    They must have one format and width. A single scale must be the same in all of them. The
    result shares no array with them, and has each `update` of theirs whole or not at all.
    """
    if not isinstance(tables, list | tuple):
        raise TypeError(f"tables must be a list of tables, got {tables!r:.80}")
    if not tables:
        raise ValueError("concatenate needs at least 1 table, got 0")
    given = [Table.of(table, f"table {index}") for index, table in enumerate(tables)]
    _check_alike(given)
    numbers = [index for index, table in enumerate(given) if len(table)] or [0]
    given = [given[index] for index in numbers]
    first, data = given[0], given[0]._arrays[0]
    place, is_pinned = place_of(data), getattr(data, "is_pinned", None) is True
    arrays: dict[str, Any] = {name: first._list_arrays()[name] for name in first.arrays()}
    shaped = [name for name, array in arrays.items() if shape_of(array) and name != "data"]
    shared = [
        name
        for name in arrays
        if name != "data"
        and (name not in shaped or all(table._find_height(name) is None for table in given))
    ]
    # Without a format that fixes it, the shape of a scale says how many rows share it.
    can_regroup = first._storage.layout.block is not None
    for name in tuple(shared):
        if (stranger := _find_stranger(given, name)) is None:
            continue
        if name not in shaped or not can_regroup:
            raise ValueError(
                f"all rows of a table share its {name}, but that of table {numbers[stranger]} is "
                f"not that of table {numbers[0]}. A TableBatch reads such tables together"
            )
        shared = [other for other in shared if other not in shaped]
    with update_lock:
        for name, array in arrays.items():
            if name == "data":
                arrays[name] = _join([table._arrays[0] for table in given], place, is_pinned)
            elif name in shaped:
                parts = [array] if name in shared else _list_parts(given, name, can_regroup)
                arrays[name] = _join(parts, place, is_pinned)
    return first._rebuild(arrays.pop("data"), **arrays)
