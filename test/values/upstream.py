"""Runs the linalg stage the way a host compiler might: through stock MLIR alone."""

import ctypes
from pathlib import Path

import numpy as np

from . import commands

PASSES = [
    "--llvm-request-c-wrappers",
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map",
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
    "--scf-forall-to-for",
    "--memref-expand",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    # LLVM has an intrinsic for every function but erf.
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def why_unavailable():
    return commands.why_missing("rowq-opt", "mlir-opt", "mlir-translate", "clang")


def _describe(array):
    """A memref descriptor."""
    strides = [int(np.prod(array.shape[dim + 1 :])) for dim in range(array.ndim)]
    words = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return (ctypes.c_int64 * len(words))(*words)


def load(text, signature):
    ir = commands.run("rowq-opt", "--rowq-lower-to-linalg", input=text.encode())
    ir = commands.run("mlir-opt", *PASSES, input=ir)
    ir = commands.run("mlir-translate", "--mlir-to-llvmir", input=ir)
    path = commands.new_path(".so")
    # Upstream's runtime copies strided buffers.
    libraries = Path(commands.find("mlir-opt")).resolve().parents[1] / "lib"
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lmlir_c_runner_utils", "-lm"]
    commands.run("clang", "-shared", "-fPIC", "-w", "-xir", "-", *link, "-o", path, input=ir)
    function = ctypes.CDLL(path)._mlir_ciface_main

    def call(arrays):
        # Stock bufferization may write to an argument.
        copies = [array.copy() for array in arrays]
        words = (ctypes.c_int64 * sum(3 + 2 * len(spec.shape) for spec in signature.results))()
        function(words, *map(_describe, copies))

        results, words = [], iter(words)
        for spec in signature.results:
            _, address, offset, *rest = (next(words) for _ in range(3 + 2 * len(spec.shape)))
            array = np.empty(rest[: len(spec.shape)], spec.dtype)
            ctypes.memmove(array.ctypes.data, address + offset * array.itemsize, array.nbytes)
            results.append(array)
        return tuple(results)

    return call
