"""Matrix products with quantized weights, through the backend and through torch.export."""

import pytest
from torch_support import (
    INT8,
    UINT8,
    Function,
    assert_close,
    assert_report,
    check,
    check_both,
    codes,
    compile,
    normal,
    qd,
    run_compiled,
    scales,
    torch,
)

import rowq

F, nn = torch.nn.functional, torch.nn
FUSED = "fused: fused into rowq.scaled_matmul"
CODES, SCALE, BIAS = codes(24, 32), scales(24, 1) / 4, normal(24, seed=1)
X, BATCH = normal(5, 32, seed=2), normal(2, 3, 32, seed=3)


@pytest.fixture(autouse=True)
def interpret(request, monkeypatch):
    """Compiling a product takes longer than tracing it, and the value tests cover that part."""

    def compile_for(text, _):
        fused = str(rowq.ir.Module(text).run("rowq-fuse"))
        (function,) = rowq.compile(fused, "interpreter").values()
        return function

    if "on_the_cpu" not in request.fixturenames:
        monkeypatch.setattr(rowq.torch._ops, "compile_for", compile_for)


@pytest.fixture
def on_the_cpu():
    """Keeps a test out of the interpreter."""


COMPILED = pytest.mark.usefixtures("on_the_cpu")


def fuse(function, *inputs, **options):
    """The ops of the model's one kernel after fusion. Its values are checked too."""
    model = function if isinstance(function, nn.Module) else Function(function)
    texts = []
    compile_for = rowq.torch._ops.compile_for

    def record(text, device):
        texts.append(str(rowq.ir.Module(text).run("rowq-fuse")))
        return compile_for(text, device)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rowq.torch._ops, "compile_for", record)
        found, report = run_compiled(model, *inputs)
    with torch.no_grad():
        options.get("compare", assert_close)(found, model(*inputs))
    assert all(finding.status != "left" for finding in report), str(report)
    (text,) = texts
    assert "linalg" not in text and "rowq.dequantize" not in text, text
    return text


def assert_close_in_16_bits(found, expected):
    assert found.dtype == expected.dtype
    torch.testing.assert_close(found, expected, rtol=0, atol=float(expected.abs().max()) / 128)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        pytest.param(lambda table, x: F.linear(x, table, BIAS), X, id="addmm"),
        pytest.param(lambda table, x: x @ table.T, BATCH, id="mm"),
        pytest.param(lambda table, x: torch.bmm(x, table.T.expand(2, -1, -1)), BATCH, id="bmm"),
        pytest.param(lambda table, x: table @ x, X[0], id="mv"),
        pytest.param(lambda table, x: torch.addmv(BIAS, table, x), X[0], id="addmv"),
        pytest.param(lambda table, x: F.linear(x.transpose(0, 1), table), BATCH, id="strided"),
        pytest.param(lambda table, x: F.linear(x, table, BIAS), X[:0], id="empty"),
    ],
)
def test_forms(function, x):
    check_both(lambda x: function(CODES * SCALE, x), x, expect=[FUSED])


def test_einsum():
    fuse(lambda x: torch.einsum("btc,rc->btr", x, CODES * SCALE), BATCH)


ACTIVATIONS = {
    "relu": F.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": nn.GELU("tanh"),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_bias_and_activation(name):
    text = fuse(lambda x: ACTIVATIONS[name](BIAS + x @ (CODES * SCALE).T), BATCH)
    assert " add(" in text and f"activation <{name}>" in text


@COMPILED
def test_layers_share_a_kernel_down_to_one_output():
    last = codes(1, 24, seed=4)

    def model(x):
        hidden = F.linear(x, CODES * SCALE, BIAS).relu()
        return F.linear(hidden, last * 0.001, BIAS[:1]).sigmoid().half()

    assert fuse(model, X, compare=assert_close_in_16_bits).count("rowq.scaled_matmul") == 2


@COMPILED
def test_packed_rows_and_candidates():
    ops, rows = torch.ops.quantized, torch.tensor([3, 0, 3, 23])
    packed = ops.embedding_bag_4bit_prepack(normal(24, 32))
    text = fuse(lambda x: x @ F.embedding(rows, ops.embedding_bag_4bit_unpack(packed)).T, X)
    assert "format <int4, columns = 32>" in text and " rows(" in text


def test_pytorchs_int8_kernel():
    scale = SCALE.flatten()
    assert "<relu>" in fuse(lambda x: torch._weight_int8pack_mm(x, CODES, scale).relu(), X)


def test_rowqs_own_module_takes_in_its_activation():
    layer = rowq.torch.Linear.from_float(nn.Linear(32, 24), "q8_0")
    text = fuse(nn.Sequential(layer, nn.SiLU()), BATCH)
    assert "format <q8_0" in text and " add(" in text and "<silu>" in text


def test_a_tied_table_is_never_built():
    def model(tokens):
        table = CODES * SCALE
        return F.linear(F.embedding(tokens, table), table)

    assert "rowq.scaled_embedding_bag" in fuse(model, torch.tensor([[1, 5, 23]]))


def test_a_table_against_itself():
    def model(x):
        table = x * SCALE
        return table @ table.T

    assert "dequantize <i8>" in fuse(model, CODES)


@COMPILED
def test_quantized_input_and_output():
    def model(x):
        x = qd.dequantize_per_tensor(x, 0.02, 120, *UINT8)
        table = qd.dequantize_per_channel(CODES, SCALE.flatten(), None, 0, *INT8)
        return qd.quantize_per_tensor(F.linear(x, table, BIAS).relu(), 0.1, -5, *INT8)

    def within_one_code(found, expected):
        torch.testing.assert_close(found, expected, rtol=0, atol=1)

    text = fuse(model, codes(2, 3, 32, dtype=torch.uint8), compare=within_one_code)
    assert "dequantize <u8>" in text and "<relu> quantize <i8>" in text


def test_input_quantized_per_token():
    def model(x):
        chosen = qd.choose_qparams_per_token_asymmetric(x, torch.int8)
        x = qd.quantize_per_token(x, *chosen, *INT8)
        return F.linear(qd.dequantize_per_token(x, *chosen, *INT8, torch.float32), CODES * SCALE)

    text = fuse(model, BATCH)
    assert "rowq.dynamic_quantize" in text and "dequantize <i8>" in text


def test_what_is_used_twice_or_rounded_ends_the_kernel():
    def twice(x):
        y = x @ (CODES * SCALE).T
        return y.relu(), y + BIAS

    def rounded(x):
        return (x.bfloat16() @ (CODES * SCALE).bfloat16().T).sigmoid()

    for model, compare in ((twice, assert_close), (rounded, assert_close_in_16_bits)):
        found, report = run_compiled(model, X)
        compare(found, model(X))
        assert [(finding.node, finding.status) for finding in report] == [("mm", "fused")]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda table, x: x[:, :24] @ table, "the sum runs down the columns of the codes"),
        (lambda table, x: torch.addmm(BIAS, x, table.T, beta=2), "it has an alpha or a beta"),
        (lambda table, x: torch.addmm(x[:, :24], x, table.T), "its bias is not one value"),
    ],
)
def test_refusals(function, reason):
    expect = ["compiled: rowq.dequantize", f"left: {reason}"]
    check(lambda x: function(CODES * SCALE, x), X, expect=expect)


def test_float_weights_are_not_mentioned():
    check(nn.Sequential(nn.Linear(32, 24), nn.ReLU()), X, expect=[])


@COMPILED
def test_one_kernel_serves_every_batch():
    model = Function(lambda c, s, b, x: F.gelu(F.linear(x, c * s, b)), c=CODES, s=SCALE, b=BIAS)
    compiled = compile(model, dynamic=True)
    with torch.no_grad(), rowq.torch.explain() as report:
        for x in (BATCH, normal(4, 9, 32)):
            assert_close(compiled(x), model(x))
    assert_report(report, [FUSED])


def test_gradients():
    def model(x, bias):
        return F.linear(x, CODES * SCALE, bias).tanh().sum()

    inputs = X.clone().requires_grad_(), BIAS.clone().requires_grad_()
    with rowq.torch.explain() as report:
        found = torch.autograd.grad(compile(model)(*inputs), inputs)
    assert any("fused into rowq.scaled_matmul" in finding.detail for finding in report)
    assert_close(found, torch.autograd.grad(model(*inputs), inputs))


def quantize_layers(config, dtype=torch.float32):
    """`config` makes a configuration from the module `torchao.quantization`."""
    quantization = pytest.importorskip("torchao.quantization")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 48), nn.ReLU(), nn.Linear(48, 16, bias=False)).to(dtype)
    quantization.quantize_(model, config(quantization))
    return model


WEIGHT_ONLY = {
    "int8": lambda q: q.Int8WeightOnlyConfig(),
    "int8 per tensor": lambda q: q.Int8WeightOnlyConfig(granularity=q.PerTensor()),
    "int8 in groups": lambda q: q.Int8WeightOnlyConfig(granularity=q.PerGroup(16)),
    "int4 in groups": lambda q: q.IntxWeightOnlyConfig(torch.int4, q.PerGroup(16)),
    "fp8": lambda q: q.Float8WeightOnlyConfig(),
}


@pytest.mark.parametrize("name", WEIGHT_ONLY)
def test_torchao_weights(name):
    model = quantize_layers(WEIGHT_ONLY[name])
    text = fuse(model, BATCH)
    assert text.count("rowq.scaled_matmul") == text.count(" scale(") == 2
    assert " add(" in text and "<relu>" in text


@pytest.mark.parametrize("name", ["int8", "int4 in groups", "fp8"])
def test_torchao_weights_in_bfloat16(name):
    model = quantize_layers(WEIGHT_ONLY[name], torch.bfloat16)
    check(model, BATCH.bfloat16(), expect=[FUSED] * 2, compare=assert_close_in_16_bits)


@pytest.mark.parametrize("name", ["int8", "int4 in groups", "fp8"])
def test_torchao_weights_in_an_export(name):
    model = quantize_layers(WEIGHT_ONLY[name])
    with torch.no_grad(), rowq.torch.explain() as report:
        assert_close(rowq.torch.lower(torch.export.export(model, (BATCH,)))(BATCH), model(BATCH))
    assert_report(report, [FUSED] * 2)


@COMPILED
def test_torchao_dynamic_activations():
    model = quantize_layers(
        lambda q: q.Int8DynamicActivationIntxWeightConfig(torch.int4, q.PerGroup(16))
    )
    assert "dequantize <i8>" in fuse(model[:2], BATCH)


def test_torchao_interleaved_int4_is_left():
    int4 = pytest.importorskip("torchao.prototype.quantization.int4")
    model = quantize_layers(lambda _: int4.PrototypeInt4WeightOnlyConfig(32))
    check(model[0], X, expect=["left: its int4 codes are interleaved across rows"])
