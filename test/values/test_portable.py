"""The portable linalg of every op, through each compiler that is promised to take it."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import rowq

from . import targets, upstream
from .cases import FAULTS, MAIN, REFUSED

ROOT = Path(__file__).resolve().parents[2]
OPS = re.findall(r"^### `(rowq\.\w+)`", (ROOT / "docs/ops.md").read_text(), re.M)
HOSTS = ["upstream", "iree", "portable"]
BAG = (ROOT / "examples/embedding_bag.mlir").read_text().replace("@lookup", "@main")


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@functools.cache
def find_case(op):
    """The first case that is this op alone."""
    for case in MAIN:
        if [line.split(" = ")[1].split()[0] for line in case.generate(0)[0].ops] == [op]:
            return case
    raise AssertionError(f"no case has {op} alone")


def test_the_reference_lists_the_ops():
    assert {"rowq.quantize", "rowq.scaled_topk"} <= set(OPS)


@pytest.mark.parametrize("target", HOSTS, indirect=True)
@pytest.mark.parametrize("op", OPS)
def test_op(op, target, expect_pass):
    expect_pass(find_case(op), target)


@pytest.mark.parametrize("target", ["iree"], indirect=True)
@pytest.mark.parametrize("refused", REFUSED, ids=lambda case: case.seed)
def test_what_iree_once_refused(refused, target, expect_pass):
    expect_pass(refused, target)


@pytest.mark.parametrize("target", ["upstream:stripped"], indirect=True)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda case: case.seed)
def test_nothing_is_read_through_bad_input_without_assertions(fault, target, expect_pass):
    expect_pass(fault, target)


@pytest.mark.parametrize("target", HOSTS, indirect=True)
def test_example(target):
    values = 3.3 * (1 + np.random.default_rng(0).standard_normal((50, 128), np.float32) / 1000)
    table = rowq.quantize_rows(values, "int4")
    function = targets.load(BAG, target)

    def pool(indices, offsets):
        return function([table.data.view(np.int8), np.int32(indices), np.int32(offsets)])[0]

    # One running f32 sum of so many like rows is wrong in its fourth digit.
    ids = np.arange(200_001) % 50
    exact = np.bincount(ids) @ table.dequantize().astype(np.float64)
    np.testing.assert_allclose(pool(ids, [0])[0], exact, rtol=3e-5)

    # An index outside every bag is not looked at.
    np.testing.assert_array_equal(pool([50, 7], [1])[0], table.dequantize()[7])
    for indices, offsets in [([7, 50], [0]), ([-1], [0]), ([7], [2]), ([7, 7], [1, 0])]:
        with pytest.raises(ValueError, match=r"assertion|out of range"):
            pool(indices, offsets)


@pytest.mark.parametrize("target", ["upstream"], indirect=True)
def test_a_leak_is_noticed(target, monkeypatch):
    monkeypatch.setattr(upstream, "BUFFERIZE", upstream.BUFFERIZE[:1])
    call = upstream.load(BAG, "", rowq.compile(BAG, "interpreter")["main"])
    with pytest.raises(AssertionError, match="holds 2 blocks, not 1"):
        call([np.zeros((1, 68), np.int8), np.int32([0]), np.int32([0])], at_start=False)


@pytest.mark.parametrize("target", ["portable"], indirect=True)
def test_imported_quant_ops(target):
    codes = "tensor<1x!quant.uniform<i8:f32, 1.0>>"
    text = f"""func.func @f(%x: tensor<1xf32>) -> tensor<1xf32> {{
      %q = quant.qcast %x : tensor<1xf32> to {codes}
      %y = quant.dcast %q : {codes} to tensor<1xf32>
      return %y : tensor<1xf32>
    }}"""
    assert rowq.compile(upstream.lower(text))(np.float32([2.7])).tolist() == [3]


@pytest.mark.parametrize("target", ["portable"], indirect=True)
def test_a_batch_has_code_for_each_format_and_not_each_table(target):
    def count_lines(tables):
        formats = [
            f"#rowq.row_format<tbe_int{4 << i % 2}, columns = {8 + i % 2 * 4}>"
            for i in range(tables)
        ]
        types = f"tensor<?xi8>, tensor<{tables}x2xi64>, tensor<?xi32>, tensor<?xi32>"
        arguments = ", ".join(f"%{i}: {type}" for i, type in enumerate(types.split(", ")))
        result = f"tensor<?x{10 * tables}xf32>"
        return upstream.lower(f"""func.func @f({arguments}) -> {result} {{
          %r = rowq.batched_embedding_bag <sum> tables(%0) extents(%1)
              formats [{", ".join(formats)}] features {list(range(tables))}
              indices(%2) offsets(%3) : ({types}) -> {result}
          return %r : {result}
        }}""").count("\n")

    assert count_lines(1000) < count_lines(10) + 10
