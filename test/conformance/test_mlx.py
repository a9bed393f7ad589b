"""Against MLX's quantize and dequantize, on its CPU."""

import ml_dtypes
import numpy as np
import pytest
from support import normal
from table_support import assert_decodes, assert_sums, on_every_device

import rowq

mx = pytest.importorskip("mlx.core")

X = normal(20, 384)


def to_numpy(array):
    if array.dtype == mx.bfloat16:
        return np.array(array.view(mx.uint16)).view(ml_dtypes.bfloat16)
    return np.array(array)


@on_every_device
@pytest.mark.parametrize(
    ("bits", "group", "dtype"),
    [
        (2, 32, "float32"),
        (3, 64, "float16"),
        (4, 64, "bfloat16"),
        (4, 32, "float16"),
        (5, 128, "bfloat16"),
        (6, 32, "float32"),
        (8, 128, "float16"),
    ],
)
def test_affine(bits, group, dtype, device):
    settings = {"bits": bits, "group_size": group, "stream": mx.cpu}
    parts = mx.quantize(mx.array(X).astype(getattr(mx, dtype)), **settings)
    expected = np.array(mx.dequantize(*parts, **settings).astype(mx.float32))
    words, scale, bias = map(to_numpy, parts)
    table = rowq.PackedRows(words, f"mlx_int{bits}", columns=384, scale=scale, bias=bias)
    assert table.group == group
    assert_decodes(table, expected, device)
    assert_sums(table, expected, device)


@pytest.mark.parametrize("mode", ["mxfp4", "mxfp8", "nvfp4"])
def test_float_modes(mode):
    words, scale = mx.quantize(mx.array(X), mode=mode, stream=mx.cpu)
    expected = mx.dequantize(words, scale, mode=mode, dtype=mx.float32, stream=mx.cpu)
    assert_decodes(rowq.PackedRows(words, mode, columns=384, scale=scale), np.array(expected))


def test_its_own_arrays():
    words, scale, bias = mx.quantize(mx.array(X).astype(mx.float16), stream=mx.cpu)
    table = rowq.PackedRows(words, "mlx_int4", columns=384, scale=scale, bias=bias)
    expected = mx.dequantize(words, scale, bias, stream=mx.cpu).astype(mx.float32)
    assert_decodes(table, np.array(expected))
