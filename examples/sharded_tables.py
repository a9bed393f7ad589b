"""Shards a checkpoint's tables over the processes of torchrun, table-wise and row-wise.

    GLOO_SOCKET_IFNAME=lo torchrun --nproc-per-node 2 --rdzv-backend c10d \
        --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 examples/sharded_tables.py

Every process gets the whole batch, pools the rows that it holds, and receives the whole
result. It then checks that result against the unsharded lookup.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

import rowq
from rowq.torch import TableBatchedEmbeddingBag

#: The indices and the B + 1 offsets of one table's bags.
Feature = tuple[Tensor, Tensor]


def join(features: Sequence[Feature]) -> Feature:
    """Puts features in the order of a table batch."""
    lengths = torch.cat([offsets.diff() for _, offsets in features])
    offsets = nn.functional.pad(lengths.cumsum(0), (1, 0))
    return torch.cat([indices for indices, _ in features]), offsets


class TableWise(nn.Module):
    """Process r holds the tables r, r + P, r + 2P and so on."""

    def __init__(self, tables: Sequence[rowq.PackedRows], mode: str) -> None:
        super().__init__()
        self.mine = slice(dist.get_rank(), None, dist.get_world_size())
        self.widths = [table.columns for table in tables]
        self.bags = TableBatchedEmbeddingBag.from_packed(tables[self.mine], mode=mode)

    def forward(self, features: Sequence[Feature]) -> Tensor:
        pooled = self.bags(*join(features[self.mine]))
        count = dist.get_world_size()
        results: list[Tensor] = [pooled] * len(self.widths)
        for rank in range(count):
            widths = self.widths[rank::count]
            part = pooled if rank == dist.get_rank() else pooled.new_empty(len(pooled), sum(widths))
            dist.broadcast(part, rank)
            results[rank::count] = part.split(widths, dim=1)
        return torch.cat(results, dim=1)


class RowWise(nn.Module):
    """Each process holds one run of the rows of every table. The mode is sum or mean."""

    def __init__(self, tables: Sequence[rowq.PackedRows], mode: str) -> None:
        super().__init__()
        rank, count = dist.get_rank(), dist.get_world_size()
        self.sizes = [len(table) for table in tables]
        self.runs = [slice(n * rank // count, n * (rank + 1) // count) for n in self.sizes]
        shards = [
            rowq.PackedRows(table.data[run], table.format, columns=table.columns)
            for table, run in zip(tables, self.runs)
        ]
        # Another process's row is marked as pruned. It still counts in a mean, so the
        # partial results of either mode add up to the whole.
        self.bags = TableBatchedEmbeddingBag.from_packed(shards, mode=mode, allow_pruned=True)

    def forward(self, features: Sequence[Feature]) -> Tensor:
        local = []
        for (indices, offsets), size, run in zip(features, self.sizes, self.runs):
            if (bad := indices[(indices < 0) | (indices >= size)]).numel():
                raise IndexError(f"index {bad[0]} is outside a table of {size} rows")
            is_mine = (indices >= run.start) & (indices < run.stop)
            local.append((torch.where(is_mine, indices - run.start, -1), offsets))
        pooled: Tensor = self.bags(*join(local))
        dist.all_reduce(pooled)
        return pooled


def make_checkpoint(path: Path) -> None:
    shapes = [("int8", 1000, 64), ("int4", 5001, 32), ("int4", 1, 16), ("fp8", 300, 20)]
    tables = {
        f"table{index}": rowq.quantize_rows(torch.randn(rows, columns), format)
        for index, (format, rows, columns) in enumerate(shapes)
    }
    rowq.save(tables, path)


def draw_feature(rows: int, batch: int) -> Feature:
    offsets = nn.functional.pad(torch.randint(20, (batch,)).cumsum(0), (1, 0))
    return torch.randint(rows, (int(offsets[-1]),)), offsets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checkpoint", nargs="?", help="from `rowq quantize`; default: random tables"
    )
    checkpoint = parser.parse_args().checkpoint

    # One seed, so that every process makes the same tables and the same batch.
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        if checkpoint is None:
            make_checkpoint(checkpoint := Path(scratch, "tables.safetensors"))
        # The file is mapped, so a process reads only the rows that it takes.
        loaded = rowq.load(checkpoint, framework="torch").values()
    tables = [table for table in loaded if isinstance(table, rowq.PackedRows)]
    features = [draw_feature(len(table), batch=64) for table in tables]

    dist.init_process_group("gloo")
    for mode in ("sum", "mean"):
        unsharded = rowq.TableBatch(tables, mode=mode)(*join(features))
        for sharding in (TableWise, RowWise):
            if sharding is TableWise and len(tables) < dist.get_world_size():
                continue
            result = sharding(tables, mode)(features)
            torch.testing.assert_close(result, unsharded, rtol=1e-5, atol=1e-4)
            if dist.get_rank() == 0:
                difference = (result - unsharded).abs().max()
                print(f"{sharding.__name__} {mode}: differs from unsharded by {difference:.1e}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
