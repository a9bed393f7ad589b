"""The ops of upstream's dialects, in functions for rowq.compile."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import normal

import rowq

SPECIAL = np.array([0, -0.0, 1e-7, -0.5, 1, -1, 2, -3, np.inf, -np.inf, np.nan], np.float32)
X, Y = map(np.array, zip(*itertools.product(SPECIAL, SPECIAL)))
N = np.arange(len(X)) % 7 - 3
F, I, B = "tensor<?xf32>", "tensor<?xi64>", "tensor<?xi1>"  # noqa: E741

#: Each op on the operands above, its type, and what it gives.
MATH = {
    f"math.erf %x : {F}": (F, lambda: np.vectorize(math.erf)(X)),
    f"math.erfc %x : {F}": (F, lambda: np.vectorize(math.erfc)(X)),
    f"math.cbrt %x : {F}": (F, lambda: np.cbrt(X)),
    f"math.log1p %x : {F}": (F, lambda: np.log1p(X)),
    f"math.expm1 %x : {F}": (F, lambda: np.expm1(X)),
    f"math.powf %x, %y : {F}": (F, lambda: np.power(X, Y)),
    f"math.atan2 %x, %y : {F}": (F, lambda: np.arctan2(X, Y)),
    f"math.fpowi %x, %n : {F}, {I}": (F, lambda: X**N),
    f"math.ipowi %n, %n : {I}": (I, lambda: np.trunc(np.power(N, N, dtype=float))),
    f"math.isnan %x : {F}": (B, lambda: np.isnan(X)),
    f"math.isinf %x : {F}": (B, lambda: np.isinf(X)),
    f"math.isfinite %x : {F}": (B, lambda: np.isfinite(X)),
    f"math.isnormal %x : {F}": (B, lambda: np.isfinite(X) & (X != 0)),
}
CPU_MATH = {
    f"math.asinh %x : {F}": (F, lambda: np.arcsinh(X)),
    f"math.acosh %x : {F}": (F, lambda: np.arccosh(X)),
    f"math.atanh %x : {F}": (F, lambda: np.arctanh(X)),
}

TENSORS = """
!x = tensor<?x6xf32>
func.func @softmax(%x: !x) -> !x {
  %y = linalg.softmax dimension(1) ins(%x : !x) outs(%x : !x) -> !x
  return %y : !x
}
func.func @softmax_of_columns(%x: !x) -> !x {
  %y = linalg.softmax dimension(0) ins(%x : !x) outs(%x : !x) -> !x
  return %y : !x
}
func.func @tiles(%x: !x) -> (tensor<2x6x3xf32>, !x) {
  %pad = arith.constant 7.0 : f32
  %e = tensor.empty() : tensor<2x6x3xf32>
  %p = linalg.pack %x padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [3]
      into %e : !x -> tensor<2x6x3xf32>
  %zeros = arith.subf %x, %x : !x
  %u = linalg.unpack %p inner_dims_pos = [0] inner_tiles = [3]
      into %zeros : tensor<2x6x3xf32> -> !x
  return %p, %u : tensor<2x6x3xf32>, !x
}
func.func @bits(%x: !x, %rows: index, %columns: index) -> tensor<?x?xi32> {
  %shape = tensor.from_elements %rows, %columns : tensor<2xindex>
  %y = tensor.reshape %x(%shape) : (!x, tensor<2xindex>) -> tensor<?x?xf32>
  %bits = tensor.bitcast %y : tensor<?x?xf32> to tensor<?x?xi32>
  return %bits : tensor<?x?xi32>
}
func.func @read(%x: !x, %row: index) -> tensor<6xf32> {
  %y = tensor.generate {
  ^bb0(%column: index):
    %value = tensor.extract %x[%row, %column] : !x
    tensor.yield %value : f32
  } : tensor<6xf32>
  return %y : tensor<6xf32>
}
func.func @write(%x: !x, %i: index, %value: f32) -> !x {
  %y = tensor.insert %value into %x[%i, %i] : !x
  return %y : !x
}
"""


def apply_all(ops):
    types = ", ".join(type for type, _ in ops.values())
    body = "\n".join(f"%{i} = {op}" for i, op in enumerate(ops))
    results = ", ".join(f"%{i}" for i in range(len(ops)))
    return f"""func.func @f(%x: {F}, %y: {F}, %n: {I}) -> ({types}) {{
      {body}
      return {results} : {types}
    }}"""


@pytest.fixture(scope="module", params=["cpu", "vulkan", "cuda"])
def target(request):
    if request.param != "cpu":
        try:
            rowq.to_device([0], request.param)
        except rowq.DeviceError as error:
            pytest.skip(str(error))
    return request.param


@pytest.fixture(scope="module")
def tensors(target):
    return rowq.compile(TENSORS, target)


def test_math(target):
    ops = MATH | CPU_MATH if target == "cpu" else MATH
    for (op, (_, expected)), found in zip(
        ops.items(), rowq.compile(apply_all(ops), target)(X, Y, N)
    ):
        with np.errstate(all="ignore"):
            assert_allclose(found, expected(), rtol=1e-5, err_msg=op)


def test_tensor_ops(tensors):
    x = normal(4, 6)
    assert_allclose(tensors.softmax(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert_allclose(tensors.softmax_of_columns(x), np.exp(x) / np.exp(x).sum(0), rtol=1e-5)
    packed, unpacked = tensors.tiles(x)
    padded = np.pad(x, ((0, 2), (0, 0)), constant_values=7)
    assert_array_equal(packed, padded.reshape(2, 3, 6).transpose(0, 2, 1))
    assert_array_equal(unpacked, x)
    assert_array_equal(tensors.bits(x, 3, 8), x.view(np.int32).reshape(3, 8))
    assert_array_equal(tensors.read(x, 3), x[3])
    assert_array_equal(tensors.write(x, 0, 9.0).ravel(), [9, *x.ravel()[1:]])


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("tiles", (), "position 6 of dimension 0, which has size 6"),
        ("bits", (6, 8), "has size 42, expected 48"),
        ("read", (7,), "position 7 of dimension 0, which has size 7"),
        ("read", (-1,), "position -1 of dimension 0"),
        ("write", (6, 1.0), "position 6 of dimension 1, which has size 6"),
    ],
)
def test_sizes_and_indices_are_checked(tensors, name, arguments, message):
    with pytest.raises(ValueError, match=message):
        tensors[name](normal(7, 6), *arguments)


@pytest.mark.parametrize("gpu", ["cuda:sm_90", "rocm:gfx942"])
def test_gpus_need_no_library(gpu):
    code = rowq.ir.Module(TENSORS + apply_all(MATH)).emit("llvm", gpu)
    declared = [line for line in code.splitlines() if line.startswith("declare")]
    assert declared
    assert all("@llvm." in line for line in declared)


@pytest.mark.parametrize(
    ("op", "target"),
    [
        (
            "tensor.gather %x[%i] gather_dims([0]) : (tensor<2xf32>, tensor<2x1xi32>) -> "
            "tensor<2xf32>",
            "cpu",
        ),
        ("math.sinh %x : tensor<2xf32>", "cuda:sm_90"),
    ],
)
def test_refusals_name_the_op(op, target):
    source = f"""func.func @f(%x: tensor<2xf32>, %i: tensor<2x1xi32>) -> tensor<2xf32> {{
      %y = {op}
      return %y : tensor<2xf32>
    }}"""
    with pytest.raises(rowq.CompileError, match=f"error: '{op.split()[0]}' op"):
        rowq.ir.Module(source).emit("asm", target)


def test_a_host_op_without_a_lowering_is_named():
    source = """func.func @f(%x: f32) -> f32 {
      %z = complex.create %x, %x : complex<f32>
      %y = complex.abs %z : complex<f32>
      return %y : f32
    }"""
    with pytest.raises(rowq.CompileError, match=r"'complex\.create' op cannot be compiled"):
        rowq.compile(source)
