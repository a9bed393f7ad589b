"""Code stays small up to the limits, and what is past them is refused."""

import pytest

import rowq

from .data import Format

TARGETS = ["cpu:x86-64-v3", "cuda:sm_90"]
MOST_COLUMNS, MOST_FEATURES, MOST_RANK = 2**24, 2**16, 8


def function(op, operands, result):
    """A function of one op, whose text names the operands %0, %1 and so on."""
    arguments = ", ".join(f"%{i}: tensor<{type}>" for i, type in enumerate(operands))
    types = ", ".join(f"tensor<{type}>" for type in operands)
    return f"""func.func @f({arguments}) -> tensor<{result}> {{
        %r = {op} : ({types}) -> tensor<{result}>
        return %r : tensor<{result}> }}"""


def wide_bag(columns):
    format = Format("int4", columns)
    op = f"rowq.scaled_embedding_bag <sum> %0 format {format} indices(%1)"
    return function(op, [f"?x{format.row_bytes}xi8", "?x?xi32"], f"?x{columns}xf32")


def wide_quantize(columns):
    format = Format("int4", columns)
    op = f"rowq.quantize_rowwise {format} %0"
    return function(op, [f"?x{columns}xf32"], f"?x{format.row_bytes}xi8")


def wide_dequantize(columns):
    format = Format("tbe_int2", columns, align=4096)
    op = f"rowq.dequantize_rowwise {format} %0"
    return function(op, [f"?x{format.row_bytes}xi8"], f"?x{columns}xf32")


def wide_groups(columns):
    op = "rowq.dequantize <i8> %0, %1 block [1, 32]"
    return function(op, [f"?x{columns}xi8", f"?x{columns // 32}xf32"], f"?x{columns}xf32")


def batch(tables):
    formats = [Format("tbe_int8", 32), Format("tbe_int4", 64)] * (tables // 2)
    op = f"""rowq.batched_embedding_bag <sum> tables(%0) extents(%1)
        formats [{", ".join(f"#rowq.row_format{format}" for format in formats)}]
        features {list(range(tables))} indices(%2) offsets(%3)"""
    return function(op, ["?xi8", f"{tables}x2xi64", "?xi32", "?xi32"], f"?x{48 * tables}xf32")


def deep_quantize(rank):
    shape = "?x" * rank
    op = f"rowq.quantize <i8> %0, %1 block {[2] * rank}"
    return function(op, [f"{shape}f32", f"{shape}f32"], f"{shape}i8")


def count_instructions(ir, target):
    lines = rowq.ir.Module(ir).emit("asm", target).splitlines()
    return sum(line.startswith("\t") and line[1:2] != "." for line in lines)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("make", [wide_bag, wide_quantize, wide_dequantize, wide_groups])
def test_wide_rows_loop(make, target):
    usual = count_instructions(make(8192), target)
    for columns in (65536, MOST_COLUMNS):
        assert 0 < count_instructions(make(columns), target) < 1.5 * usual


@pytest.mark.parametrize("target", TARGETS)
def test_more_tables_add_no_code(target):
    assert count_instructions(batch(MOST_FEATURES), target) < 1.5 * count_instructions(
        batch(10), target
    )


@pytest.mark.parametrize("target", TARGETS)
def test_rank_adds_little_code(target):
    usual = count_instructions(deep_quantize(2), target)
    assert count_instructions(deep_quantize(MOST_RANK), target) < 4 * usual


@pytest.mark.parametrize(
    ("make", "size", "limit"),
    [
        (wide_bag, MOST_COLUMNS + 1, MOST_COLUMNS),
        (batch, MOST_FEATURES + 2, MOST_FEATURES),
        (deep_quantize, MOST_RANK + 1, MOST_RANK),
    ],
)
def test_past_a_limit_the_verifier_refuses(make, size, limit):
    with pytest.raises(rowq.CompileError, match=rf"expected.* {limit}\b.*found"):
        rowq.ir.Module(make(size))
