"""Against ONNX Runtime's GatherBlockQuantized and MatMulNBits."""

import os

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import integers, normal
from table_support import assert_decodes, assert_same_floats, assert_sums, on_every_device, put

import rowq

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

ROWS = 9


def run(op, fed, constants, **attributes):
    """One node. Of its inputs, the one called `fed` is given at run time; None is left out."""
    helper, given = onnx.helper, {k: v for k, v in constants.items() if v is not None}
    node = helper.make_node(op, list(given), ["y"], domain="com.microsoft", **attributes)
    x = given.pop(fed)
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info(fed, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(array, name) for name, array in given.items()],
    )
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return session.run(None, {fed: x})[0]


def gather_all(data, scale, zero, bits, group):
    inputs = {"data": data, "rows": np.arange(len(data)), "scale": scale, "zero": zero}
    return run("GatherBlockQuantized", "rows", inputs, bits=bits, block_size=group)


def draw_bytes(*shape, seed=0):
    return integers(0, 256, *shape, dtype=np.uint8, seed=seed)


@on_every_device
@pytest.mark.parametrize(
    ("bits", "columns", "group", "has_zero"),
    [
        (4, 128, 32, False),
        (4, 40, 16, True),
        (4, 76, 128, False),
        (2, 76, 16, True),
        (2, 128, 64, False),
        (8, 75, 32, True),
        (8, 96, 64, False),
    ],
)
def test_gather_of_bytes(bits, columns, group, has_zero, device):
    groups = -(-columns // group)
    data, scale = draw_bytes(ROWS, columns * bits // 8), normal(ROWS, groups)
    zero = draw_bytes(ROWS, -(-groups * bits // 8), seed=1) if has_zero else None
    table = rowq.PackedRows(data, f"ort_int{bits}", columns=columns, scale=scale, zero_point=zero)
    assert table.data is data
    expected = gather_all(data, scale, zero, bits, group)
    assert_decodes(table, expected, device)
    assert_sums(table, expected, device)


@on_every_device
def test_float16_scales_give_float16(device):
    data, scale = draw_bytes(ROWS, 20), normal(ROWS, 3).astype(np.float16)
    table = put(rowq.PackedRows(data, "ort_int4", columns=40, scale=scale), device)
    found = rowq.embedding(table, np.arange(ROWS), out_dtype="float16")
    assert_same_floats(found, gather_all(data, scale, None, 4, 16))


def draw_nibbles(name, *shape, seed=0):
    return (draw_bytes(*shape, seed=seed) % 16).view(getattr(ml_dtypes, name))


def get_run(nibbles):
    """The bytes that a model holds for a tensor of 4 bits."""
    return onnx.numpy_helper.from_array(nibbles).raw_data


@on_every_device
@pytest.mark.parametrize("has_zero", [False, True])
@pytest.mark.parametrize("name", ["int4", "uint4"])
def test_gather_of_odd_rows_of_nibbles(name, has_zero, device):
    data, scale = draw_nibbles(name, ROWS, 75), normal(ROWS, 5)
    zero = draw_nibbles(name, ROWS, 5, seed=1) if has_zero else None
    table = rowq.PackedRows(data, f"onnx_{name}", columns=75, scale=scale, zero_point=zero)
    assert_decodes(table, gather_all(data, scale, zero, 4, 16), device)


def test_runs_of_nibbles_are_read_in_place_unless_rows_start_inside_a_byte():
    def wrap(columns, groups):
        data, zero = draw_nibbles("int4", 8, columns), draw_nibbles("int4", 8, groups, seed=1)
        scale = normal(8, groups)
        options = {"columns": columns, "scale": scale, "zero_point": get_run(zero)}
        table = rowq.PackedRows(get_run(data), "onnx_int4", **options)
        return table, gather_all(data, scale, zero, 4, 16)

    assert_decodes(*wrap(60, 4))
    for columns, groups in ((63, 4), (7, 1), (48, 3)):
        with pytest.raises(ValueError, match="in the middle of a byte"):
            wrap(columns, groups)


@on_every_device
@pytest.mark.parametrize(
    ("bits", "columns", "group", "zeros"),
    [
        (4, 128, 32, None),
        (4, 75, 32, "packed"),
        (4, 75, 16, "float"),
        (4, 32, 32, None),
        (4, 20, 64, None),
        (2, 75, 32, "float"),
        (8, 75, 16, "packed"),
    ],
)
def test_matmul_weights(bits, columns, group, zeros, device):
    groups = -(-columns // group)
    data, scale = draw_bytes(ROWS, groups, group * bits // 8), normal(ROWS * groups)
    zero = {
        None: None,
        "packed": draw_bytes(ROWS * -(-groups * bits // 8), seed=1),
        "float": abs(normal(ROWS * groups, seed=1)) * bits,
    }[zeros]
    inputs = {"a": np.eye(columns, dtype=np.float32), "b": data, "scale": scale, "zero": zero}
    expected = run("MatMulNBits", "a", inputs, K=columns, N=ROWS, bits=bits, block_size=group).T
    table = rowq.PackedRows(data, f"ort_int{bits}", columns=columns, scale=scale, zero_point=zero)
    assert np.shares_memory(table.data, data)
    # As values, since a sum does not keep the sign of a zero.
    assert_array_equal(rowq.embedding(put(table, device), np.arange(ROWS)), expected, strict=True)


@on_every_device
@pytest.mark.parametrize(
    ("bits", "columns", "group", "has_zero", "precision"),
    [
        (4, 1024, 32, False, "float32"),
        (4, 300, 128, True, "float32"),
        (8, 75, 16, True, "float32"),
        (2, 128, 32, False, "float32"),
        (4, 1024, 32, True, "int8"),
        (8, 256, 32, False, "int8"),
    ],
)
def test_matmul(bits, columns, group, has_zero, precision, device):
    """With groups of 32, accuracy level 4 rounds a query as "int8" does."""
    rows, groups = 101, -(-columns // group)
    data, scale = draw_bytes(rows, groups, group * bits // 8), normal(rows * groups)
    zero = draw_bytes(rows * -(-groups * bits // 8), seed=1) if has_zero else None
    x, bias = normal(21, columns, seed=2), normal(rows, seed=3)
    inputs = {"a": x, "b": data, "scale": scale, "zero": zero}
    attributes = {"K": columns, "N": rows, "bits": bits, "block_size": group}
    level = 4 if precision == "int8" else 1
    expected = run("MatMulNBits", "a", inputs, accuracy_level=level, **attributes) + bias

    table = rowq.PackedRows(data, f"ort_int{bits}", columns=columns, scale=scale, zero_point=zero)
    for count in (1, 5, 21):
        found = rowq.linear(x[:count], put(table, device), bias, precision=precision)
        error = np.linalg.norm(np.asarray(found) - expected[:count])
        assert error < 1e-5 * np.linalg.norm(expected[:count]), count


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2", "int8", "uint8"])
def test_it_reads_what_pack_rows_writes(dtype):
    table = rowq.dynamic_quantize(normal(ROWS, 96), dtype=dtype, block=32)
    packed = rowq.pack_rows(table, f"ort_int{dtype[-1]}")
    found = gather_all(packed.data, packed.scale, packed.zero_point, int(dtype[-1]), packed.group)
    assert_same_floats(found, table.dequantize())
