"""Lookups in a table with groups of 32, against ONNX Runtime's GatherBlockQuantized."""

import itertools
from collections.abc import Callable
from typing import Any

import bags
import harness
import numpy as np
import onnx_peer

import rowq

ROWS, GROUP = 128_000, 32


def make_peer(bits: int, arrays: dict[str, Any], threads: int) -> Callable[[Any], Any]:
    """The arrays are inputs and not initializers, so that both sides read the same memory."""
    names = ["data", "indices", *list(arrays)[1:]]
    types = {name: array.dtype for name, array in arrays.items()} | {"indices": np.dtype("i8")}
    run = onnx_peer.make_runner(
        "GatherBlockQuantized", names, types, {}, threads, bits=bits, block_size=GROUP
    )
    return lambda indices: run(arrays | {"indices": indices})


def make_arrays(bits: int, columns: int, has_zeros: bool) -> dict[str, Any]:
    def fill(width: int, dtype: type, limit: int) -> Any:
        source = bags.RANDOM.integers(1, limit, (4096, width)).astype(dtype)
        large = bags.allocate(ROWS, source[0].nbytes).view(dtype)
        bags.repeat_rows(source, large)
        return large

    groups = columns // GROUP
    arrays = {
        "data": fill(columns * bits // 8, np.uint8, 256),
        "scale": fill(groups, np.float32, 9),
    }
    return arrays | ({"zero_point": fill(groups * bits // 8, np.uint8, 256)} if has_zeros else {})


def main() -> None:
    options = harness.parse(harness.make_parser(__doc__))
    harness.set_threads(options.threads[0])
    report = harness.Report(options)
    for bits, columns, has_zeros in itertools.product((4, 8), (128, 2048), (False, True)):
        arrays = make_arrays(bits, columns, has_zeros)
        table = rowq.PackedRows(format=f"ort_int{bits}", columns=columns, **arrays)
        contenders = {
            "rowq": lambda indices, table=table: rowq.embedding(table, indices),
            "onnxruntime": make_peer(bits, arrays, options.threads[0]),
        }
        for count in (1, 512):
            name = f"int{bits} width {columns}{' with zeros' * has_zeros}, {count} ids"

            def draw(count: int = count) -> tuple[Any]:
                return (bags.RANDOM.integers(0, ROWS, count),)

            if options.selects(name):
                indices = draw()
                np.testing.assert_array_equal(*(f(*indices) for f in contenders.values()))
                times = harness.race(contenders, options.seconds, draw)
                report.add(f"{count} ids", name, times, ["onnxruntime"])
    report.finish()


if __name__ == "__main__":
    main()
