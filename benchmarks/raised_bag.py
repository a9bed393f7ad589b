"""torch-mlir's embedding bag through RowQ, beside the same IR through upstream's passes.

The stock side fuses elementwise ops, lowers linalg to loops, and compiles with
`clang -O3 -march=native`. It visits every index for every bag, so the gap grows with the batch.
"""

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
import numpy as np
from numpy.typing import NDArray

import rowq

INPUTS = Path(__file__).parent.parent / "test/Import/Inputs"
ROWS, COLUMNS, BAG = 100_000, 64, 20
STOCK = [
    "--linalg-fuse-elementwise-ops",
    "--canonicalize",
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map",
    "--buffer-deallocation-pipeline",
    "--convert-linalg-to-loops",
    "--loop-invariant-code-motion",
    "--convert-scf-to-cf",
    "--llvm-request-c-wrappers",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def describe(array: NDArray[Any]) -> "ctypes.Array[ctypes.c_int64]":
    """Upstream's memref descriptor."""
    strides = [stride // array.itemsize for stride in array.strides]
    fields = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return (ctypes.c_int64 * len(fields))(*fields)


def compile_stock(source: str) -> Callable[..., NDArray[np.float32]]:
    def run(text: str, *command: str) -> str:
        return subprocess.check_output(command, input=text, text=True)

    llvm_ir = run(run(source, "mlir-opt-22", *STOCK), "mlir-translate-22", "--mlir-to-llvmir")
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/stock.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC", "-w", "-x", "ir"]
        run(llvm_ir, "clang-22", *flags, "-", "-o", path)
        library = ctypes.CDLL(path)

    def call(*arguments: NDArray[Any], keep: bool = False) -> NDArray[np.float32]:
        result = (ctypes.c_int64 * 7)()
        library._mlir_ciface_main(result, *map(describe, arguments))
        data = ctypes.cast(result[1], ctypes.POINTER(ctypes.c_float))
        values = np.ctypeslib.as_array(data, (result[3], result[4]))[: None if keep else 0].copy()
        library.free(ctypes.c_void_p(result[0]))
        return values

    return call


def main() -> None:
    options = harness.parse(harness.make_parser(__doc__, seconds=1))
    harness.set_threads(1)
    report = harness.Report(options)
    random = np.random.default_rng(0)
    codes = random.integers(0, 256, (ROWS, COLUMNS), dtype=np.uint8)
    scale = random.random((ROWS, 1), dtype=np.float32) / 256
    tables = {"float": [codes * scale], "quantized": [codes, scale, codes[:, :1].copy()]}
    for kind, table in tables.items():
        source = (INPUTS / f"torch-mlir-{kind}-bag.mlir").read_text()
        ours, stock = rowq.compile(source).main, compile_stock(source)
        for bags in (16, 128, 1024):
            name = f"{kind} table, {bags} bags of {BAG}"
            if not options.selects(name):
                continue
            lookup = random.integers(0, ROWS, bags * BAG), np.arange(bags) * BAG
            expected = stock(*table, *lookup, keep=True)
            np.testing.assert_allclose(ours(*table, *lookup), expected, atol=1e-4)
            contenders = {
                "rowq": functools.partial(ours, *table, *lookup),
                "stock": functools.partial(stock, *table, *lookup),
            }
            report.add(kind, name, harness.race(contenders, options.seconds), ["stock"])
    report.finish()


if __name__ == "__main__":
    main()
