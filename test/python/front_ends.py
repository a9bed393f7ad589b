"""Runs a function through a real front end and RowQ, and compares it with the front end itself."""

import functools
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rowq

ROWS, COLUMNS, BAGS, LENGTH, GROUP = 53, 64, 3, 7, 16
_rng = np.random.default_rng(0)


def _normal(*shape):
    return _rng.standard_normal(shape, np.float32)


def _scales(*shape):
    return _rng.uniform(0.002, 0.02, shape).astype(np.float32)


#: A function takes its arguments from here, by name.
ARRAYS = {
    "i8": _rng.integers(-128, 128, (ROWS, COLUMNS), np.int8),
    "u8": _rng.integers(0, 256, (ROWS, COLUMNS), np.uint8),
    "cube": _rng.integers(-128, 128, (ROWS, COLUMNS // GROUP, GROUP), np.int8),
    "u4": _rng.integers(0, 256, (ROWS, COLUMNS // 2), np.uint8),
    "i4": _rng.integers(-128, 128, (ROWS, COLUMNS // 2), np.int8),
    "u2": _rng.integers(0, 256, (ROWS, COLUMNS // 4), np.uint8),
    "floats": _normal(ROWS, COLUMNS),
    "scale": _scales(ROWS, 1),
    "scale16": _scales(ROWS, 1).astype(np.float16),
    "flat_scale": _scales(ROWS),
    "bias": _normal(ROWS, 1),
    "flat_bias": _normal(ROWS),
    "zero": _rng.integers(100, 156, (ROWS, 1), np.uint8),
    "scales": _scales(ROWS, COLUMNS // GROUP, 1),
    "biases": _normal(ROWS, COLUMNS // GROUP, 1),
    "column_scale": _scales(COLUMNS),
    "ids": _rng.integers(0, ROWS, (BAGS, LENGTH), np.int64),
    "signed_ids": _rng.integers(-ROWS, ROWS, (BAGS, LENGTH), np.int64),
    "deep_ids": _rng.integers(0, ROWS, (2, BAGS, LENGTH), np.int32),
    "tokens": _rng.integers(0, ROWS, 11, np.int64),
    "offsets": np.array([0, 4, 4, 9, 10], np.int64),
    "weights": _normal(BAGS, LENGTH),
    "mask": _rng.integers(0, 2, (BAGS, LENGTH)).astype(bool),
    "decay": _scales(LENGTH),
    "x": _normal(BAGS, COLUMNS),
    "step": _scales(BAGS, 1),
    "left": _rng.integers(-128, 128, (BAGS, COLUMNS), np.int8),
    "right": _rng.integers(-128, 128, (1, COLUMNS), np.int8),
}
_DYNAMIC = {ROWS: "rows", BAGS: "bags", LENGTH: "length", 11: "tokens"}


def get_arrays(function, ones=()):
    """Each size that is among `ones` is cut to 1."""
    arrays = [ARRAYS[name] for name in inspect.signature(function).parameters]
    return [a[tuple(slice(1 if n in ones else n) for n in a.shape)].copy() for a in arrays]


def export_with_torch_mlir(function, is_dynamic=False, ones=()):
    """The text, the arguments and the result in eager mode."""
    torch = pytest.importorskip("torch")
    fx = pytest.importorskip("torch_mlir.fx")

    class Model(torch.nn.Module):
        def forward(self, *tensors):
            return function(*tensors)

    arrays = get_arrays(function, ones)
    tensors = tuple(map(torch.from_numpy, arrays))
    dims = {size: torch.export.Dim(name) for size, name in _DYNAMIC.items()}
    shapes = tuple({d: dims[n] for d, n in enumerate(a.shape) if n in dims} for a in arrays)
    program = torch.export.export(
        Model(), tensors, dynamic_shapes=(shapes,) if is_dynamic else None
    )
    text = str(fx.export_and_import(program, output_type="linalg-on-tensors"))
    return text, arrays, function(*tensors).numpy()


@functools.cache
def _find_iree_opt():
    pytest.importorskip("iree.compiler")
    return Path(sys.executable).with_name("iree-opt")


def export_with_jax(function, ones=()):
    jax = pytest.importorskip("jax")
    arrays = [jax.numpy.asarray(array) for array in get_arrays(function, ones)]
    passes = "--inline --iree-stablehlo-input-transformation-pipeline --canonicalize --cse"
    text = subprocess.check_output(
        [_find_iree_opt(), *passes.split()],
        input=jax.jit(function).lower(*arrays).as_text(),
        text=True,
    )
    return text, list(map(np.asarray, arrays)), np.asarray(function(*arrays))


def check(exported, op, later_ops=0):
    """`op` must be all that is left of the work on rows, and must give the right values."""
    text, arrays, expected = exported
    fused = str(rowq.ir.Module(text).run("rowq-fuse"))
    assert op in fused, fused
    assert len(re.findall(r"= rowq\.", fused)) == 1, fused
    # Only indices and weights, which have no columns, may still be worked out apart.
    types = " ".join(re.findall(r"(?:linalg\.generic|tensor\.concat|insert_slice) .*", fused))
    assert len(re.findall(r"x(?:16|32|64)x", types)) <= 2 * later_ops, fused
    found = rowq.compile(text)(*arrays)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    else:
        # A fused product may be one code away.
        distance = np.abs(found.view(expected.dtype).astype(int) - expected)
        assert distance.max() <= (op == "rowq.mul")
