"""The 26 tables of MLPerf's DLRM-v2 in one call: RowQ against FBGEMM's inference TBE."""

import argparse
from typing import Any

import bags
import harness
import torch
from dlrm_shape import COLUMNS, LENGTHS, ROWS
from fbgemm_gpu import split_table_batched_embeddings_ops_inference as tbe

import rowq


def make_tables(format: str, rows: list[int]) -> tuple[Any, rowq.TableBatch]:
    """FBGEMM's module, and a batch that reads that module's buffer."""
    type = tbe.SparseType[format.upper()]
    module = tbe.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", count, COLUMNS, type, tbe.EmbeddingLocation.HOST) for count in rows],
        output_dtype=tbe.SparseType.FP32,
        device="cpu",
    )
    module.initialize_weights()
    size, module.weights_host = module.weights_host.numel(), None
    module.weights_host = torch.from_numpy(bags.allocate(1, size)[0])
    source = bags.random_rows(f"tbe_{format}", COLUMNS)
    for data, _ in module.split_embedding_weights(split_scale_shifts=False):
        bags.repeat_rows(source, data.numpy())
    tables = [(f"tbe_{format}", count, COLUMNS) for count in rows]
    return module, rowq.TableBatch.from_buffer(
        module.weights_host, tables, mode="sum", allow_pruned=True
    )


def compare(report: harness.Report, options: argparse.Namespace, format: str) -> None:
    names = {int(size): f"dlrm {format} batch {size}" for size in options.batches.split(",")}
    names = {size: name for size, name in names.items() if options.selects(name)}
    if not names:
        return
    rows = [min(count, options.cap) for count in ROWS]
    module, batch = make_tables(format, rows)
    for size, name in names.items():
        lengths = torch.tensor(LENGTHS).repeat_interleave(size)
        offsets = torch.cat([lengths[:1] * 0, lengths.cumsum(0)]).int()

        def draw(size: int = size, offsets: torch.Tensor = offsets) -> tuple[torch.Tensor, ...]:
            parts = [bags.uniform(count, size * length) for count, length in zip(rows, LENGTHS)]
            return torch.cat(parts), offsets

        lookups = draw()
        torch.testing.assert_close(batch(*lookups), module(*lookups), rtol=1e-4, atol=2e-3)
        for threads in options.threads:
            harness.set_threads(threads)
            times = harness.race({"rowq": batch, "fbgemm": module}, options.seconds, draw)
            notes = {"ns/row": times["rowq"] * 1e9 / len(lookups[0])}
            report.add("dlrm", name, times, ["fbgemm"], **notes)


def main() -> None:
    parser = harness.make_parser(__doc__, seconds=1.5)
    parser.set_defaults(threads="1,all")
    parser.add_argument("--batches", default="2048", help="batch sizes, such as 64,2048")
    parser.add_argument("--cap", type=int, default=4_000_000, help="the most rows in a table")
    options = harness.parse(parser)
    report = harness.Report(options)
    for format in ("int8", "int4"):
        compare(report, options, format)
    report.finish()


if __name__ == "__main__":
    main()
