"""NumPy models of the ops, and other helpers of the Python API's tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import rowq

ROOT = Path(__file__).parents[2]

#: Round-trips exactly through int8 rows.
W = np.array([[0, 10, 20, 255], [1, 256, 3, 4], [-5, 0, 250, 7], [2, 2, 257, 100]], np.float32)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def integers(low, high, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape, dtype)


def ragged(rows, bags=9, longest=12, dtype=np.int64, seed=0):
    """Indices and bag starts. The first bag is the longest, and the second is empty."""
    lengths = integers(0, longest + 1, bags, seed=seed)
    lengths[:2] = longest, 0
    offsets = (np.cumsum(lengths) - lengths).astype(dtype)
    return integers(0, rows, lengths.sum(), dtype=dtype, seed=seed + 1), offsets


def to_numpy(array):
    """An array of any library. Types that NumPy lacks are widened, exactly."""
    if not hasattr(array, "detach"):
        return np.asarray(array)
    array = array.detach().cpu()
    is_foreign = str(array.dtype).startswith(("torch.bfloat", "torch.float8"))
    return (array.float() if is_foreign else array).numpy()


def assert_same_bits(found, expected):
    found, expected = to_numpy(found), to_numpy(expected)
    assert_array_equal(found, expected, strict=True)
    assert found.tobytes() == expected.tobytes()


def decode(rows):
    """The codes, scales and biases of packed integer rows, as float64."""
    bits = int(rows.format[-1])
    data = to_numpy(rows.data)
    param = np.dtype("f4" if rows.format == "int8" else "f2")
    head, size = 2 * param.itemsize, -(-rows.columns * bits // 8)
    codes_at, params_at = (head, 0) if rows.format.startswith("tbe") else (0, size)
    params = data[:, params_at : params_at + head].copy().view(param).astype(np.float64)
    fields = data[:, codes_at : codes_at + size, None] >> np.arange(0, 8, bits) & 2**bits - 1
    codes = fields.reshape(len(data), size * 8 // bits)[:, : rows.columns]
    return codes.astype(np.float64), params[:, :1], params[:, 1:]


def values_of(rows):
    """The exact values of packed integer rows, and their magnitudes in the error bound."""
    codes, scale, bias = decode(rows)
    return codes * scale + bias, abs(codes * scale) + abs(bias)


def assert_pooled(found, values, indices, offsets, mode="sum", weights=None, *, bounds=1):
    """Checks a bag against float64, within `bounds` times the documented error bound.

    `values` is a float table, or what `values_of` gives. `offsets` are bag starts.
    """
    values, sizes = values if isinstance(values, tuple) else (values, abs(values))
    found, indices, offsets = map(to_numpy, (found, indices, offsets))
    weights = np.ones(len(indices)) if weights is None else to_numpy(weights).astype(np.float64)
    assert found.shape == (len(offsets), values.shape[1])
    for bag, (start, end) in enumerate(zip(offsets, [*offsets[1:], len(indices)])):
        rows, weight, count = indices[start:end], weights[start:end, None], end - start
        if mode == "max" and count:
            expected = values[rows].max(0)
        else:
            expected = (weight * values[rows]).sum(0)
        per_row = (count + 5) * abs(values[rows]) + 5 * sizes[rows]
        limit = bounds * 2.0**-24 * (abs(weight) * per_row).sum(0)
        if mode == "mean" and count:
            expected, limit = expected / count, limit / count
        assert (abs(found[bag] - expected) <= limit).all(), f"bag {bag}: {found[bag]}, {expected}"


def kernels_made():
    info = rowq.cache_info()
    return info.compiled + info.read


def start_python(code, *arguments, cwd=None, **variables):
    """Starts `code` in a new interpreter that imports this same package."""
    path = [str(Path(rowq.__file__).parents[1]), str(Path(__file__).parent)]
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path), **variables},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, f"exit status {process.returncode}\n{output}{errors}"
    return output


def run_python(code, *arguments, **options):
    return output_of(start_python(code, *arguments, **options))
