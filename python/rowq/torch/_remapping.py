"""Reads the maps from indices to rows that FBGEMM keeps for pruned tables, as arrays."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor


def check_maps(entries: Tensor | None, starts: Tensor | None, count: int) -> None:
    """Refuses what is not `count` maps end to end. A lookup checks the rows in them."""
    if entries is None or starts is None or starts.shape != (count + 1,):
        raise ValueError(f"expected it together with {count + 1} row_map_starts")
    for tensor in (entries, starts):
        if tensor.dtype not in (torch.int32, torch.int64) or tensor.ndim != 1:
            found = f"{tensor.dtype}{list(tensor.shape)}"
            raise ValueError(f"expected int32 or int64 in 1 dimension, got {found}")
    places = starts.tolist()
    if places[0] != 0 or places[-1] != len(entries) or places != sorted(places):
        raise ValueError(
            f"row_map_starts must rise from 0 to its {len(entries)} entries, got {places!s:.200}"
        )


def split_maps(entries: Tensor, starts: Tensor) -> list[Tensor | None]:
    return [
        part if len(part) else None for part in entries.split_with_sizes(starts.diff().tolist())
    ]


def read_hash_table(
    look_up: Callable[[Tensor, Tensor], Tensor], counts: Tensor, features: Sequence[int]
) -> list[Tensor | None]:
    """The map of each table. `counts` says how many indices each feature has."""
    sizes = [int(counts[features.index(table)]) for table in range(max(features) + 1)]
    options: Any = {"dtype": torch.int32, "device": counts.device}
    starts = torch.tensor([0, *itertools.accumulate(sizes)], **options)
    every_index = torch.cat([torch.arange(size, **options) for size in sizes])
    return split_maps(look_up(every_index, starts), starts)


def read_maps(state: Mapping[str, Any], features: Sequence[int]) -> list[Tensor | None] | None:
    """The index maps among a TBE's buffers, or None if they are in a hash table outside them."""
    if len(entries := state["index_remappings_array"]):
        return split_maps(entries, state["index_remappings_array_offsets"])
    if len(table := state["index_remapping_hash_table"]):

        def look_up(indices: Tensor, starts: Tensor) -> Any:
            lookup = (indices.to(table.dtype), starts.to(table.dtype))
            places = state["index_remapping_hash_table_offsets"]
            return torch.ops.fbgemm.pruned_hashmap_lookup(*lookup, table, places)

        return read_hash_table(look_up, state["original_rows_per_table"], features)
    if len(state["original_rows_per_table"]) and not len(state["index_remappings_array_offsets"]):
        return None
    return [None] * len(features)
