"""ExecuTorch's embedding ops through the backend, against its own definitions of them."""

import pytest
from torch_support import assert_equal, check, check_both, codes, normal, qd, scales, torch

pytest.importorskip("executorch.exir.passes._quant_patterns_and_replacements")

TOKENS = torch.tensor([[3, 0, 29], [7, 7, 1]])
COMPILED = ["compiled: rowq.scaled_embedding_bag"]
RANGES = {"byte": (-128, 127), "4bit": (-8, 7), "2bit": (-2, 1)}


def make_lookup(kind, **options):
    op = getattr(qd, f"embedding_{kind}")
    op = op.dtype if options else op.default
    return lambda table, scale, zero, tokens: op(
        table, scale, zero, *RANGES[kind], tokens, **options
    )


def make_table(kind):
    return codes(30, 8, dtype=torch.int8 if kind == "byte" else torch.uint8)


@pytest.mark.parametrize(("counts", "has_zero"), [((30,), False), ((30, 2), True)], ids=str)
@pytest.mark.parametrize("kind", RANGES)
def test_float32(kind, counts, has_zero):
    inputs = make_table(kind), scales(*counts), normal(*counts) if has_zero else None, TOKENS
    check_both(make_lookup(kind), *inputs, expect=COMPILED, compare=assert_equal)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("4bit", {}), ("4bit", {"dtype": torch.float32}), ("byte", {"dtype": torch.bfloat16})],
    ids=str,
)
def test_half_scales(kind, options):
    inputs = make_table(kind), scales(30, 2).half(), None, TOKENS
    check(make_lookup(kind, **options), *inputs, expect=COMPILED, compare=assert_equal)


def test_half_zero_points_stay():
    inputs = make_table("byte"), scales(30).half(), normal(30).half(), TOKENS
    check(make_lookup("byte"), *inputs, expect=["left: rounds code - zero point to float16"])
