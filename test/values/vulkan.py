"""What the tests of the Vulkan target share: validation, and devices that flush subnormals."""

import contextlib
import ctypes
import functools
import glob
import os
import platform

import numpy as np

import rowq

HAS_VALIDATION = bool(glob.glob("/usr/share/vulkan/explicit_layer.d/*validation*"))
#: Every finding of the validation layer becomes a DeviceError. Lavapipe compiles sooner.
ENVIRONMENT = {"ROWQ_VULKAN_VALIDATE": str(int(HAS_VALIDATION)), "GALLIVM_PERF": "nopt"}


def configure():
    """Takes effect if Vulkan has not started yet."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


@contextlib.contextmanager
def subnormals_flushed():
    """This thread, and those that it starts, take f32 and f64 subnormals for zero."""
    # In glibc's fenv_t: the word of MXCSR with FTZ and DAZ, or that of FPCR with FZ.
    word, bits = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}[platform.machine()]
    libm = ctypes.CDLL("libm.so.6")
    saved = (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    changed = type(saved)(*saved)
    changed[word] |= bits
    libm.fesetenv(changed)
    try:
        yield
    finally:
        libm.fesetenv(saved)


@functools.cache
def flushes_subnormals():
    """In a product, or as NVIDIA's driver does, only in an fma."""
    tiny = np.float32(2.0**-130)
    tables = (
        rowq.Quantized(np.ones((1, 1), np.int8), np.array(tiny)),
        rowq.RowCodes(
            np.ones((1, 1), np.uint8), np.array([tiny]), np.zeros(1, "f4"), format="int8"
        ),
    )
    return any(rowq.to_device(t, "vulkan").dequantize().numpy()[0, 0] != tiny for t in tables)


def is_excused(target, arrays):
    """Whether the device flushes subnormals, and `arrays` hold numbers that lead to some."""
    if not target.startswith("vulkan") or not flushes_subnormals():
        return False
    # A scale is a row's span over at most 2^16 steps.
    limit = 2.0 ** (-126 + 16)
    magnitudes = (abs(np.asarray(a, np.float64)) for a in arrays if a.dtype.kind not in "iub")
    return any(((values > 0) & (values < limit)).any() for values in magnitudes)
