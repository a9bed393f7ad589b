"""Cosines of rows whose norms are tiny beside their codes or parameters."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from support import normal, to_numpy

import rowq

from . import simulator, targets

ROWS, COLUMNS = 40, 64


def cancelled_bias():
    """A zero point is folded into the bias, which leaves rows of "zeros" at about 1e-8."""
    rng = np.random.default_rng(0)
    scales = rng.uniform(0.005, 0.02, ROWS).astype(np.float32)
    zeros = rng.integers(100, 156, ROWS)
    codes = rng.integers(0, 256, (ROWS, COLUMNS), np.uint8)
    codes[::2] = zeros[::2, None]
    return rowq.RowCodes(codes, scales, -scales * zeros.astype(np.float32), format="int8")


def tiny_codes():
    """The squares of the codes underflow, and those of the values do not."""
    sizes = np.logspace(0, -26, ROWS, dtype=np.float32)[:, None]
    codes = (normal(ROWS, COLUMNS) * sizes).astype(ml_dtypes.bfloat16)
    data = np.concatenate([codes.view(np.uint8), (1 / sizes).view(np.uint8)], 1)
    return rowq.PackedRows(data, "codes = bf16 at 0, scale = f32 at 128", columns=COLUMNS)


def tiny_values():
    """The squares of the values underflow, so each norm is 0."""
    codes = np.random.default_rng(0).integers(0, 256, (ROWS, COLUMNS), np.uint8)
    scales = np.full(ROWS, 1e-25, np.float32)
    return rowq.RowCodes(codes, scales, -128 * scales, format="int8")


def check(make, device):
    table = make()
    values = table.dequantize()
    norms = np.sqrt((values * values).sum(1))
    placed = table if device == "cpu" else rowq.to_device(table, device)
    for count in (4, 16):
        x = normal(count, COLUMNS, seed=1) + 1
        both = np.outer(np.linalg.norm(x, axis=1), norms)
        exact = x.astype(float) @ values.T / np.where(both == 0, np.inf, both)
        scores, rows = map(to_numpy, rowq.topk(x, placed, ROWS, metric="cosine"))
        np.testing.assert_allclose(scores, np.take_along_axis(exact, rows, 1), atol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "cuda", "simulated-cuda"])
@pytest.mark.parametrize("make", [cancelled_bias, tiny_codes, tiny_values])
def test_a_cosine_keeps_five_digits(make, target):
    if reason := targets.why_unavailable(target):
        pytest.skip(reason)
    if target != "simulated-cuda":
        return check(make, target)
    # A process keeps the first CUDA driver that it loads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), simulator.install) as pool:
        pool.submit(check, make, "cuda").result()
