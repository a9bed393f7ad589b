"""Replaces rows of a table in place.

All that can fail comes first: the new rows are made, checked and brought beside the table. The
native module then copies them in while no call reads the table.
"""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _native
from ._affine import Quantized
from ._arrays import adopt, check_kept, integers
from ._device import DevicePlace
from ._dtypes import name_of
from ._encode import encode, read_param
from ._params import shape_of
from ._places import Array, is_tensor, place_of, share_memory, to_host
from ._table import Table

_INDICES = integers("indices")

#: Held while rows are copied to or from a table. A fork waits for it, so no child has half a row.
update_lock = threading.RLock()
os.register_at_fork(
    before=update_lock.acquire,
    after_in_parent=update_lock.release,
    after_in_child=update_lock._at_fork_reinit,  # type: ignore[attr-defined]
)


def summarize(table: Table) -> dict[str, Any]:
    """What tables must agree in for the rows of one to fit in another."""
    summary = table.describe()
    summary.update(columns=table.shape[-1], arrays=sorted(table.arrays()))
    if summary.get("group", 0) >= table.shape[-1]:
        del summary["group"]
    return summary


def describe_row(array: Array) -> str:
    return f"{name_of(array.dtype)}{list(array.shape[1:])}"


def are_equal(first: Array, second: Array) -> bool:
    """For parameters on the host, as kernels read them."""
    x, y = (a.astype(np.float32) if a.dtype == np.float64 else a for a in (first, second))
    return x.shape[1:] == y.shape[1:] and bool((x.astype(np.float64) == y.astype(np.float64)).all())


def _read_indices(indices: Any, count: int) -> Array:
    array = adopt(indices, _INDICES)
    if array.ndim != 1:
        raise ValueError(f"indices must have 1 dimension, got the shape {shape_of(array)}")
    rows = np.array(to_host(array), np.int64)
    if (bad := np.flatnonzero((rows < 0) | (rows >= count))).size:
        raise IndexError(
            f"index {rows[bad[0]]} at position {bad[0]} is out of range for {count} rows"
        )
    return rows


def _list_targets(table: Table) -> dict[str, Array]:
    """The arrays in which each row of the table has a row of its own."""
    targets = {name: array for name, array in table.arrays().items() if table._owns(name)}
    for name, array in targets.items():
        check_kept(array, name)
        place = place_of(array)
        if name == "zero_point" and isinstance(table, Quantized):
            read = table._storage.zero_point
            if place.address(array) != place_of(read).address(read):
                raise ValueError(
                    "kernels read a converted copy of this table's zero_point, which its slices "
                    "would not share: give it as a dense array of int32"
                )
        if not place.is_dense(array) or len(array) != len(table):
            raise ValueError(f"the table's {name} has been reshaped in place, to {array.shape}")
        place.check_writable(array, name)
    for first, second in itertools.combinations(targets, 2):
        if share_memory(targets[first], targets[second]):
            raise ValueError(
                f"the table's {first} and {second} share memory, so one would overwrite the "
                "other: rowq.concatenate([table]) gives each an array of its own"
            )
    return targets


def _take_rows(table: Table, rows: Array, new: Table) -> dict[str, Array]:
    """The arrays of `new`, if its rows mean the same at `rows` of `table`."""
    # A module holds codes and their scales under the format that spells them out.
    if summarize(new) != summarize(table) == summarize(packed := new._as_packed()):
        new = packed
    if (found := summarize(new)) != (expected := summarize(table)):
        raise ValueError(f"values must be floats, or a table with {expected}; got one with {found}")
    for name in table.arrays():
        if table._owns(name):
            if len(new) > 1 and new._find_height(name) != 1 and name != "data":
                raise ValueError(f"each row of the table has its own {name}, but values share one")
        elif not are_equal(read_param(table, name, rows), read_param(new, name, range(len(rows)))):
            raise ValueError(f"rows of the table share their {name}, but values have another")
    return new.arrays()


def _to_byte_rows(array: Array) -> Array:
    return place_of(array).as_bytes(array.reshape((len(array), -1)))


def _pick(array: Array, order: Array) -> Array:
    """A copy of those rows as bytes, which the update itself cannot then overwrite."""
    place = place_of(array)
    if isinstance(place, DevicePlace):
        return _to_byte_rows(place.to_numpy(array))[order]
    dense = array if place.is_dense(array) else place.copy(array, name_of(array.dtype))
    return _to_byte_rows(dense)[place.from_numpy(order)]


@contextlib.contextmanager
def _writing(targets: dict[str, Array]) -> Iterator[None]:
    with update_lock, contextlib.ExitStack() as stack:
        for place in set(map(place_of, targets.values())):
            stack.enter_context(place.writing())
        yield


def update(table: Table, indices: Any, values: Any, scheme: str | None) -> None:
    if len(table.shape) != 2:
        raise ValueError(
            f"update needs a table of 2 dimensions, got the shape {table.shape}"
            + ": table[i] is one matrix of a stack" * (len(table.shape) > 2)
        )
    targets = _list_targets(table)
    home = place_of(targets["data"])
    if home.is_capturing():
        raise RuntimeError("update waits for the device, so it cannot be captured in a graph")
    rows = _read_indices(indices, len(table))
    if not isinstance(values, Table):
        sources = encode(table, rows, values, scheme)
    elif scheme is not None:
        raise ValueError(f"values are quantized already, so they take no scheme; got {scheme!r}")
    elif values.shape != (shape := (len(rows), table.shape[1])):
        raise ValueError(f"values must have the shape {shape}, got {values.shape}")
    else:
        sources = _take_rows(table, rows, values)
    if not rows.size:
        return
    for name, target in targets.items():
        check_kept(sources[name], f"the {name} of values")
        if (found := describe_row(sources[name])) != (expected := describe_row(target)):
            raise ValueError(f"a row of the table has a {name} of {expected}, but got {found}")

    # Of the rows with one index, the last is kept.
    distinct, from_end = np.unique(rows[::-1], return_index=True)
    order = len(rows) - 1 - from_end
    for tensor in filter(is_tensor, targets.values()):
        sys.modules["torch"].autograd.graph.increment_version(tensor)
    with _writing(targets):
        written = [_to_byte_rows(target) for target in targets.values()]
        readable = tuple(place_of(array).readable(array) for array in written)
        if not home.driver:
            _native.fetch_rows(readable, distinct, None)
        picked = [_pick(sources[name], order) for name in targets]
        steps = [
            step
            for array, new in zip(written, picked)
            for step in place_of(array).plan_write(array, distinct, new)
        ]
        # Calls that have returned may still be running on a device, on any stream.
        waits = [home.wait] if home.driver else []
        _native.run_alone(readable, waits + steps + waits)
