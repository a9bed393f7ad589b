"""Against torchao's quantization primitives."""

import pytest
from support import assert_pooled, assert_same_bits, integers, normal, ragged

import rowq

torch = pytest.importorskip("torch")
primitives = pytest.importorskip("torchao.quantization.quant_primitives")

X = torch.tensor(normal(64, 96))
BLOCKS = [(64, 96), (1, 96), (64, 1), (1, 32)]


def counts(block):
    return 64 // block[0], 96 // block[1]


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_affine(block):
    scale = torch.tensor(integers(1, 20, *counts(block))) / 24
    zero = torch.tensor(integers(-3, 3, *counts(block))).int()
    # Twelfths put many values on a rounding boundary.
    x, rest = (X * 12).round() / 12, (block, scale, zero, torch.int8, -8, 7)
    found = rowq.quantize(x, scale, zero, dtype="int4")
    assert_same_bits(found.codes, primitives.quantize_affine(x, *rest))
    assert_same_bits(found.dequantize(), primitives.dequantize_affine(found.codes, *rest))


@pytest.mark.parametrize(
    ("scheme", "mapping"), [("min_anchored", "ASYMMETRIC"), ("symmetric", "SYMMETRIC")]
)
def test_choose_qparams(scheme, mapping):
    scale, zero = rowq.choose_qparams(X, dtype="int8", scheme=scheme, block=32)
    expected = primitives.choose_qparams_affine(
        X, primitives.MappingType[mapping], (1, 32), torch.int8
    )
    assert_same_bits(scale, expected[0].view(64, 3))
    assert_same_bits(zero, expected[1].view(64, 3).int())


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
@pytest.mark.parametrize("block", BLOCKS[:2], ids=str)
def test_float8(block, dtype):
    scale = torch.tensor(abs(normal(*counts(block)))) / 300
    found = rowq.quantize(X, scale, dtype=dtype, formula="divide")
    assert_same_bits(found.codes, primitives._quantize_affine_float8(X, scale, dtype))
    assert_same_bits(found.dequantize(), primitives._dequantize_affine_float8(found.codes, scale))


def test_float4():
    kernels = pytest.importorskip("torchao.prototype.mx_formats.kernels")
    # Eighths put many values on a rounding boundary, and some past the largest code.
    x = (X * 24).round() / 8
    found = rowq.quantize(x, 1, dtype="float4_e2m1fn")
    assert_same_bits(found.codes, kernels.f32_to_f4_unpacked(x))
    assert_same_bits(found.dequantize(), kernels.f4_unpacked_to_f32(found.codes))


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn], ids=str)
def test_scaled_embedding_bag(dtype):
    if not torch._C._dispatch_has_kernel_for_dispatch_key("torchao::_scaled_embedding_bag", "CPU"):
        pytest.skip("this build of torchao has no CPU kernel for _scaled_embedding_bag")
    table = rowq.quantize(X, 0.03125, dtype=dtype)
    # Its kernel gets empty bags wrong.
    indices, offsets = map(torch.tensor, ragged(64))
    offsets = offsets[offsets < len(indices)].unique()
    bounds = torch.cat([offsets, torch.tensor([len(indices)])])
    expected = torch.ops.torchao._scaled_embedding_bag(
        table.codes, indices, bounds, torch.tensor([table.scale]), 1.0, 0, True, torch.float32
    )
    for result in (rowq.embedding_bag(table, indices, offsets, mode="sum"), expected):
        assert_pooled(result, table.dequantize().double().numpy(), indices, offsets)
