"""Products on an ARM CPU that has dot instructions, which the usual emulated one lacks."""

import pytest

import rowq

from .cases import ROUNDED, grid, matmul

CASES = grid(
    matmul, preset=["q8_0", "q4_0"], blocks=3, round_table="f32", **ROUNDED | {"precision": "int8"}
)


@pytest.mark.parametrize("target", ["qemu:neoverse-n1"], indirect=True)
@pytest.mark.parametrize("product", CASES, ids=lambda case: case.seed)
def test_sdot_gives_the_right_scores(product, target, expect_pass):
    assert "sdot" in rowq.ir.Module(product.generate(0)[0].text).emit("asm", "cpu:neoverse-n1")
    expect_pass(product, target)
