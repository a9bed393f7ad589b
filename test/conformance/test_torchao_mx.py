"""Against torchao's MX and NVFP4 tensors."""

import pytest
from support import integers, normal
from table_support import assert_decodes, assert_same_floats, assert_sums, on_every_device, put

import rowq

torch = pytest.importorskip("torch")
MXTensor = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor").MXTensor
nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")

X = torch.tensor(normal(64, 160))
ELEMENTS = {
    "mxfp4": torch.float4_e2m1fn_x2,
    "mxfp8": torch.float8_e4m3fn,
    "mxfp8_e5m2": torch.float8_e5m2,
}


def scramble(theirs):
    """Gives it random codes, and every scale that there is."""
    codes, scale = theirs.qdata.view(torch.uint8), theirs.scale.view(torch.uint8)
    codes.copy_(torch.tensor(integers(0, 256, *codes.shape)))
    scale.copy_(torch.arange(scale.numel()).view_as(scale) % 256)


def check(theirs, table, device):
    assert_decodes(table, theirs.dequantize(torch.float32), device)
    assert_sums(table, theirs.dequantize(torch.float32), device)
    # The table shares its memory, and so changes too.
    scramble(theirs)
    assert_decodes(table, theirs.dequantize(torch.float32), device)


@on_every_device
@pytest.mark.parametrize("name", ELEMENTS)
def test_mx(name, device):
    theirs = MXTensor.to_mx(X, ELEMENTS[name])
    assert theirs.scale.dtype == torch.float8_e8m0fnu
    data = theirs.qdata.view(ELEMENTS[name])
    check(theirs, rowq.PackedRows(data, name, columns=160, scale=theirs.scale), device)


@on_every_device
@pytest.mark.parametrize("has_tensor_scale", [False, True])
def test_nvfp4(has_tensor_scale, device):
    factor = nvfp4.per_tensor_amax_to_scale(X.abs().max()) if has_tensor_scale else None
    theirs = nvfp4.NVFP4Tensor.to_nvfp4(X, per_tensor_scale=factor)
    options = {"scale": theirs.scale, "tensor_scale": factor}
    check(theirs, rowq.PackedRows(theirs.qdata, "nvfp4", columns=160, **options), device)


@on_every_device
def test_experts_in_blocks_as_gpt_oss_stores_them(device):
    theirs = MXTensor.to_mx(X, torch.float4_e2m1fn_x2)
    blocks, scales = theirs.qdata.view(4, 16, 5, 16), theirs.scale.view(torch.uint8).view(4, 16, 5)
    table = rowq.PackedRows(blocks, "mxfp4", columns=160, scale=scales)
    expected = theirs.dequantize(torch.float32).view(4, 16, 160)
    assert_same_floats(put(table, device).dequantize(), expected)
    assert_decodes(put(table, device)[2], expected[2], device)
