"""A sum keeps its digits at any length, although codes and biases are larger than the values."""

import numpy as np
import pytest

import rowq

ROWS, COLUMNS = 2000, 32
LENGTHS = [1, 2, 3, 4, 5, 8, 40, 1000, 30_000]


def draw(kind):
    rng = np.random.default_rng(5)
    values = rng.standard_normal((ROWS, COLUMNS), np.float32)
    if kind == "outlier":
        values[np.arange(ROWS), rng.integers(0, COLUMNS, ROWS)] = -30
    return values * np.exp2(rng.uniform(-6, 6, (ROWS, 1))).astype(np.float32) ** (kind == "ranges")


def draw_bags(length):
    """Enough bags that the norm of their errors is steady."""
    rng = np.random.default_rng(length)
    ids = rng.integers(0, ROWS, (max(4, 2000 // length), length), np.int32)
    return ids, rng.standard_normal(ids.shape, np.float32)


def error(found, values, ids, weights):
    weights = np.ones(ids.shape) if weights is None else weights.astype(np.float64)
    exact = np.einsum("bl,blc->bc", weights, values[ids])
    return np.linalg.norm(np.asarray(found, np.float64) - exact)


@pytest.fixture(params=["cpu", "vulkan", "cuda"])
def place(request):
    if request.param == "cpu":
        return lambda table: table
    try:
        rowq.to_device(np.zeros(1, np.float32), request.param)
    except rowq.DeviceError as missing:
        pytest.skip(str(missing))
    return lambda table: rowq.to_device(table, request.param)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("format", ["int8", "int4", "int2"])
def test_error_is_at_most_twice_pytorchs(format, is_weighted, place):
    torch = pytest.importorskip("torch")
    bits = "byte" if format == "int8" else f"{format[-1]}bit"
    peer = getattr(torch.ops.quantized, f"embedding_bag_{bits}_rowwise_offsets")
    for kind in ["normal", "outlier", "ranges"]:
        table = rowq.quantize_rows(draw(kind), format)
        rows = table.unpack()
        values = rows.codes * rows.scale[:, None].astype(np.float64) + rows.bias[:, None]
        for length in LENGTHS:
            ids, weights = draw_bags(length)
            weights = weights if is_weighted else None
            ours = rowq.embedding_bag(place(table), ids, mode="sum", per_sample_weights=weights)
            theirs = peer(
                torch.from_numpy(table.data),
                torch.from_numpy(ids.ravel()),
                torch.arange(0, ids.size, length, dtype=torch.int32),
                per_sample_weights=torch.from_numpy(weights.ravel()) if is_weighted else None,
            )
            allowed = 2 * error(theirs, values, ids, weights)
            assert error(ours, values, ids, weights) <= allowed, (kind, length)


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("format", ["int8", "int4", "int16"])
@pytest.mark.parametrize("centre", [0.02, 3.3])
def test_like_values_do_not_drift(centre, format, mode, place):
    """One running f32 sum of these rows is wrong in its fourth digit."""
    values = centre * (1 + draw("normal") / 1000)
    if format == "int16":
        table = rowq.dynamic_quantize(values, dtype=format, block="tensor")
    else:
        table = rowq.quantize_rows(values, format)
    ids = np.random.default_rng(0).integers(0, ROWS, 200_001)
    counts = np.bincount(ids, minlength=ROWS) * (np.arange(ROWS) != 7)
    exact = counts @ table.dequantize().astype(np.float64) / (counts.sum() if mode == "mean" else 1)
    found = rowq.embedding_bag(place(table), ids[None], mode=mode, padding_idx=7)
    np.testing.assert_allclose(np.asarray(found)[0], exact, rtol=3e-5)


def test_a_bad_index_in_a_long_bag_is_reported(place):
    ids = np.zeros((1, 5000), np.int32)
    ids[0, 3000] = 123_456
    table = place(rowq.quantize_rows(draw("normal"), "int8"))
    with pytest.raises(IndexError, match="123456"):
        np.asarray(rowq.embedding_bag(table, ids, mode="sum"))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("block", ["tensor", "token", 16])
def test_zero_points_do_not_cancel(block, dtype, place):
    """The yardstick is a plain f32 sum of the dequantized rows."""
    table = rowq.dynamic_quantize(draw("normal"), dtype=dtype, block=block)
    values = table.dequantize()
    for length in LENGTHS[-3:]:
        ids, _ = draw_bags(length)
        ours = rowq.embedding_bag(place(table), ids, mode="sum")
        plain = np.cumsum(values[ids], 1, np.float32)[:, -1]
        assert error(ours, values, ids, None) <= 2 * error(plain, values, ids, None), length
