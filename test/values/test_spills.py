"""Inner loops keep their vectors in registers."""

import re

import pytest

import rowq

from .cases import PRESETS, bag, case, dequantize_rowwise, grid, mul, quantize, quantize_rowwise

TABLE = {f"static_{size}": False for size in ("rows", "bags", "length")} | {"round_table": "f32"}
PLAIN_BAG = TABLE | {"table": "rowwise", "stored": "packed", "align": 1}
CASES = [
    *grid(bag, format=PRESETS, columns=[36, 128, 520], mode="sum", **PLAIN_BAG),
    *grid(bag, format=["int8", "int4"], columns=128, mode=["mean", "max"], **PLAIN_BAG),
    *grid(
        bag,
        table="affine",
        code=["i8", "e4m3"],
        packed=False,
        scaling="tensor",
        columns=128,
        **TABLE,
    ),
    *grid(quantize_rowwise, format=["int8", "int4", "fp8"], columns=[128, 1024], input="f32"),
    *grid(dequantize_rowwise, format=["int8", "int4", "fp8"], columns=1024),
    *grid(quantize, code=["i8", "e4m3"], granularity="tensor", rank=1, static_columns=False),
    *case(mul, code="i8", rank=1, static_columns=False, broadcast0=None),
]


def find_inner_loops(assembly):
    """The text of each, by the comments that LLVM puts on blocks."""
    blocks = re.split(r"^(?=\.LBB\w+:|// %bb\.\d+:)", assembly, flags=re.M)
    for header in blocks:
        if "This Inner Loop Header" in header:
            name = re.match(r"\.L(\w+)", header)[1]
            yield header + "".join(block for block in blocks if f"Header={name} " in block)


def find_spills(ir):
    assembly = rowq.ir.Module(ir).emit("asm", "cpu:aarch64")
    loops = [loop for loop in find_inner_loops(assembly) if re.search(r"\bv\d+\.4s", loop)]
    assert loops, "no inner loop uses NEON"
    return re.findall(r"^\s*\w+\s+[qds]\d+.*(?:Spill|Reload)", "".join(loops), re.M)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.seed)
def test_neon_loop_spills_no_vector(case):
    assert find_spills(case.generate(0)[0].text) == []


def test_too_many_accumulators_do_spill():
    assert find_spills("""
        func.func @f(%table: tensor<?x256xf32>, %i: tensor<?x?xi32>) -> tensor<?x256xf32> {
          %0 = rowq.embedding_bag <sum> %table indices(%i)
              {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16, unroll = 16>}
              : (tensor<?x256xf32>, tensor<?x?xi32>) -> tensor<?x256xf32>
          return %0 : tensor<?x256xf32>
        }""")
