"""Cold and warm mapped tables beside a plain mapping with huge pages, and the cost of updates."""

import argparse
import mmap
import os
import re
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import rowq
from rowq import _mapped

COLUMNS = 128
RANDOM = np.random.default_rng(0)
QUERY = RANDOM.standard_normal((1, COLUMNS), np.float32)


def make_table(rows: int) -> rowq.Table:
    piece = rowq.quantize_rows(RANDOM.standard_normal((4096, COLUMNS), np.float32), "int8")
    return rowq.concatenate([piece] * -(-rows // len(piece)))


def load(path: Path, size: int, is_plain: bool) -> Any:
    """The file's one table, with none of it in memory."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if not is_plain:
            return rowq.load(path)["table"]
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    memory.madvise(mmap.MADV_HUGEPAGE)
    data = np.frombuffer(memory, np.uint8)[-size:]
    return rowq.PackedRows(data.reshape(-1, COLUMNS + 8), "int8", columns=COLUMNS)


def measure(call: Callable[[], object], clock: Any = time.perf_counter) -> tuple[float, int]:
    """Its seconds, and the bytes that it reads from disk."""
    blocks, start = resource.getrusage(resource.RUSAGE_SELF).ru_inblock, clock()
    call()
    seconds = clock() - start
    return seconds, 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks)


def count_huge() -> int:
    found = re.search(r"FilePmdMapped: *(\d+)", Path("/proc/self/smaps_rollup").read_text())
    return int(found[1]) << 10 if found else 0


def pool(table: Any, indices: Any) -> Any:
    return rowq.embedding_bag(table, indices, mode="sum")


def race(name: str, calls: list[Callable[[], tuple[float, int]]], rounds: int) -> None:
    """RowQ's side and the plain one take turns."""
    samples: list[list[tuple[float, int]]] = [[], []]
    for turn in range(rounds):
        for side in (turn % 2, 1 - turn % 2):
            samples[side].append(calls[side]())
    (ours, read), (theirs, plain) = (map(statistics.median, zip(*side)) for side in samples)
    print(
        f"{name:44} {theirs / ours:5.2f}x  rowq {ours * 1e6:9.1f} us {read / 1e6:8.2f} MB  "
        f"plain {theirs * 1e6:9.1f} us {plain / 1e6:8.2f} MB",
        flush=True,
    )


def time_files(paths: list[Path], rows: int, size: int) -> None:
    def draw(*shape: int) -> Any:
        return RANDOM.integers(0, rows, shape)

    def race_cold(name: str, call: Callable[[Any], object], rounds: int) -> None:
        def run(side: int) -> tuple[float, int]:
            table = load(paths[side], size, bool(side))
            return measure(lambda: call(table))

        race(name, [lambda: run(0), lambda: run(1)], rounds)

    def race_warm(name: str, tables: list[Any], pick: Callable[[], Any], repeats: int) -> None:
        def run(table: Any) -> tuple[float, int]:
            batches = [pick() for _ in range(repeats)]
            seconds, read = measure(
                lambda: [pool(table, indices) for indices in batches], time.thread_time
            )
            return seconds / repeats, read // repeats

        race(name, [lambda: run(tables[0]), lambda: run(tables[1])], 100)

    def serve(table: Any) -> None:
        for _ in range(4000):
            pool(table, draw(1, 16))

    race_cold("cold, 16 rows", lambda table: pool(table, draw(1, 16)), 10)
    race_cold("cold, a scan", lambda table: rowq.linear(QUERY, table), 8)
    race_cold("cold, 4,000 calls of 16 rows", serve, 4)

    tables = []
    for side, path in enumerate(paths):
        before = count_huge()
        tables.append(load(path, size, bool(side)))
        serve(tables[-1])
        share = (count_huge() - before) / size
        print(f"after those calls, {('rowq', 'plain')[side]} has {share:.0%} on huge pages")
        # In a virtual machine, the host has a fault of its own for each page.
        tables[-1].data[:, 0].sum()
    race_warm("warm, 16 rows", tables, lambda: draw(1, 16), 200)
    race_warm("warm, 512 bags of 64", tables, lambda: draw(512, 64), 1)

    # As if the machine had less memory than the file.
    del tables[0]
    _mapped._measure_memory = lambda: size // 2  # type: ignore[assignment]
    tables.insert(0, load(paths[0], size, False))
    hot = draw(4096)
    pool(tables[0], hot[None])
    race_warm("too large, 16 hot rows", tables, lambda: RANDOM.choice(hot, (1, 16)), 200)
    race_warm("too large, 512 hot bags of 64", tables, lambda: RANDOM.choice(hot, (512, 64)), 1)


def time_updates(table: rowq.Table) -> None:
    for count in (1, 1000, 100_000):
        values = RANDOM.standard_normal((count, COLUMNS), np.float32)

        def run(values: Any = values) -> float:
            indices = RANDOM.integers(0, len(table), len(values))
            return measure(lambda: table.update(indices, values))[0]

        seconds = statistics.median(run() for _ in range(21))
        print(f"update of {count:,} rows: {seconds * 1e6:.0f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--directory", help="on the disk to measure; it gets two copies of a table")
    options = parser.parse_args()
    rowq.set_num_threads(1)
    table = make_table(options.rows)
    pool(table, np.zeros((1, 1), np.int64))
    rowq.linear(QUERY, table[:1])
    print(f"int8 rows of {COLUMNS} columns, {table.nbytes / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        paths = [Path(directory, f"{side}.safetensors") for side in ("rowq", "plain")]
        for path in paths:
            rowq.save({"table": table}, path)
        time_files(paths, len(table), table.nbytes)
    time_updates(table)


if __name__ == "__main__":
    main()
