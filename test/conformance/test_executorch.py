"""Against ExecuTorch's own C++ kernels."""

import pytest
from support import assert_same_bits, integers, normal

import rowq

torch = pytest.importorskip("torch")
exir = pytest.importorskip("executorch.exir")
pytest.importorskip("executorch.kernels.quantized")
runtime = pytest.importorskip("executorch.runtime")

OPS = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


@pytest.mark.parametrize(
    ("name", "counts"), [("per_tensor", ()), ("per_token", (64, 1)), ("per_channel", (1, 96))]
)
def test_affine(name, counts):
    # ExecuTorch narrows its f64 scales before it takes their reciprocal.
    scale = torch.tensor(abs(normal(*counts)) + 0.01).float()
    zero = torch.tensor(integers(-9, 9, *counts))
    x = (torch.tensor(integers(-150, 150, 64, 96)) + 0.5) * scale
    params = {
        "per_tensor": lambda: (scale.item(), zero.item()),
        "per_token": lambda: (scale.double(), zero),
        "per_channel": lambda: (scale[0].double(), zero[0], 1),
    }[name]()
    found = rowq.quantize(x, scale, zero, dtype="int8")
    codes, values = torch.empty_like(found.codes), torch.empty_like(x)
    getattr(OPS, f"quantize_{name}").out(x, *params, *INT8, out=codes)
    assert_same_bits(found.codes, codes)
    out_dtype = (torch.float32,) if name == "per_token" else ()
    getattr(OPS, f"dequantize_{name}").out(codes, *params, *INT8, *out_dtype, out=values)
    assert_same_bits(found.dequantize(), values)


class Gathers(torch.nn.Module):
    def forward(self, byte, nibbles, pairs, scale, zero, indices):
        return (
            OPS.embedding_byte(byte, scale, zero, -128, 127, indices),
            OPS.embedding_4bit(nibbles, scale, zero, -8, 7, indices),
            OPS.embedding_2bit(pairs, scale, zero, -2, 1, indices),
        )


@pytest.mark.filterwarnings("ignore")
def test_group_wise_tables():
    data = [torch.tensor(integers(0, 256, 40, size, dtype="u1")) for size in (96, 48, 24)]
    data[0] = data[0].view(torch.int8)
    scale, zero = torch.tensor(normal(40, 3)), torch.tensor(normal(40, 3, seed=1))
    inputs = (*data, scale, zero, torch.tensor(integers(0, 40, 25)))
    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    program = exir.to_edge(torch.export.export(Gathers(), inputs), compile_config=config)
    buffer = program.to_executorch().buffer
    method = runtime.Runtime.get().load_program(buffer).load_method("forward")

    tables = [
        rowq.Quantized(data[0], scale, zero),
        rowq.PackedRows(data[1], "et_int4", columns=96, scale=scale, zero_point=zero),
        rowq.PackedRows(data[2], "et_int2", columns=96, scale=scale, zero_point=zero),
    ]
    for table, expected in zip(tables, method.execute(inputs), strict=True):
        assert_same_bits(rowq.embedding(table, inputs[-1]), expected)
