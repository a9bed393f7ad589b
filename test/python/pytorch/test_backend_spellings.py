"""The torch.compile backend fuses the lookups and products that an export does."""

import pytest
from front_ends import get_arrays
from torch_spellings import CASES
from torch_support import Function, assert_close, run_compiled, torch

import rowq

# A table of floats stays with PyTorch, and quantizes have rules of their own.
NAMES = [
    name
    for name, (op, _) in CASES.items()
    if ("bag" in op or "matmul" in op) and not name.startswith("plain")
]


def get_inputs(function):
    return tuple(map(torch.from_numpy, get_arrays(function)))


def assert_is_one_kernel(report):
    assert [finding.status for finding in report] == ["fused"], str(report)
    assert "table not fused" not in str(report)


@pytest.mark.parametrize("name", NAMES)
def test_is_one_kernel(name):
    _, function = CASES[name]
    inputs = get_inputs(function)
    found, report = run_compiled(function, *inputs)
    assert_close(found, function(*inputs))
    assert_is_one_kernel(report)


@pytest.mark.parametrize("name", ["late, bias", "mean", "max", "weights", "nibbles"])
def test_dynamic_batches(name):
    _, function = CASES[name]
    inputs = get_inputs(function)
    for tensor in inputs:
        if tensor.shape[0] < 10:
            torch._dynamo.mark_dynamic(tensor, [0, 1])
    found, report = run_compiled(function, *inputs)
    assert_close(found, function(*inputs))
    assert_is_one_kernel(report)


@pytest.mark.parametrize(
    "name", ["late, bias", "max", "nibbles", "product, nibbles", "product, with a bias"]
)
def test_exported_program(name):
    _, function = CASES[name]
    inputs = get_inputs(function)
    with torch.no_grad(), rowq.torch.explain() as report:
        lowered = rowq.torch.lower(torch.export.export(Function(function), inputs))
        assert_close(lowered(*inputs), function(*inputs))
    assert_is_one_kernel(report)


def test_names_a_bad_index():
    _, function = CASES["late, bias"]
    *tables, ids = get_inputs(function)
    with pytest.raises(IndexError, match="index 153 at position 0 is out of range for 53 rows"):
        run_compiled(function, *tables, torch.full_like(ids, 153))
