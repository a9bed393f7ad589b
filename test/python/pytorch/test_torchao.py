"""Graphs that torchao's own flows make, through the backend and through torch.export."""

import pytest
from torch_support import (
    Function,
    assert_equal,
    check,
    check_both,
    codes,
    normal,
    qd,
    ragged,
    scales,
    torch,
)

pytest.importorskip("torchao")
from torchao import quantization
from torchao.quantization import pt2e, quant_primitives
from torchao.quantization.pt2e import quantizer
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer.embedding_quantizer import EmbeddingQuantizer

nn, aten = torch.nn, torch.ops.aten
FUSED = "fused: fused into rowq.scaled_embedding_bag"
QUANTIZE, DEQUANTIZE = "compiled: rowq.quantize", "compiled: rowq.dequantize"
INDICES, OFFSETS = ragged(30)


def run_pt2e(model, inputs, chosen):
    prepared = prepare_pt2e(torch.export.export(model.eval(), inputs).module(), chosen)
    prepared(*inputs)
    return convert_pt2e(prepared)


class PerTensor(quantizer.Quantizer):
    """Asymmetric int8 for the first `count` inputs of an op, and for its result."""

    def __init__(self, op, count, is_dynamic=False):
        super().__init__()
        self.op, self.count, self.is_dynamic = op, count, is_dynamic

    def annotate(self, model):
        observer = pt2e.PlaceholderObserver if self.is_dynamic else pt2e.MinMaxObserver
        spec = quantizer.QuantizationSpec(
            torch.int8, observer, -128, 127, torch.per_tensor_affine, is_dynamic=self.is_dynamic
        )
        (node,) = model.graph.find_nodes(op="call_function", target=self.op)
        quantizer.annotate_input_qspec_map(node, node.args[0], spec)
        if self.count == 2:
            quantizer.annotate_input_qspec_map(node, node.args[1], spec)
        is_tuple = isinstance(node.meta["val"], tuple)
        quantizer.annotate_output_qspec(next(iter(node.users)) if is_tuple else node, spec)
        for annotated in model.graph.nodes:
            if annotation := annotated.meta.get("quantization_annotation"):
                annotation._annotated = True
        return model

    def validate(self, model):
        pass


def within_one_code(scale):
    return lambda found, expected: torch.testing.assert_close(
        found, expected, rtol=0, atol=1.01 * scale
    )


def last_scale(model):
    return model.graph.find_nodes(op="call_function", target=qd.quantize_per_tensor.default)[
        -1
    ].args[1]


def test_pt2e_embedding_quantizer():
    model = nn.Sequential(nn.Embedding(30, 16, padding_idx=int(INDICES[0])), nn.Linear(16, 4))
    check_both(run_pt2e(model, (INDICES,), EmbeddingQuantizer()), INDICES, expect=[FUSED])


def test_pt2e_bag_keeps_zero_points_and_sample_weights():
    # Far from zero-centred, so that a dropped zero point would show.
    bag = nn.EmbeddingBag.from_pretrained(normal(30, 16) + 2, mode="sum")
    inputs = (INDICES, OFFSETS, normal(len(INDICES)))
    model = run_pt2e(bag, inputs, PerTensor(aten.embedding_bag.padding_idx, 1))
    compare = within_one_code(last_scale(model))
    check_both(model, *inputs, expect=[FUSED, QUANTIZE, DEQUANTIZE], compare=compare)


def test_pt2e_mul():
    inputs = (normal(5, 16), normal(16, seed=1) + 1)
    model = run_pt2e(Function(torch.mul), inputs, PerTensor(aten.mul.Tensor, 2))
    expect = [QUANTIZE, QUANTIZE, "fused: fused into rowq.mul", DEQUANTIZE]
    check_both(model, *inputs, expect=expect, compare=within_one_code(last_scale(model)))


def test_pt2e_dynamic_quantization():
    model = run_pt2e(Function(torch.neg), (normal(5, 16),), PerTensor(aten.neg.default, 1, True))
    expect = ["compiled: rowq.choose_qparams", QUANTIZE, DEQUANTIZE] * 2
    check_both(model, normal(5, 16, seed=1), expect=expect, compare=assert_equal)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "granularity", [quantization.PerGroup(4), quantization.PerAxis(0)], ids=str
)
def test_weight_only_embedding(granularity, dtype):
    model = nn.Sequential(nn.Embedding(30, 16, dtype=dtype))
    config = quantization.IntxWeightOnlyConfig(
        torch.int4, granularity, quantization.MappingType.ASYMMETRIC
    )
    quantization.quantize_(model, config, lambda module, _: isinstance(module, nn.Embedding))
    check_both(model, INDICES, expect=[FUSED], compare=assert_equal)


@pytest.mark.parametrize("block", [(6, 16), (1, 16), (6, 1), (1, 4), (2, 8)], ids=str)
def test_affine(block):
    counts = (6 // block[0], 16 // block[1])

    def model(x, scale, zero):
        stored = quant_primitives.quantize_affine(x, block, scale, zero, torch.uint8, 0, 15)
        return stored, quant_primitives.dequantize_affine(stored, block, scale, zero, torch.uint8)

    inputs = normal(6, 16), scales(*counts) * 9, codes(*counts).int() % 16
    expect = [DEQUANTIZE, "left: its blocks split"] if block == (2, 8) else [QUANTIZE, DEQUANTIZE]
    check_both(model, *inputs, expect=expect, compare=assert_equal)


@pytest.mark.parametrize("suffix", ["", "_non_decomposed"])
def test_float8_bag(suffix):
    quantize, dequantize = (
        getattr(quant_primitives, f"_{op}_affine_float8{suffix}")
        for op in ("quantize", "dequantize")
    )

    def model(table, scale, indices, offsets):
        pooled = nn.functional.embedding_bag(indices, dequantize(table, scale), offsets, mode="max")
        return quantize(pooled, scale[0] / 200).view(torch.uint8)

    table = normal(30, 16).to(torch.float8_e4m3fn)
    inputs = table, scales(30, 1), INDICES, OFFSETS
    check_both(model, *inputs, expect=[FUSED, QUANTIZE], compare=assert_equal)


def test_float8_blocks_and_saturation():
    def model(x, scale):
        stored = torch.ops.torchao.quantize_affine_float8_non_decomposed(x, scale)
        return torch.ops.torchao.dequantize_affine_float8_non_decomposed(stored, scale)

    check(model, normal(6, 16), scales(3, 4), expect=[QUANTIZE, DEQUANTIZE], compare=assert_equal)
    x = torch.tensor([450, 470, -900, torch.inf])
    assert check(model, x, torch.tensor(1.0), expect=[QUANTIZE, DEQUANTIZE]).tolist() == [
        448,
        448,
        -448,
        448,
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_float8_embedding_in_groups(dtype):
    model = nn.Sequential(nn.Embedding(30, 64, dtype=dtype))
    config = quantization.Float8WeightOnlyConfig(granularity=quantization.PerGroup(32))
    quantization.quantize_(model, config, lambda module, _: isinstance(module, nn.Embedding))
    check_both(model, INDICES, expect=[FUSED], compare=assert_equal)


@pytest.mark.parametrize("counts", [(6, 4), (3, 16), (2, 2), (1, 4)], ids=str)
def test_float8_scales_that_repeat(counts):
    inputs = normal(6, 16).to(torch.float8_e4m3fn), scales(*counts)
    dequantize = quant_primitives._dequantize_affine_float8
    check_both(dequantize, *inputs, expect=[DEQUANTIZE], compare=assert_equal)


def test_float8_scales_that_are_tiled_are_no_groups():
    def model(table, scale):
        return table.float() * scale.unsqueeze(1).expand(6, 4, 4).reshape(6, 16)

    inputs = normal(6, 16).to(torch.float8_e4m3fn), scales(6, 4)
    check_both(model, *inputs, expect=[], compare=assert_equal)
