"""What torch-mlir emits for lookups, products and quantizes becomes one op."""

import pytest
from front_ends import BAGS, LENGTH, check, export_with_torch_mlir
from torch_spellings import CASES, MEAN, SUM


@pytest.mark.parametrize("name", CASES)
def test_static_sizes(name):
    op, function = CASES[name]
    check(export_with_torch_mlir(function), op)


# A view to two dynamic sizes is a `tensor.reshape`, which ends the search for the gather.
RESHAPED = ("flattened indices", "late, groups", "late, nibbles", "weights by einsum")


@pytest.mark.parametrize("name", [name for name in CASES if name not in RESHAPED])
def test_dynamic_sizes(name):
    op, function = CASES[name]
    # The mean of no rows is NaN here and 0 in a bag, so the division stays.
    check(export_with_torch_mlir(function, is_dynamic=True), SUM if op == MEAN else op, op == MEAN)


@pytest.mark.parametrize("name", ["negative indices", "late, bias", "ragged, nibbles", "weights"])
@pytest.mark.parametrize("ones", [{BAGS, 5}, {LENGTH}, {BAGS, LENGTH, 5, 11}], ids=str)
def test_one_bag_or_one_index(name, ones):
    """torch-mlir folds the loops of size 1 away. There are 5 offsets and 11 tokens."""
    op, function = CASES[name]
    check(export_with_torch_mlir(function, ones=ones), op)
