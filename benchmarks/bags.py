"""One table and its lookups, timed beside FBGEMM and a loads-only limit."""

import argparse
import ctypes
import functools
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from harness import MANY_ROUNDS, Report, load_c, race, set_threads, time_call

import rowq

RANDOM = np.random.default_rng(0)

FBGEMM = {
    "int8": torch.ops.quantized.embedding_bag_byte_rowwise_offsets,
    "int4": torch.ops.quantized.embedding_bag_4bit_rowwise_offsets,
}
_DISTINCT_ROWS = 4096


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-limit", action="store_true", help="skip the loads-only limit")


def allocate(rows: int, row_bytes: int) -> Any:
    """Bytes on huge pages, as RowQ allocates its tables."""
    memory = mmap.mmap(-1, rows * row_bytes, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8).reshape(rows, row_bytes)


def repeat_rows(source: Any, target: Any) -> None:
    """Fills a large table quickly. Speed does not depend on what its rows hold."""
    for start in range(0, len(target), len(source)):
        target[start : start + len(source)] = source[: len(target) - start]


def random_rows(format: str, columns: int, align: int = 1) -> Any:
    values = RANDOM.standard_normal((_DISTINCT_ROWS, columns), np.float32)
    return rowq.quantize_rows(values, format, align=align).data


def make_table(format: str, rows: int, columns: int) -> rowq.PackedRows:
    source = random_rows(format, columns)
    data = allocate(rows, source.shape[1])
    repeat_rows(source, data)
    return rowq.PackedRows(torch.from_numpy(data), format, columns=columns)


def uniform(rows: int, count: int) -> torch.Tensor:
    return torch.from_numpy(RANDOM.integers(0, rows, count, np.int32))


@functools.cache
def _compile_limit(row_bytes: int, out_bytes: int) -> Any:
    sizes = [f"-DROW_BYTES={row_bytes}", f"-DOUT_BYTES={out_bytes}"]
    function = load_c("loads_only.c", "-fopenmp", *sizes).loadsOnly
    function.argtypes = [ctypes.c_int64] * 7
    function.restype = None
    return function


def _make_limit(
    table: rowq.PackedRows, offsets: torch.Tensor, draw: Callable[[], tuple[torch.Tensor]]
) -> Callable[[torch.Tensor], torch.Tensor]:
    """The loads-only kernel, with the best of several prefetch distances."""
    kernel = _compile_limit(table.data.shape[1], 4 * table.columns)
    out = torch.zeros(len(offsets) - 1, table.columns)
    rows, bags = table.data.data_ptr(), (offsets.data_ptr(), len(out))
    threads = rowq.get_num_threads()

    def run(ahead: int, indices: torch.Tensor) -> torch.Tensor:
        kernel(rows, indices.data_ptr(), *bags, out.data_ptr(), ahead, threads)
        return out

    variants = {str(ahead): functools.partial(run, ahead) for ahead in (0, 16, 32, 64)}
    times = race(variants, 0, draw)
    return variants[min(times, key=times.__getitem__)]


def compare(
    report: Report,
    options: argparse.Namespace,
    group: str,
    name: str,
    table: rowq.PackedRows,
    offsets: torch.Tensor,
    draw_indices: Callable[[], torch.Tensor],
    weights: torch.Tensor | None = None,
) -> None:
    """Checks that both sum to the same, then races them on each number of threads."""
    data, peer = table.data, FBGEMM[table.format].default

    def ours(indices: torch.Tensor) -> Any:
        return rowq.embedding_bag(
            table,
            indices,
            offsets,
            mode="sum",
            include_last_offset=True,
            per_sample_weights=weights,
        )

    def fbgemm(indices: torch.Tensor) -> Any:
        return peer(data, indices, offsets, False, 0, False, weights, None, True)

    def draw() -> tuple[torch.Tensor]:
        return (draw_indices(),)

    indices = draw_indices()
    first_call = time_call(ours, indices)
    torch.testing.assert_close(ours(indices), fbgemm(indices), rtol=1e-4, atol=2e-3)
    for threads in options.threads:
        set_threads(threads)
        contenders = {"rowq": ours, "fbgemm": fbgemm}
        if not options.no_limit:
            contenders["limit"] = _make_limit(table, offsets, draw)
        times = race(contenders, options.seconds, draw, MANY_ROUNDS)
        notes = {"ns/row": times["rowq"] * 1e9 / max(len(indices), 1), "first_call_s": first_call}
        report.add(group, name, times, ["fbgemm"], **notes)
