"""Quantize, dequantize, choose_qparams and mul through the torch.compile backend."""

import pytest
from torch_support import (
    INT8,
    UINT8,
    assert_equal,
    check,
    codes,
    normal,
    qd,
    scales,
    torch,
)

X = normal(6, 3, 16) * 3
MATRIX = X[:, 0].contiguous()
SCALES, ZEROS = scales(6, 4) * 3, codes(6, 4).long() // 4
QUANTIZE, DEQUANTIZE = "compiled: rowq.quantize", "compiled: rowq.dequantize"
CHOOSE = "compiled: rowq.choose_qparams"
INT4 = (-8, 7, torch.int8)

ROUND_TRIPS = {
    "tensor": ("tensor", X, (0.03, 130, *UINT8), ()),
    "narrowed": ("tensor", X.bfloat16(), (0.3, -1, *INT4), ()),
    "int32": ("tensor", X, (1e-4, 5, -(2**31), 2**31 - 1, torch.int32), ()),
    "tensor parameters": ("tensor", X, (SCALES[0, :1], ZEROS[0, :1], *INT8), ()),
    "middle axis": ("channel", X, (SCALES[0, :3], ZEROS[0, :3], 1, *INT8), ()),
    "rows": ("channel", MATRIX, (SCALES[:, 0], ZEROS[:, 0].int(), 0, *INT8), ()),
    "token": ("token", X, (scales(6, 3, 1), codes(6, 3, 1).long(), *INT8), (torch.float16,)),
    "group": ("channel_group", MATRIX, (SCALES, ZEROS // 8, *INT4, 4), (torch.float32,)),
    "one group": (
        "channel_group",
        MATRIX,
        (SCALES[:, :1], ZEROS[:, :1], *INT8, 128),
        (torch.float32,),
    ),
}


@pytest.mark.parametrize("case", ROUND_TRIPS)
def test_round_trips_are_exact(case):
    granularity, x, parameters, output = ROUND_TRIPS[case]
    quantize, dequantize = (
        getattr(qd, f"{op}_per_{granularity}") for op in ("quantize", "dequantize")
    )

    def model(x):
        stored = quantize(x, *parameters)
        return stored, dequantize(stored, *parameters, *output)

    check(model, x, expect=[QUANTIZE, DEQUANTIZE], compare=assert_equal)


def test_known_roundings():
    def model(x):
        one = torch.ones(1, 1)
        first = qd.quantize_per_token(x, one, one.long(), *INT8)
        seven = torch.full((1,), 7.0)
        divided = (91 * x / seven).round().clamp(-128, 127).to(torch.int8)
        return qd.quantize_per_tensor(x, 1.0, 1, *INT8), first, divided[:, :1]

    found = check(model, torch.tensor([[0.5, 1.5, 2.5, -0.5]]), expect=[QUANTIZE] * 3)
    assert [result.tolist() for result in found] == [[[1, 3, 3, 1]], [[2, 2, 4, 0]], [[6]]]


@pytest.mark.parametrize("options", [None, {"inductor": True}], ids=["eager", "inductor"])
def test_dynamic_quantization_per_token(options):
    def model(x):
        scale, zero = qd.choose_qparams_per_token_asymmetric(x, torch.int8)
        stored = qd.quantize_per_token(x, scale, zero, *INT8)
        return scale, zero, stored, qd.dequantize_per_token(stored, scale, zero, *INT8, x.dtype)

    expect = [CHOOSE, "fused: fused into rowq.dynamic_quantize", DEQUANTIZE]
    check(model, X, expect=expect, compare=assert_equal, dynamic=True, options=options)
    if options is None:
        scale, zero, *_ = check(model, torch.tensor([[-1, 0, 4.1], [0, 0, 0]]), expect=expect)
        assert scale.flatten().tolist() == pytest.approx([0.02, 1.1920929e-7])
        assert zero.flatten().tolist() == [-78, 127]


def test_symmetric_per_token():
    def model(x):
        return qd.quantize_per_token(x, *qd.choose_qparams_per_token(x, torch.int8), *INT8)

    check(model, X, expect=[CHOOSE, "fused"], compare=assert_equal)
    check(model, X.bfloat16(), expect=["left: in bfloat16", "left: its parameters come from"])


@pytest.mark.parametrize("name", ["choose_qparams", "choose_qparams_symmetric"])
@pytest.mark.parametrize("limits", [UINT8, INT4], ids=["uint8", "int4"])
def test_dynamic_quantization_per_tensor(name, limits):
    def model(x):
        scale, zero = getattr(qd, name).tensor(x, *limits[:2], 1e-7, limits[2])
        return scale, zero, qd.quantize_per_tensor.tensor(x, scale, zero, *limits)

    check(model, X, expect=[CHOOSE, QUANTIZE], compare=assert_equal)


@pytest.mark.parametrize("relu", [False, True])
def test_mul_fuses(relu):
    def model(a, b):
        x = qd.dequantize_per_tensor(a, 0.5, 0, *INT8)
        product = x * qd.dequantize_per_tensor(b, 0.25, 2, *INT8)
        return qd.quantize_per_tensor(product.relu() if relu else product, 0.25, 1, *INT8)

    a, b = torch.CharTensor([[4], [-6]]), torch.CharTensor([[2, 6, 10]])
    found = check(model, a, b, expect=["fused: fused into rowq.mul"], dynamic=relu)
    assert found.tolist() == [[1, 9, 17], [1, 1, 1] if relu else [1, -11, -23]]


def test_mul_says_why_it_does_not_fuse():
    def model(a, b):
        x = qd.dequantize_per_tensor(a, 0.5, 0, *INT8)
        return qd.quantize_per_tensor(
            x * qd.dequantize_per_tensor(b, 0.25, 2, *INT8), 64.0, 1, *INT4
        )

    expect = ["compiled: quantize; product not fused: the result has a narrowed range"]
    check(model, codes(5, 8), codes(8, seed=1), expect=expect, compare=assert_equal)


REFUSALS = {
    "PyTorch rounds these fp8 codes to integers": lambda: qd.quantize_per_tensor(
        X, 1.0, 0, -448, 448, torch.float8_e4m3fn
    ).float(),
    "the zero point 300 is no uint8 code": lambda: qd.quantize_per_tensor(X, 0.01, 300, *UINT8),
    "the zero point is a float": lambda: qd.quantize_per_token(
        MATRIX, SCALES[:, :1], SCALES[:, :1], *INT8
    ),
    "PyTorch multiplies in bfloat16": lambda: qd.quantize_per_token(
        MATRIX.bfloat16(), SCALES[:, :1].bfloat16(), ZEROS[:, :1], *INT8
    ),
    "the zero point is uint8, but the codes are int8": lambda: qd.dequantize_per_channel(
        MATRIX.char(), SCALES[:, 0], ZEROS[:, 0].byte(), 0, *INT8
    ),
    "its result is not in row-major order": lambda: qd.quantize_per_tensor(
        MATRIX.T, 0.1, 0, *INT8
    ).T.view(-1),
    "is not one per token": lambda: qd.dequantize_per_token(
        ZEROS[:4].char(), SCALES[0], ZEROS[0], *INT8, torch.float32
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_would_differ_stays_with_pytorch(reason):
    check(REFUSALS[reason], expect=[f"left: {reason}"], compare=assert_equal)


def test_arithmetic_that_only_resembles_quantization_is_untouched():
    def model(stored, x):
        return (
            (stored - 100).float() * 0.5,  # The subtraction wraps.
            stored.float() * x,
            torch.sub(stored.float(), 3, alpha=2) * 0.5,
            (stored.bfloat16() - 1000) * 0.5,  # The difference is rounded.
            (x / 0.1).clamp(-128, 127).to(torch.int8),  # The cast truncates.
            (x / 0.1).round(decimals=1).clamp(-128, 127).to(torch.int8),
        )

    check(model, codes(6, 16), MATRIX, expect=[], compare=assert_equal)
