"""Inner loops keep their vectors in registers."""

import re

import pytest

import rowq

from .cases import PRESETS, bag, case, dequantize_rowwise, grid, mul, quantize, quantize_rowwise

TABLE = {f"static_{size}": False for size in ("rows", "bags", "length")} | {"round_table": "f32"}
PLAIN_BAG = TABLE | {"table": "rowwise", "stored": "packed", "align": 1}
SUMS = grid(bag, format=PRESETS, columns=[36, 128, 520], mode="sum", **PLAIN_BAG)
CASES = [
    *SUMS,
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
    """The text of each, by the comments that LLVM puts on blocks, and whether it has siblings."""
    blocks = re.split(r"^(?=\.LBB\w+:|// %bb\.\d+:)", assembly, flags=re.M)
    for header in blocks:
        if "This Inner Loop Header" in header:
            name = re.match(r"\.L(\w+)", header)[1]
            body = "".join(block for block in blocks if f"Header={name} " in block)
            around = [block for block in blocks if f"Child Loop {name} " in block]
            yield header + body, all(block.count("Child Loop") > 1 for block in around)


def find_spills(ir, in_parts=False):
    """The sum of a very long bag has a loop of its own, which is alone in one over its parts."""
    assembly = rowq.ir.Module(ir).emit("asm", "cpu:aarch64")
    sums = bool(re.search("embedding_bag <(sum|mean)>", ir))
    loops = [
        loop
        for loop, has_siblings in find_inner_loops(assembly)
        if re.search(r"\bv\d+\.4s", loop) and in_parts == (sums and not has_siblings)
        # A loop over bags of one row accumulates nothing.
        if not (sums and re.search(r"^\s*st\w+\s+[q{][^/\n]*$", loop, re.M))
    ]
    assert loops, "no such inner loop uses NEON"
    return re.findall(r"^\s*\w+\s+[qds]\d+.*(?:Spill|Reload)", "".join(loops), re.M)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.seed)
def test_neon_loop_spills_no_vector(case):
    assert find_spills(case.generate(0)[0].text) == []


@pytest.mark.parametrize("case", SUMS, ids=lambda case: case.seed)
def test_totals_of_a_long_bag_crowd_out_few_vectors(case):
    assert len(find_spills(case.generate(0)[0].text, in_parts=True)) <= 6


def test_too_many_accumulators_do_spill():
    assert find_spills("""
        func.func @f(%table: tensor<?x256xf32>, %i: tensor<?x?xi32>) -> tensor<?x256xf32> {
          %0 = rowq.embedding_bag <sum> %table indices(%i)
              {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16, unroll = 16>}
              : (tensor<?x256xf32>, tensor<?x?xi32>) -> tensor<?x256xf32>
          return %0 : tensor<?x256xf32>
        }""")
