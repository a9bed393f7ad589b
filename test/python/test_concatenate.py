"""`rowq.concatenate`."""

import numpy as np
import pytest
from sample_tables import CODES, MAKERS
from support import assert_same_bits, normal, to_numpy
from table_support import on_every_device, put

import rowq


@pytest.mark.parametrize("name", MAKERS)
def test_slices_join_to_a_copy_of_their_table(name):
    table = MAKERS[name]()
    joined = rowq.concatenate([table[:0], table[:1], table[1:4], table[4:]])
    assert (type(joined), joined.describe()) == (type(table), table.describe())
    assert joined.arrays().keys() == table.arrays().keys()
    for found, expected in zip(joined.arrays().values(), table.arrays().values()):
        assert_same_bits(found, expected)
        assert not (found.ndim and np.shares_memory(found, expected))


def with_scale(rows, scale, zero=0):
    return rowq.Quantized(CODES[:rows], np.asarray(scale, np.float32), zero)


@pytest.mark.parametrize(
    "tables",
    [
        [with_scale(6, normal(1, 40)), with_scale(4, normal(1, 40, seed=1))],
        [with_scale(6, normal(3, 2)), with_scale(3, normal(3, 2)), with_scale(4, normal(1, 2))],
        [with_scale(2, [[0.5]], [[1]]), with_scale(2, [[0.5]], [[2]])],
        [rowq.quantize_rows(normal(n, 3, 8), "int4") for n in (1, 2)],
        [normal(2, 5), normal(3, 5)],
    ],
    ids=["channels", "blocks of rows", "zero points", "stacks", "floats"],
)
def test_no_value_changes(tables):
    expected = np.concatenate([rowq.Table.of(table).dequantize() for table in tables])
    assert_same_bits(rowq.concatenate(tables).dequantize(), expected)


@on_every_device
def test_on_a_device(device):
    table = MAKERS["codes in groups"]()
    joined = rowq.concatenate([put(table, device), put(table[:2], device)])
    assert type(joined.codes) is type(put(table, device).codes)
    assert_same_bits(joined.dequantize(), table.dequantize()[[*range(6), 0, 1]])


def test_the_first_table_decides_the_library():
    torch = pytest.importorskip("torch")
    table = rowq.dynamic_quantize(torch.randn(3, 8), dtype="float8_e5m2", scheme="absmax", block=4)
    other = table.map_arrays(lambda a: rowq._places.place_of(a).to_numpy(a))
    for first, second in ((table, other), (other, table)):
        joined = rowq.concatenate([first, second])
        assert type(joined.codes) is type(joined.scale) is type(first.codes)
        assert_same_bits(joined.dequantize(), np.tile(to_numpy(table.dequantize()), (2, 1)))


def packed(format, columns=8, **options):
    return rowq.quantize_rows(normal(2, columns), format, **options)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (list, ValueError, "at least 1 table"),
        (lambda: packed("int8"), TypeError, "list of tables, got <PackedRows"),
        (lambda: [packed("int8"), None], TypeError, "table 1 must be an array"),
        (lambda: [packed("int8"), packed("tbe_int8")], ValueError, "table 1 has .*tbe_int8"),
        (lambda: [packed("int8"), packed("int8", align=16)], ValueError, "'align': 16"),
        (lambda: [packed("int8"), packed("int8", 9)], ValueError, r"shape \(2, 9\), and table 0"),
        (lambda: [normal(8)], ValueError, "2 or more dimensions"),
        (lambda: [with_scale(2, 0.5), with_scale(2, 0.25)], ValueError, "scale, .* table 1 is not"),
        (lambda: [with_scale(2, 1, 1), with_scale(2, 1, 2)], ValueError, "share its zero_point"),
        (lambda: [with_scale(2, 1), with_scale(2, normal(2, 1))], ValueError, r"float32\[1\]"),
        (lambda: [packed("int8"), put(packed("int8"), "vulkan")], ValueError, "1 is on vulkan"),
    ],
)
def test_tables_that_do_not_fit(make, error, message):
    with pytest.raises(error, match=message):
        rowq.concatenate(make())
