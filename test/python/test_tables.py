"""What every kind of table can do."""

import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import (
    W,
    assert_pooled,
    assert_same_bits,
    integers,
    kernels_made,
    normal,
    ragged,
    to_numpy,
)
from table_support import assert_decodes, on_every_device, put, with_sizes

import rowq
from rowq import _extents

ROWS = 12


def draw_bytes(*shape):
    return integers(0, 256, *shape, dtype=np.uint8)


def draw_codes(rows, columns=24):
    return integers(-8, 8, rows, columns, dtype=np.int8)


#: Each makes a table of so many rows.
KINDS = {
    "int4": lambda n: rowq.quantize_rows(normal(n, 7), "int4", align=4),
    "q4_1": lambda n: rowq.quantize_rows(normal(n, 64), "q4_1"),
    "floats": lambda n: rowq.Table.of(normal(n, 5).astype("f2")),
    "row codes": lambda n: rowq.quantize_rows(normal(n, 7), "int4", packed=False),
    "fp8 codes": lambda n: rowq.quantize_rows(normal(n, 7), "fp8", packed=False),
    "per tensor": lambda n: rowq.Quantized(draw_codes(n), 0.3, 2),
    "per channel": lambda n: rowq.Quantized(draw_codes(n), normal(1, 24)),
    "per 4 rows": lambda n: rowq.Quantized(draw_codes(n), normal(n // 4, 2), draw_codes(n // 4, 2)),
    "short group": lambda n: rowq.dynamic_quantize(normal(n, 40), dtype="uint4", block=16),
    "fp4": lambda n: rowq.quantize(normal(n, 6), 0.5, dtype="float4_e2m1fn"),
    "executorch": lambda n: rowq.pack_rows(
        rowq.Quantized(draw_codes(n), normal(n, 2), 1, dtype="int4", group_size=16), "et_int4"
    ),
    "ort": lambda n: rowq.PackedRows(
        draw_bytes(n, 3, 8),
        "ort_int4",
        columns=40,
        scale=normal(n, 3).astype("f2"),
        zero_point=draw_bytes(n, 2),
    ),
    "nvfp4": lambda n: rowq.PackedRows(
        draw_bytes(n, 16), "nvfp4", columns=32, scale=draw_bytes(n, 2) % 127, tensor_scale=0.1
    ),
    "mlx": lambda n: rowq.PackedRows(
        draw_bytes(n, 24).view("u4"), "mlx_int3", columns=64, scale=normal(n, 2), bias=normal(n, 2)
    ),
}


@pytest.fixture(params=KINDS)
def table(request):
    return KINDS[request.param](ROWS)


def test_comes_apart_and_together(table):
    description, arrays = json.loads(json.dumps(table.describe())), table.arrays()
    assert next(iter(arrays)) == "data"
    assert all(isinstance(array, np.ndarray) for array in arrays.values())
    assert table.nbytes == sum(array.nbytes for array in arrays.values() if array.ndim)
    again = rowq.Table.from_arrays(description, arrays)
    assert again.arrays()["data"] is arrays["data"]
    for copy in (again, pickle.loads(pickle.dumps(table)), table.map_arrays(np.copy)):
        assert (type(copy), copy.describe(), len(copy)) == (type(table), description, ROWS)
        assert_same_bits(copy.dequantize(), table.dequantize())


def to_tensor(array):
    torch = pytest.importorskip("torch")
    raw = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return raw.view(getattr(torch, array.dtype.name))


def test_in_torch(table):
    torch = pytest.importorskip("torch")
    moved = table.map_arrays(to_tensor)
    assert all(isinstance(array, torch.Tensor) for array in moved.arrays().values())
    again = rowq.Table.from_arrays(moved.describe(), moved.arrays())
    assert_same_bits(again[4:8].dequantize(), table.dequantize()[4:8])


def test_numpy_takes_a_table_for_one_object():
    tables = [KINDS["int4"](2), KINDS["per tensor"](2)]
    assert np.array(tables, object).tolist() == tables


def test_descriptions():
    assert KINDS["int4"](1).describe() == {"format": "int4", "columns": 7, "align": 4}
    expected = {"format": "ort_int4", "columns": 40, "align": 8, "group": 16}
    assert KINDS["ort"](1).describe() == expected
    assert list(KINDS["per channel"](1).arrays()) == ["data", "scale"]


@on_every_device
def test_slices(table, device):
    values = table.dequantize()
    assert_decodes(put(table, device)[4:-4], values[4:8], device)
    assert np.shares_memory(table[4:].arrays()["data"], table.arrays()["data"])
    for rows in (slice(None), slice(8, 99), slice(8, 4)):
        assert_same_bits(put(table, device)[rows].dequantize(), values[rows])


def test_a_stack_of_matrices():
    scale = normal(4, 3, 2)
    for table in (
        rowq.PackedRows(draw_bytes(4, 3, 16), "ort_int4", columns=32, scale=scale),
        rowq.Quantized(draw_codes(12).reshape(4, 3, 24), scale[:2]),
        rowq.quantize_rows(normal(4, 3, 7), "int4", packed=False),
    ):
        values = table.dequantize()
        assert_same_bits(table.dequantize(out=np.empty_like(values)), values)
        assert_same_bits(table[2:].dequantize(), values[2:])
        assert_decodes(table[-1], values[3])
        with pytest.raises(IndexError, match="index 4 is out of range for 4"):
            table[4]
        with pytest.raises(ValueError, match="table must have 2 dimensions"):
            rowq.embedding(table, [0])


def check_batch(batch, tables, mode):
    indices, offsets = ragged(ROWS, len(tables) * 5)
    offsets = np.append(offsets, len(indices))
    parts = np.split(to_numpy(batch(indices, offsets)), np.cumsum(batch.widths)[:-1], axis=1)
    for feature, (table, part) in enumerate(zip(tables, parts, strict=True)):
        *starts, end = offsets[5 * feature : 5 * feature + 6]
        assert_pooled(part, with_sizes(table.dequantize()), indices[:end], starts, mode)


# Lavapipe takes minutes to compile all kinds as one shader.
@on_every_device
@pytest.mark.parametrize(("part", "mode"), list(enumerate(["sum", "max", "mean", "sum"])))
def test_kinds_mix_in_a_batch(part, mode, device):
    tables = [make(ROWS) for make in list(KINDS.values())[part::4]]
    batch = pickle.loads(pickle.dumps(rowq.TableBatch(tables, mode=mode)))
    check_batch(put(batch, device), tables, mode)
    if device == "cuda":
        check_batch(rowq.TableBatch([put(t, device) for t in tables], mode=mode), tables, mode)


def test_a_batch_of_tensors():
    tables = [make(ROWS).map_arrays(to_tensor) for make in KINDS.values()]
    batch = rowq.TableBatch(tables, mode="sum")
    tables[-1].bias.share_memory_().add_(1)
    check_batch(batch, tables, "sum")


def test_views_of_one_buffer():
    tables = [make(ROWS) for make in KINDS.values()]
    formats = [table._as_packed().row_format for table in tables]
    extents, size = _extents.lay_out(formats, [ROWS] * len(tables), 16)
    buffer = np.zeros(size, np.uint8)
    views = [_extents.view_table(buffer, *pair) for pair in zip(formats, extents)]
    for view, table in zip(views, tables):
        for name, array in table._as_packed().arrays().items():
            view.arrays()[name][...] = array
    for view, table in zip(views, tables):
        assert np.shares_memory(view.data, buffer)
        assert_same_bits(view[4:].dequantize(), table.dequantize()[4:])


def test_a_batch_reads_scales_in_place():
    table = KINDS["ort"](ROWS)
    batch = rowq.TableBatch([W, table], mode="sum")
    table.scale[:] *= 2
    assert_array_equal(batch([0, 3], [0, 1, 2])[0, 4:], table.dequantize()[3])

    memory = np.ones((2, 24), np.float32)
    batch = rowq.TableBatch([rowq.Quantized(draw_codes(2), memory)], mode="sum")
    with pytest.raises(ValueError, match="out overlaps table 0"):
        batch([0], [0, 1], out=memory[1:])


@pytest.mark.parametrize(("first", "columns"), [(1, 26), (3, 28)])
@pytest.mark.parametrize("is_shared", [False, True])
def test_no_row_count_compiles_a_batch(is_shared, first, columns):
    columns += 4 * is_shared

    def run(n):
        scale = np.ones((1 if is_shared else n, 2), "f4")
        codes = rowq.Quantized(np.ones((n, columns), "i1"), scale)
        blocks = rowq.PackedRows(np.zeros((n + 1, 18), "u1"), "q4_0", columns=32)[1:]
        found = rowq.TableBatch([codes, blocks], mode="sum", bounds="skip")([0, 0], [0, 1, 2])
        assert (found[0, :columns] == min(n, 1)).all()

    run(first)
    before = kernels_made()
    for count in (0, 1, 2, 16):
        run(count)
    assert kernels_made() == before


def test_pickles_of_version_0_1_load():
    old = pickle.loads((Path(__file__).parent / "released/tables-0.1.0.pickle").read_bytes())
    for name in ("packed", "codes"):
        assert_decodes(old[name][1:], W[1:])
    for name in ("quantized", "executorch"):
        assert_decodes(old[name], np.float32([[-4.5, 3, 4, -8]]))
    assert old["format"] == rowq.RowFormat("int8", 4)
    assert_array_equal(old["batch"]([1, 2], [0, 1, 2]), [[*W[1], *W[2]]])
    assert_array_equal(old["buffer"]([1], [0, 1]), W[1:2])


def rebuild(description, **arrays):
    return rowq.Table.from_arrays(description, {"data": draw_bytes(2, 12), **arrays})


INT8 = {"format": "int8", "columns": 4}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: KINDS["int4"](4)[::2], ValueError, "step 1, got 2"),
        (lambda: KINDS["int4"](4)[1], TypeError, "slice of its rows, got 1"),
        (lambda: KINDS["int4"](4)[[1, 2]], TypeError, "rowq.embedding"),
        (lambda: KINDS["per 4 rows"](8)[2:], ValueError, "4 rows share each scale.* 2:8"),
        (lambda: rowq.Quantized([1, 2], 1.0)[:1], ValueError, r"got \(2,\)"),
        (lambda: list(KINDS["int4"](4)), TypeError, "not iterable"),
        (lambda: rowq.quantize_rows(KINDS["int4"](4), "int8"), TypeError, "x must be an array"),
        (lambda: rowq.Table.of(np.int8([[1]])), TypeError, "got int8"),
        (lambda: rebuild("int8"), TypeError, "description must be a dict"),
        (lambda: rebuild({"kind": "other"}), ValueError, "got 'other'"),
        (lambda: rebuild({"format": "int8"}), ValueError, "must have format, columns"),
        (lambda: rebuild(INT8 | {"bits": 4}), ValueError, "'bits'"),
        (lambda: rebuild(INT8, scales=W), ValueError, "'scales'"),
        (lambda: rebuild(INT8, bias=W.astype(ml_dtypes.bfloat16)), ValueError, "no separate bias"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
