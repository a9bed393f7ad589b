"""Helpers of the tests that run a table on every device."""

import functools

import numpy as np
import pytest
from support import assert_pooled, ragged, to_numpy
from values import targets

import rowq

_why_unavailable = functools.cache(targets.why_unavailable)

#: Runs a test with each `device`, which is for `put`.
on_every_device = pytest.mark.parametrize("device", ["cpu", "vulkan", "cuda"])


def put(value, device):
    """An array, a table or a batch on `device`. Skips the test if there is none."""
    if reason := _why_unavailable(device):
        pytest.skip(reason)
    return value if device == "cpu" else rowq.to_device(value, device)


def assert_same_floats(found, expected, device="cpu"):
    """Bit for bit, but all NaNs are equal, and Vulkan may flush subnormals as its page says."""
    found, expected = to_numpy(found), to_numpy(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    bits = f"u{found.itemsize}"
    is_right = (found.view(bits) == expected.view(bits)) | (np.isnan(found) & np.isnan(expected))
    if device == "vulkan":
        is_right |= (found == 0) & (expected != 0) & (abs(expected) < 57344 * 2.0**-126)
    at = np.argwhere(~is_right)[:4].tolist()
    assert not at, f"{found[~is_right][:4]} for {expected[~is_right][:4]} at {at}"


def assert_decodes(table, expected, device="cpu"):
    """Both `dequantize` and a lookup give `expected`."""
    table, expected = put(table, device), to_numpy(expected)
    assert table.shape == expected.shape
    assert_same_floats(table.dequantize(), expected, device)
    rows = np.arange(len(expected))[::-1].copy()
    assert_same_floats(rowq.embedding(table, rows), expected[rows], device)


def with_sizes(values):
    """For `assert_pooled`. No code or bias of these tests is 4 times its row's largest value."""
    values = to_numpy(values).astype(np.float64)
    return values, np.broadcast_to(4 * abs(values).max(1, keepdims=True), values.shape)


def assert_sums(table, values, device="cpu"):
    indices, offsets = ragged(len(values))
    found = rowq.embedding_bag(put(table, device), indices, offsets, mode="sum")
    assert_pooled(found, with_sizes(values), indices, offsets)
