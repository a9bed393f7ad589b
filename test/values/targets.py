"""Loads a program on a target, as a function from NumPy arrays to a tuple of them."""

import functools

import rowq

from .guard import Guarded

TARGETS = ["interpreter", "cpu", "cpu:x86-64-v2", "cpu:x86-64-v3", "cuda", "vulkan"]

_PROBE = "func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> { return %x : tensor<4xi32> }"
_CPU_FLAGS = {"cpu:x86-64-v2": "sse4_2", "cpu:x86-64-v3": "avx2", "cpu:x86-64-v4": "avx512vl"}


def why_unavailable(target):
    """None if `target` can run here."""
    if target in _CPU_FLAGS:
        with open("/proc/cpuinfo") as info:
            flag = _CPU_FLAGS[target]
            return None if flag in info.read().split() else f"this CPU lacks {flag}"
    if target in ("cuda", "vulkan"):
        try:
            rowq.compile(_PROBE, target)([1, 2, 3, 4])
        except (rowq.DeviceError, rowq.CompileError) as error:
            return str(error).splitlines()[0]
    return None


def _as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@functools.lru_cache(maxsize=8)
def load(text, target, fuse=True):
    """The function takes the inputs and, if they are known, arrays like the results."""
    function = rowq.compile(text, target, fuse=fuse)["main"]

    def call(arrays, like=None):
        return _as_tuple(function(*arrays))

    def call_between_guard_pages(arrays, like=None):
        # With each array against the page after it, then the one before it. Both calls must agree.
        runs = []
        for at_start in (False, True):
            inputs = [
                Guarded.read_only(array, at_start).array if array.flags.c_contiguous else array
                for array in arrays
            ]
            if like is None:
                return call(inputs)
            outputs = [Guarded(array.shape, array.dtype, at_start) for array in like]
            function(*inputs, out=tuple(output.array for output in outputs))
            assert all(output.is_intact() for output in outputs), "wrote outside a result"
            runs.append(tuple(output.array for output in outputs))
        assert all(a.tobytes() == b.tobytes() for a, b in zip(*runs)), "two calls disagree"
        return runs[0]

    return call_between_guard_pages if target.startswith("cpu") else call
