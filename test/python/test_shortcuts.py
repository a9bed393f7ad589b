"""Wherever a kernel or a call takes a shortcut, it gives what the long way does."""

import itertools

import numpy as np
import pytest
from support import assert_pooled, assert_same_bits, integers, normal, values_of
from values.guard import Guarded

import rowq

ROWS = 40


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(("format", "columns"), [("int8", 20), ("int4", 450)])
def test_bags_of_one_row_are_alike_among_other_bags(format, columns, mode):
    table = rowq.quantize_rows(normal(ROWS, columns), format)
    indices = integers(0, ROWS, 103)
    weights = None if mode == "max" else normal(103)

    def pool(offsets):
        options = {"per_sample_weights": weights, "padding_idx": 3, "include_last_offset": True}
        return rowq.embedding_bag(table, indices, np.array(offsets), mode=mode, **options)

    ones = pool(range(2, 101))
    assert_same_bits(pool([*range(2, 101), 103])[:-1], ones)
    # These too have as many rows as bags.
    uneven = pool([*range(2, 50), 51, *range(51, 101)])
    assert_same_bits(np.delete(uneven, [47, 48], 0), np.delete(ones, [47, 48], 0))
    assert not uneven[48].any()


@pytest.mark.parametrize(
    ("indices", "offsets", "message"),
    [([1, 77, 2], [0, 1, 2, 3], "77"), ([1, 2], [1, 2, 3], "3"), ([1, 2], [-1, 0, 1], "-1")],
)
def test_bags_of_one_row_are_checked(indices, offsets, message):
    table = rowq.quantize_rows(normal(ROWS, 8), "int8")
    with pytest.raises((IndexError, ValueError), match=message):
        rowq.embedding_bag(table, indices, offsets, mode="sum", include_last_offset=True)


def draw_features(count):
    lengths = integers(0, 9, count * 3)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    indices = integers(0, ROWS, offsets[-1])
    # Both ends of each table lie against a page that must not be read.
    indices[::3], indices[1::3] = 0, ROWS - 1
    return indices, offsets


@pytest.mark.parametrize("at_start", [False, True])
def test_many_widths_share_code_and_keep_their_bits(at_start):
    widths = [6, 33, 34, 40, 46, 48, 62, 500, 510, 512, 1026]
    tables = []
    for format, width in itertools.product(["int8", "tbe_int4"], widths):
        rows = rowq.quantize_rows(normal(ROWS, width, seed=width), format).data
        guarded = Guarded.read_only(rows, at_start).array
        tables.append(rowq.PackedRows(guarded, format, columns=width))
    tables += [normal(ROWS, width).astype("f2") for width in (36, 44)]
    indices, offsets = draw_features(len(tables))
    weights = normal(len(indices))
    found = rowq.TableBatch(tables, mode="sum")(indices, offsets, weights)

    # Batches of few tables have code for each width.
    parts = []
    for first in range(0, len(tables), 12):
        own = offsets[3 * first : 3 * (first + 12) + 1]
        parts.append(rowq.TableBatch(tables[first : first + 12], mode="sum")(indices, own, weights))
    assert_same_bits(found, np.hstack(parts))


def test_tables_that_share_code_have_their_own_bounds():
    tables = [rowq.quantize_rows(normal(5, width), "int8") for width in range(48, 33, -1)]
    batch = rowq.TableBatch(tables, mode="sum")
    indices, offsets = np.full(len(tables), 4), np.arange(len(tables) + 1)
    assert_same_bits(batch(indices, offsets)[0], np.hstack([t.dequantize()[4] for t in tables]))
    indices[-1] = 5
    with pytest.raises(IndexError, match="5"):
        batch(indices, offsets)


def test_many_kinds_that_share_no_code():
    """Their loops are moved to functions of their own."""
    tables = [rowq.quantize_rows(normal(ROWS, width), "int8") for width in range(1, 8)]
    tables += [rowq.quantize_rows(normal(ROWS, width), "int4") for width in range(1, 22, 2)]
    indices, offsets = draw_features(len(tables))
    found = rowq.TableBatch(tables, mode="sum")(indices, offsets)
    for i, part in enumerate(np.split(found, np.cumsum([t.columns for t in tables])[:-1], 1)):
        own = offsets[3 * i : 3 * i + 4]
        assert_pooled(part, values_of(tables[i]), indices[: own[-1]], own[:-1])


def test_code_stops_growing_with_the_number_of_widths():
    def measure(widths):
        formats = ", ".join(f"#rowq.row_format<tbe_int8, columns = {n}>" for n in widths)
        types = f"tensor<?xi8>, tensor<{len(widths)}x2xi64>, tensor<?xi32>, tensor<?xi32>".split(
            ", "
        )
        result = f"tensor<?x{sum(widths)}xf32>"
        arguments = ", ".join(f"%{name}: {type}" for name, type in zip("teio", types))
        module = rowq.ir.Module(f"""func.func @f({arguments}) -> {result} {{
            %r = rowq.batched_embedding_bag <sum> tables(%t) extents(%e) formats [{formats}]
                features {list(range(len(widths)))} indices(%i) offsets(%o)
                : ({", ".join(types)}) -> {result}
            return %r : {result} }}""")
        return module.emit("linalg", "cpu:x86-64-v3").count("\n")

    assert measure(range(8, 408)) < 1.5 * measure(range(8, 408, 4))


def test_fp8_sums_keep_subnormals_and_nan_in_their_columns():
    fp8 = pytest.importorskip("ml_dtypes").float8_e4m3fn
    # Each code comes in each column.
    codes = np.add.outer(np.arange(256), np.arange(72)).astype(np.uint8).view(fp8)
    bags = np.stack([np.arange(256), integers(0, 256, 256)], 1)
    found = rowq.embedding_bag(rowq.Quantized(codes, 0.25), bags, mode="sum")
    np.testing.assert_array_equal(found, codes.astype(np.float32)[bags].sum(1) / 4)


@pytest.mark.parametrize("format", ["int8", "int4"])
def test_rows_of_one_sign_find_their_extremes(format):
    mixed = normal(4, 150)
    zeros = np.zeros((1, 150), np.float32)
    x = np.vstack([mixed, abs(mixed) + 1, -abs(mixed) - 1, mixed.clip(0), -mixed.clip(0), zeros])
    given = np.stack([x.min(1), x.max(1)], 1)
    found = rowq.quantize_rows(x, format)
    assert_same_bits(found.data, rowq.quantize_rows(x, format, min_max=given).data)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("zero", [0, -77, 2**30 - 1, -(2**30), 2**30, 2**31 - 1, -(2**31)])
def test_int32_mul_is_exact_on_both_sides_of_each_limit(zero, relu):
    sizes = [sign * 2**k + step for k in range(32) for sign in (1, -1) for step in (-1, 0, 1)]
    # Whole pieces have one pair of sizes, since a piece takes one way or the other.
    x, y = (np.repeat(side, 16) for side in np.array(list(itertools.product(sizes, sizes[::5]))).T)
    x, y = (x + zero).astype(np.int32), y.astype(np.int32)
    product = (x.astype(np.int64) - zero) * y
    for scale, out_zero in itertools.product(
        [2.0**-33, 2.0**-30, 0.9, 1.0, 3e5, 2.0**40], [5, zero]
    ):
        sides = rowq.Quantized(x, 1.0, zero), rowq.Quantized(y, 1.0, 0)
        found = rowq.mul(*sides, out_scale=scale, out_zero_point=out_zero, relu=relu)
        exact = np.rint(product.astype("f4") * (1 / np.float32(scale))).astype("f8") + out_zero
        exact = exact.clip(out_zero if relu else -(2**31), 2**31 - 1)
        assert_same_bits(found.codes, exact.astype(np.int32))


@pytest.mark.parametrize("shape", [(3, 5, 7), (105,), (1, 1), (0, 4), ()], ids=str)
def test_a_warm_call_gives_what_the_first_does(shape):
    x = np.asarray(normal(*shape), np.float32)
    expected = np.asarray(np.rint(x * np.float32(8)) + 3, np.int8)
    squares = np.asarray(np.rint((expected - 3.0) ** 2 / 16) - 1, np.int8)
    for _ in range(2):
        codes = rowq.quantize(x, 0.125, 3, dtype="int8")
        assert_same_bits(codes.codes, expected)
        assert_same_bits(rowq.mul(codes, codes, out_scale=0.25, out_zero_point=-1).codes, squares)
    with pytest.raises(ValueError, match="out_zero_point must be in"):
        rowq.mul(codes, codes, out_scale=0.25, out_zero_point=128)
    with pytest.raises(ValueError, match="out_scale must be positive"):
        rowq.mul(codes, codes, out_scale=-0.25, relu=True)
    with pytest.raises(ValueError, match=r"got 0\.0"):
        rowq.quantize(x, 0.0, 3, dtype="int8")
