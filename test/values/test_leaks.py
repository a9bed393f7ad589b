"""Calls and compilations give back what they take. Each test runs in a process of its own."""

import ctypes
import gc
import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rowq

# Unfused, it allocates a temporary in every call.
LOOKUP = """
func.func @f(%codes: tensor<?x4xi8>, %scale: tensor<f32>, %i: tensor<?x?xi32>) -> tensor<?x4xf32> {
  %table = rowq.dequantize <i8> %codes, %scale : (tensor<?x4xi8>, tensor<f32>) -> tensor<?x4xf32>
  %0 = rowq.embedding_bag <sum> %table indices(%i) padding_idx PADDING
      : (tensor<?x4xf32>, tensor<?x?xi32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}"""
ARGUMENTS = np.ones((3, 4), np.int8), np.array(0.5, np.float32), np.int32([[0, 2]])


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t * count)
        for name, count in [("before", 7), ("used", 1), ("after", 2)]
    ]


def bytes_held():
    """What malloc has given out, and the pages of machine code."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info, code = mallinfo(), 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, *_ = line.split()
        start, end = (int(address, 16) for address in span.split("-"))
        code += (end - start) * ("x" in permissions)
    # The fifth field counts blocks that have a mapping of their own.
    return info.used[0] + info.before[4] + code


def calls():
    table = rowq.quantize_rows(np.ones((3, 4), np.float32), "int4")
    unfused = rowq.compile(LOOKUP.replace("PADDING", "1"), fuse=False)
    good, bad, offsets = np.int32([0, 2]), np.int32([[3]]), np.int32([0])
    for i in itertools.count():
        rowq.embedding_bag(table, good, offsets, mode="sum")
        if i % 10 == 0:
            unfused(*ARGUMENTS)
        if i % 100 == 0:
            with pytest.raises(IndexError):
                unfused(*ARGUMENTS[:2], bad)
        yield


def compilations():
    for padding in itertools.count(3):
        assert rowq.compile(LOOKUP.replace("PADDING", str(padding)))(*ARGUMENTS).sum() == 4
        yield


def kept_compilations():
    kept = []
    for padding in itertools.count(3):
        kept.append(rowq.compile(LOOKUP.replace("PADDING", str(padding))))
        yield


def _measure(work, count):
    steps = work()
    for _ in range(10 + count // 10):
        next(steps)
    before = bytes_held()
    for _ in range(count):
        next(steps)
    return bytes_held() - before


@pytest.fixture
def growth(monkeypatch):
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("AddressSanitizer replaces malloc")
    monkeypatch.setenv("ROWQ_CACHE", "0")
    # Python's own allocator would hide small objects.
    monkeypatch.setenv("PYTHONMALLOC", "malloc")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda work, count: pool.submit(_measure, work, count).result()


def test_a_million_calls(growth):
    assert growth(calls, 1_000_000) < 16 << 10


def test_dropped_kernels(growth, request):
    count = 1000 if request.config.getoption("all_cases", False) else 150
    assert growth(compilations, count) < 64 << 10


def test_kept_kernels_are_seen(growth):
    assert growth(kept_compilations, 20) > 64 << 10
