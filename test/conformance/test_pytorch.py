"""Against PyTorch's quantized and quantized_decomposed ops."""

import pytest
from support import assert_pooled, assert_same_bits, integers, normal, ragged, values_of

import rowq

torch = pytest.importorskip("torch")
pytest.importorskip("torch.ao.quantization.fx._decomposed")
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

NAMES = {"int8": "byte", "int4": "4bit", "int2": "2bit"}
DECOMPOSED = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


def op(format, name):
    return getattr(torch.ops.quantized, f"embedding_bag_{NAMES[format]}_{name}")


def varied_rows(columns):
    """Rows of many magnitudes and offsets, with ties, a zero row and constant rows."""
    x = torch.tensor(normal(600, columns))
    x[:200] *= torch.logspace(-9, 3.5, 200)[:, None]
    x[200:400] += torch.tensor(normal(200, 1, seed=1)) * 100
    # Without -0: where it ties with 0 for the minimum, PyTorch's pick depends on the position.
    x[400:] = (x[400:] * 4).round() / 2 + 0.0
    x[-3:] = torch.tensor([[0], [3.3], [-2]])
    return x


def near_ties(scale):
    """Values at and around the rounding boundaries of `scale`, and some that saturate."""
    x = ((torch.tensor(integers(-150, 150, 64, 96)) + 0.5) * scale).float()
    return x + (x.abs() * 2**-23) * torch.tensor(integers(-1, 2, 64, 96, seed=1))


@pytest.mark.parametrize("columns", [4, 100, 128])
@pytest.mark.parametrize("format", NAMES)
def test_prepack_and_unpack(format, columns):
    x = varied_rows(columns)
    rows, expected = rowq.quantize_rows(x, format), op(format, "prepack")(x)
    assert_same_bits(rows.data, expected)
    assert_same_bits(rows.dequantize(), op(format, "unpack")(expected))


@pytest.mark.parametrize("format", ["int8", "int4"])
def test_prepack_of_halves(format):
    x = varied_rows(100).half()[60:] + 0.0
    assert_same_bits(rowq.quantize_rows(x, format).data, op(format, "prepack")(x))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("format", NAMES)
def test_lookup_in_a_table_packed_by_pytorch(format, weighted):
    data = op(format, "prepack")(varied_rows(100))
    table = rowq.PackedRows(data, format, columns=100)
    indices, offsets = map(torch.tensor, ragged(600, bags=50, longest=40))
    weights = torch.tensor(normal(len(indices))) if weighted else None
    found = rowq.embedding_bag(table, indices, offsets, mode="sum", per_sample_weights=weights)
    expected = op(format, "rowwise_offsets")(data, indices, offsets, per_sample_weights=weights)
    for result in (found, expected):
        assert_pooled(result, values_of(table), indices, offsets, weights=weights)


def test_pruned_lookup():
    data = op("int8", "prepack")(torch.tensor(normal(20, 100)))
    row_map = torch.tensor(integers(-1, 20, 60)).int()
    indices, offsets = map(torch.tensor, ragged(60))
    table = rowq.PackedRows(data, "int8", columns=100)
    torch.testing.assert_close(
        rowq.embedding_bag(table, indices, offsets, mode="sum", row_map=row_map),
        op("int8", "rowwise_offsets")(data, indices, offsets, False, 0, True, None, row_map),
    )


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_float_bag(mode):
    table, (indices, offsets) = torch.tensor(normal(6, 19)), map(torch.tensor, ragged(6, bags=40))
    torch.testing.assert_close(
        rowq.embedding_bag(table, indices, offsets, mode=mode, padding_idx=-2),
        torch.nn.functional.embedding_bag(indices, table, offsets, mode=mode, padding_idx=-2),
    )


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(torch.int8, -128, 127), (torch.uint8, 0, 255), (torch.int16, -99, 99)],
)
def test_per_tensor(dtype, low, high):
    for scale in (0.1, 0.037, 7.0):
        x, rest = near_ties(scale), (scale, 5, low, high, dtype)
        found = rowq.quantize(x, scale, 5, dtype=dtype, code_range=(low, high))
        assert_same_bits(found.codes, DECOMPOSED.quantize_per_tensor(x, *rest))
        assert_same_bits(found.dequantize(), DECOMPOSED.dequantize_per_tensor(found.codes, *rest))


def params(*shape):
    return torch.tensor(abs(normal(*shape)) + 0.01), torch.tensor(integers(-9, 9, *shape))


def test_per_channel():
    scale, zero = params(1, 96)
    x, rest = near_ties(scale), (scale[0], zero[0], 1, *INT8)
    found = rowq.quantize(x, scale, zero, dtype="int8")
    assert_same_bits(found.codes, DECOMPOSED.quantize_per_channel(x, *rest))
    assert_same_bits(found.dequantize(), DECOMPOSED.dequantize_per_channel(found.codes, *rest))


def test_per_token():
    scale, zero = params(64, 1)
    x, rest = near_ties(scale), (scale, zero, *INT8)
    found = rowq.quantize(x, scale, zero, dtype="int8", formula="zero_point_first")
    assert_same_bits(found.codes, DECOMPOSED.quantize_per_token(x, *rest))
    assert_same_bits(
        found.dequantize(), DECOMPOSED.dequantize_per_token(found.codes, *rest, torch.float32)
    )


def test_per_group():
    scale, zero = params(64, 3)
    x, rest = near_ties(scale.repeat_interleave(32, 1)), (scale, zero, *INT8, 32)
    found = rowq.quantize(x, scale, zero, dtype="int8", formula="zero_point_first")
    assert_same_bits(found.codes, DECOMPOSED.quantize_per_channel_group(x, *rest))
    expected = DECOMPOSED.dequantize_per_channel_group(found.codes, *rest, torch.float32)
    assert_same_bits(found.dequantize(), expected)


@pytest.mark.parametrize(
    ("scheme", "name"),
    [("asymmetric", "choose_qparams_per_token_asymmetric"), ("absmax", "choose_qparams_per_token")],
)
def test_parameters_per_token(scheme, name):
    x = varied_rows(100)
    scale, zero = rowq.choose_qparams(x, dtype="int8", scheme=scheme, block="token")
    expected = getattr(DECOMPOSED, name)(x, torch.int8)
    assert_same_bits(scale, expected[0].float())
    assert_same_bits(zero, expected[1].int())


@pytest.mark.parametrize(
    ("scheme", "name"),
    [("min_anchored", "choose_qparams"), ("symmetric", "choose_qparams_symmetric")],
)
def test_parameters_per_tensor(scheme, name):
    for x in varied_rows(100)[2::5]:
        scale, zero = rowq.choose_qparams(x, dtype="int8", scheme=scheme, eps=1e-6)
        expected = getattr(DECOMPOSED, name).tensor(x, -128, 127, 1e-6, torch.int8)
        assert (scale.item(), zero.item()) == tuple(part.item() for part in expected)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8, torch.qint32], ids=str)
def test_mul(dtype, relu):
    def wrap(tensor):
        return rowq.Quantized(tensor.int_repr(), tensor.q_scale(), tensor.q_zero_point())

    def check(found, expected):
        assert_same_bits(found.codes, expected.int_repr())
        assert (found.scale, found.zero_point) == (expected.q_scale(), expected.q_zero_point())

    a = torch.quantize_per_tensor(torch.tensor(normal(300, 67)), 0.03, 100, dtype)
    b = torch.quantize_per_tensor(torch.tensor(normal(300, 67, seed=1)), 0.05, 31, dtype)
    peer = torch.ops.quantized.mul_relu if relu else torch.ops.quantized.mul
    for scale in (0.003, 0.021):
        found = rowq.mul(wrap(a), wrap(b), out_scale=scale, out_zero_point=7, relu=relu)
        check(found, peer(a, b, scale, 7))
    if not relu:
        for factor in (2.5, 0, -0.3):
            check(rowq.mul(wrap(a), factor), peer(a, factor))


def test_fp8_cast_of_every_half():
    x = torch.arange(-(2**15), 2**15).short().view(torch.float16).float()
    x = x[~x.isnan()]
    found = rowq.quantize(x, 1.0, dtype=torch.float8_e4m3fn)
    assert_same_bits(found.codes, x.to(torch.float8_e4m3fn))
