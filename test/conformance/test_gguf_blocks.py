"""Against the decoders and encoders of the gguf package."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import integers, normal, to_numpy
from table_support import assert_decodes, assert_sums, on_every_device, put

import rowq

gguf = pytest.importorskip("gguf")

KINDS = {kind.name.lower(): kind for kind in gguf.GGMLQuantizationType}
NAMES = [p.name for p in rowq.ir.list_presets() if not p.options and p.name in KINDS]
WRITTEN = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "mxfp4"]


def decode(data, name):
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, KINDS[name])


def test_which_types_are_read_and_written():
    assert {*WRITTEN, "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "nvfp4"} <= set(NAMES)
    assert [name for name in NAMES if rowq.RowFormat(name, 256).is_writable] == WRITTEN
    for name in NAMES:
        format = rowq.RowFormat(name, 512)
        assert (format.block_columns, format.block_bytes) == gguf.GGML_QUANT_SIZES[KINDS[name]]


@on_every_device
@pytest.mark.parametrize("name", NAMES)
def test_any_bytes_decode_alike(name, device):
    columns, size = (3 * n for n in gguf.GGML_QUANT_SIZES[KINDS[name]])
    data = integers(0, 256, 300, size, dtype=np.uint8)
    # Rows of one repeated byte reach every special scale: zeros, subnormals, infinity and NaN.
    data = np.vstack([data, np.arange(256, dtype=np.uint8)[:, None].repeat(size, 1)])
    data[0], data[1] = np.resize([0, 0x7C], size), np.resize([0, 0x80], size)
    values = decode(data, name)
    assert_decodes(rowq.PackedRows(data, name, columns=columns), values, device)

    largest = abs(values[:300]).max(1)
    tame = np.flatnonzero((largest > 1e-20) & (largest < 1e20))
    assert_sums(rowq.PackedRows(data[tame], name, columns=columns), values[tame], device)


def make_blocks():
    """Blocks of 32 values: ordinary ones at many magnitudes, and those at an encoder's edges."""
    ramp = np.arange(32, dtype=np.float32)
    powers = np.float32(2.0 ** np.arange(-20, 15))[:, None]
    below = np.nextafter(powers, 0)
    edges = [
        np.zeros(32),
        np.full(32, 3.3),
        np.full(32, -3.3),
        # The largest magnitude has either sign, or both in either order.
        *(np.r_[first, ramp[:30] / 32, last] for first in (-1, 0, 1) for last in (-1, 0, 1)),
        # Ties between codes, for each top code.
        *(np.r_[top, ramp[:31] % top - 0.5] for top in (127, -8, -16)),
        *(np.r_[0, top, ramp[:30] % top + 0.5] for top in (15, 31)),
        np.r_[6, np.resize([0.25, -0.75, 1.25, -1.75, 2.5, -3.5, 5, -0.25, -0.0], 31)],
        np.r_[127, np.full(31, np.nextafter(np.float32(0.5), 0))],
    ]
    scaled = normal(600, 32) * np.float32(10.0 ** integers(-4, 4, 600, 1))
    near_powers = [peak * np.r_[1, ramp[1:] / 40] for peak in (powers, below, -below)]
    blocks = np.vstack([*edges, scaled, np.round(normal(100, 32) * 4) / 4, *near_powers])
    return np.resize(blocks, (len(blocks), 96)).astype(np.float32)


@on_every_device
@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.filterwarnings("ignore::rowq.UnderflowWarning")
def test_encoding_gives_the_same_bytes(name, device):
    x = make_blocks()
    found = rowq.quantize_rows(put(x, device), name)
    assert_array_equal(to_numpy(found.data), gguf.quantize(x, KINDS[name]), strict=True)


def test_tensor_scale_of_nvfp4():
    data = integers(0, 256, 20, 72, dtype=np.uint8)
    table = rowq.PackedRows(data, "nvfp4", columns=128, tensor_scale=0.25)
    assert_decodes(table, decode(data, "nvfp4") / 4)
