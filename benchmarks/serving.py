"""What a server sees: tiny calls, start-up, and calls that alternate with PyTorch's."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import bags
import harness
import pages
import torch

import rowq

FIRST_CALL = """
import sys, time, numpy as np, rowq
start = time.perf_counter()
row_bytes = rowq.RowFormat(sys.argv[1], 128).row_bytes
table = rowq.PackedRows(np.zeros((9, row_bytes), "u1"), sys.argv[1], columns=128)
rowq.embedding_bag(table, np.int32([1, 2]), np.int32([0]), mode="sum")
print(time.perf_counter() - start)
"""


def repeat(call: Callable[[], object], count: int) -> Callable[[], None]:
    def run() -> None:
        for _ in range(count):
            call()

    return run


def time_tiny_calls(report: harness.Report, options: argparse.Namespace) -> None:
    """One bag of four rows, timed in runs of 100 calls because the clock costs as much."""
    indices, offsets = bags.uniform(1000, 4), torch.zeros(1, dtype=torch.int32)

    def compare(name: str, format: str, convert: Callable[[torch.Tensor], Any]) -> None:
        packed, peer = bags.make_table(format, 1000, 64), bags.FBGEMM[format].default
        data, table = packed.data, packed.map_arrays(convert)
        i, o = convert(indices), convert(offsets)
        calls = {
            "rowq": lambda: rowq.embedding_bag(table, i, o, mode="sum"),
            "pytorch": lambda: peer(data, indices, offsets),
        }
        torch.testing.assert_close(torch.as_tensor(calls["rowq"]()), calls["pytorch"]())
        times = harness.race({key: repeat(f, 100) for key, f in calls.items()}, options.seconds)
        report.add("tiny", name, {key: time / 100 for key, time in times.items()}, ["pytorch"])

    for format in bags.FBGEMM:
        for library, convert in {"torch": torch.as_tensor, "numpy": torch.Tensor.numpy}.items():
            if options.selects(name := f"tiny {format} {library}"):
                compare(name, format, convert)


def time_alternation(report: harness.Report, options: argparse.Namespace) -> None:
    """A lookup and a matmul in turn, against the sum of their times apart. 1.0x is no loss."""
    table, weights = bags.make_table("int8", 4000, 128), torch.randn(128, 128)

    def compare(name: str, count: int) -> None:
        indices, x = bags.uniform(4000, count * 40).view(count, 40), torch.randn(count, 128)

        def lookup() -> Any:
            return rowq.embedding_bag(table, indices, mode="sum")

        def both() -> None:
            lookup()
            x @ weights

        calls = {"rowq": both, "lookup": lookup, "matmul": lambda: x @ weights}
        times = harness.race(calls, options.seconds)
        times["apart"] = times["lookup"] + times["matmul"]
        report.add("alternating", name, times, ["apart"])

    for count in (256, 4096):
        if options.selects(name := f"alternating, {count} bags"):
            compare(name, count)


def time_first_call(format: str, cache: str) -> float:
    """In a new process, after its imports. It has no peer, so it gets the usual pages."""
    variables = {key: value for key, value in os.environ.items() if key not in pages.VARIABLES}
    variables |= {"ROWQ_CACHE": "1", "ROWQ_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", FIRST_CALL, format], env=variables))


def time_start_up(options: argparse.Namespace) -> None:
    for format in bags.FBGEMM:
        if options.selects(name := f"first call {format}"):
            samples = []
            for _ in range(harness.ROUNDS):
                with tempfile.TemporaryDirectory() as cache:
                    samples.append([time_first_call(format, cache) for _ in range(2)])
            cold, cached = (statistics.median(times) * 1e3 for times in zip(*samples))
            print(f"{name:42} compiled {cold:.0f} ms, from the disk cache {cached:.1f} ms")


def main() -> None:
    parser = harness.make_parser(__doc__, seconds=1)
    parser.set_defaults(threads="all")
    options = harness.parse(parser)
    report = harness.Report(options)
    time_start_up(options)
    for threads in options.threads:
        harness.set_threads(threads)
        time_tiny_calls(report, options)
        time_alternation(report, options)
    report.finish()


if __name__ == "__main__":
    main()
