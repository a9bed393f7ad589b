"""Runs the linalg stage the way a host compiler might: through stock MLIR alone.

Its form is the portable one, "stripped", which is that without its assertions, or "tuned".
"""

import ctypes
import re
from pathlib import Path

import numpy as np

from . import commands
from .guard import Guarded

# docs/compiler.md gives these for the portable form.
BUFFERIZE = ["--one-shot-bufferize=bufferize-function-boundaries", "--buffer-deallocation-pipeline"]
BUFFERIZE_TUNED = [
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map",
    "--scf-forall-to-for",
]
LOWER = [
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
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


class FailedAssertion(ValueError):
    """Its message is RowQ's, with `?` for each number."""


def why_unavailable():
    return commands.why_missing("rowq-opt", "mlir-opt", "mlir-translate", "clang")


def lower(text, form=""):
    option = "=target=cpu" * (form == "tuned")
    ir = commands.run("rowq-opt", f"--rowq-lower-to-linalg{option}", input=text.encode()).decode()
    return re.sub(r"cf\.assert .*", "", ir) if form == "stripped" else ir


def _describe(array):
    """A memref descriptor."""
    strides = [int(np.prod(array.shape[dim + 1 :])) for dim in range(array.ndim)]
    words = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return (ctypes.c_int64 * len(words))(*words)


def _build(text, form, num_pointers):
    passes = ["--llvm-request-c-wrappers", "--convert-elementwise-to-linalg"]
    passes += [*(BUFFERIZE_TUNED if form == "tuned" else BUFFERIZE), *LOWER]
    ir = commands.run("mlir-opt", *passes, input=lower(text, form).encode())
    ir = commands.run("mlir-translate", "--mlir-to-llvmir", input=ir)
    path = commands.new_path(".so")
    watch = [Path(__file__).with_name("stock.c")]
    watch += [f"-Wl,--wrap={name}" for name in ("malloc", "free", "puts", "abort")]
    watch += ["-DPARAMETERS=" + ",".join(["void *"] * num_pointers)]
    watch += ["-DARGUMENTS=" + ",".join(f"pointers[{i}]" for i in range(num_pointers))]
    # Upstream's runtime copies strided buffers.
    libraries = Path(commands.find("mlir-opt")).resolve().parents[1] / "lib"
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lmlir_c_runner_utils", "-lm"]
    flags = ["-shared", "-fPIC", "-w", "-o", path]
    commands.run("clang", *flags, *watch, "-xir", "-", *link, input=ir)
    library = ctypes.CDLL(path)
    library.run.restype = ctypes.c_char_p
    return library


def _read_results(words, specs):
    """The arrays that descriptors give, and the blocks that those lie in."""
    results, blocks, words = [], set(), iter(words)
    for spec in specs:
        rank, size = len(spec.shape), np.dtype(spec.dtype).itemsize
        block, address, offset, *rest = (next(words) for _ in range(3 + 2 * rank))
        shape, strides = rest[:rank], [stride * size for stride in rest[rank:]]
        end = sum((count - 1) * stride for count, stride in zip(shape, strides)) + size
        data = ctypes.string_at(address + offset * size, end * all(shape))
        array = np.ndarray(shape, spec.dtype, data, 0, strides if all(shape) else None)
        results.append(array.copy())
        blocks.add(block)
    return tuple(results), blocks


def load(text, form, signature):
    library = _build(text, form, 1 + len(signature.arguments))

    def call(arrays, at_start):
        # Stock bufferization may write to an argument.
        copies = [Guarded(array.shape, array.dtype, at_start).array for array in arrays]
        for copy, array in zip(copies, arrays):
            copy[...] = array
        words = (ctypes.c_int64 * sum(3 + 2 * len(spec.shape) for spec in signature.results))()
        descriptors = [words, *map(_describe, copies)]
        pointers = (ctypes.c_void_p * len(descriptors))(*map(ctypes.addressof, descriptors))
        if message := library.run(pointers):
            raise FailedAssertion(message.decode())

        results, blocks = _read_results(words, signature.results)
        held = ctypes.c_long.in_dll(library, "numBlocks").value
        assert form == "tuned" or held == len(blocks), f"holds {held} blocks, not {len(blocks)}"
        return results

    return call
