"""Results do not depend on how the caller's threads flush subnormals or round."""

import contextlib
import ctypes
import importlib.util
import platform

import numpy as np
import pytest
from support import assert_same_bits, normal, run_python

import rowq

LIBM = ctypes.CDLL("libm.so.6")
#: Which word of glibc's `femode_t` is MXCSR or FPCR, and the bits to set in it.
WORD, MODES = {
    "x86_64": (1, {"flush": 0x8000, "read as zero": 0x40, "up": 0x4000, "toward zero": 0x6000}),
    "aarch64": (0, {"flush": 1 << 24, "up": 1 << 22, "toward zero": 3 << 22}),
}[platform.machine()]

TINY = normal(64, 32) * np.float32(1e-39)
X = np.concatenate([TINY, normal(64, 32)])


def probe():
    """Numbers that each mode changes."""
    return (X * np.float32(1.1)).tobytes()


@contextlib.contextmanager
def float_mode(name):
    standard, before = probe(), (ctypes.c_uint32 * 2)()
    LIBM.fegetmode(before)
    changed = (ctypes.c_uint32 * 2)(*before)
    changed[WORD] |= MODES[name]
    LIBM.fesetmode(changed)
    try:
        callers = probe()
        assert callers != standard
        yield
        assert probe() == callers, "the caller's mode was not restored"
    finally:
        LIBM.fesetmode(before)


def on_floats(body):
    return f"""func.func @f(%x: tensor<128x32xf32>) -> tensor<128x32xf32> {{
      {body} : tensor<128x32xf32>
      return %y : tensor<128x32xf32>
    }}"""


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_calls(mode, target):
    text = on_floats("""%c = arith.constant dense<1.1> : tensor<128x32xf32>
        %y = arith.mulf %x, %c""")
    function, expected = rowq.compile(text, target), X * np.float32(1.1)
    with float_mode(mode):
        found = function(X)
    assert_same_bits(found, expected)


@pytest.mark.parametrize("mode", MODES)
def test_packed_rows_and_a_failed_call(mode):
    expected = rowq.quantize_rows(X, "int8")
    with float_mode(mode):
        found = rowq.quantize_rows(X, "int8")
        values = found.dequantize()
        with pytest.raises(IndexError):
            rowq.embedding(found, [128])
    assert_same_bits(found.data, expected.data)
    assert_same_bits(values, expected.dequantize())


@pytest.mark.parametrize("mode", MODES)
def test_constants_fold_as_they_would_run(mode):
    operand = np.resize(np.float32([1e-40, 2, 3, 5]), (128, 32))
    text = on_floats(f"""
        %c = arith.constant dense<"0x{operand.tobytes().hex()}"> : tensor<128x32xf32>
        %y = math.sqrt %c""")
    expected = np.sqrt(operand)
    with float_mode(mode):
        folded = str(rowq.ir.Module(text).run("canonicalize"))
    assert "math.sqrt" not in folded
    assert_same_bits(rowq.compile(folded)(X), expected)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_worker_threads(library):
    """A thread starts in the mode of the one that makes it, and stays there."""
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    code = f"""
        import numpy as np, {library}, rowq
        from test_float_mode import TINY, float_mode
        x = np.tile(TINY, (4000, 1))
        rowq.set_num_threads(1)
        expected = rowq.quantize_rows(x, "int8").data
        rowq.set_num_threads(2)
        with float_mode("flush"):
            found = [rowq.quantize_rows(x, "int8").data for _ in range(5)]
        found += [rowq.quantize_rows(x, "int8").data for _ in range(5)]
        print(all(np.array_equal(data, expected) for data in found))
    """
    assert run_python(code) == "True\n"
