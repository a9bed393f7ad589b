"""Small inputs that other implementations get wrong, with results worked out on paper."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import W, to_numpy

import rowq
from rowq import ir


@pytest.fixture(params=["numpy", "torch", "cuda"])
def put(request):
    """Makes an array in one library, on one device."""
    if request.param == "numpy":
        return lambda values, dtype: np.array(values, dtype)
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    device = "cuda" if request.param == "cuda" else "cpu"
    return lambda values, dtype: torch.from_numpy(np.array(values, dtype)).to(device)


@pytest.fixture
def bag(put):
    table = rowq.quantize_rows(put(W, "f4"), "int8")

    def run(indices, offsets, mode="sum", table=table, **options):
        return rowq.embedding_bag(
            table, put(indices, "i8"), put(offsets, "i8"), mode=mode, **options
        )

    return run


def check(found, expected):
    assert to_numpy(found).tolist() == expected


def test_int8_row(put):
    rows = rowq.quantize_rows(put(W, "f4"), "int8")
    check(rows.data[1], [0, 255, 2, 3, 0, 0, 128, 63, 0, 0, 128, 63])
    check(rows.dequantize(), W.tolist())


def test_int4_row(put):
    check(rowq.quantize_rows(put([0, 7, 15, 2], "f4"), "int4").data, [112, 47, 0, 60, 0, 0])


def test_mean(bag):
    check(bag([0, 1, 2, 3], [0, 2], "mean"), [[0.5, 133, 11.5, 129.5], [-1.5, 1, 253.5, 53.5]])


def test_max(bag):
    check(bag([0, 1, 2, 3], [0, 2], "max"), [[1, 256, 20, 255], [2, 2, 257, 100]])


def test_padding_is_not_counted(bag):
    check(bag([0, 1, 2], [0], "mean", padding_idx=1), [[-2.5, 5, 135, 131]])


def test_empty_bags_at_both_ends(bag):
    check(bag([2, 3], [0, 0, 2], "mean"), [[0] * 4, [-1.5, 1, 253.5, 53.5], [0] * 4])


def test_no_indices(bag):
    check(bag([], [0, 0]), [[0] * 4] * 2)


def test_decreasing_offset(bag):
    with pytest.raises(IndexError, match="offset 1 at position 2"):
        bag([0, 1, 2], [0, 2, 1])
        rowq.synchronize()


def test_strided_table(bag, put):
    check(bag([0, 3], [0], table=put(W, "f4")[:, ::2]), [[2, 277]])


def test_weights(bag, put):
    found = bag([0, 2, 1], [0, 2], per_sample_weights=put([0.5, -2, 0], "f4"))
    check(found, [[10, 5, -490, 113.5], [0] * 4])


def test_row_map(bag, put):
    found = bag([1, 0, 4, 3], [0, 3], row_map=put([2, -1, 0, -1, 1], "i4"))
    check(found, [[-4, 256, 253, 11], [0] * 4])


def test_mixed_index_types(put):
    table = rowq.quantize_rows(put(W, "f4"), "int8")
    found = rowq.embedding_bag(table, put([1, 3], "i4"), put([0], "i8"), mode="sum")
    check(found, [[3, 258, 260, 104]])


def test_one_column(bag, put):
    table = put([[1.5], [-4]], "f4")
    check(bag([0, 1, 1], [0], table=table), [[-6.5]])
    check(bag([0, 1, 1], [0], table=rowq.quantize_rows(table, "int8")), [[-6.5]])


def test_quantized_output_saturates(bag, put):
    table = rowq.Quantized(put([[100, 1], [90, 3]], "i1"), 0.5)
    check(bag([0, 0, 1], [0], table=table, out_scale=1.0).codes, [[127, 2]])


def test_zero_point_of_a_table(bag, put):
    table = rowq.Quantized(put([[10, 20], [30, -40]], "i1"), 0.5, 4)
    check(bag([0, 1], [0], table=table), [[16, -14]])


def test_zero_point_survives_fusion():
    f = ir.Function()
    table = ir.dequantize(f.argument("int8", [None, 2]), f.scalar("float32"), f.scalar("int32"))
    indices, offsets = f.argument("int64", [None]), f.argument("int64", [None])
    fused = ir.Module(f.returns(ir.embedding_bag(table, indices, offsets, mode="sum")))
    fused = fused.run("rowq-fuse")
    assert "rowq.dequantize" not in str(fused)
    check(rowq.compile(fused)([[10, 20], [30, -40]], 0.5, 4, [0, 1], [0]), [[16, -14]])


def test_groups_of_4_bit_codes(put):
    table = rowq.Quantized(put([[-8, 7, 2, -1]], "i1"), put([[0.5, 4]], "f4"), dtype="int4")
    check(table.dequantize(), [[-4, 3.5, 8, -4]])
    check(rowq.embedding(rowq.pack_rows(table, "et_int4"), put([0], "i8")), [[-4, 3.5, 8, -4]])


def test_fp8_saturates(put):
    found = rowq.quantize(put([450, 470, -900, np.inf], "f4"), 1.0, dtype="float8_e4m3fn")
    check(found.dequantize(), [448, 448, -448, 448])


def test_order_of_rounding_and_zero_point(put):
    x = put([0.5, 1.5, 2.5, -0.5], "f4")
    check(rowq.quantize(x, 1.0, 1, dtype="int8").codes, [1, 3, 3, 1])
    check(rowq.quantize(x, 1.0, 1, dtype="int8", formula="zero_point_first").codes, [2, 2, 4, 0])


def test_reciprocal_and_division(put):
    x = put([45.5], "f4")
    check(rowq.quantize(x, 7.0, dtype="int8").codes, [7])
    check(rowq.quantize(x, 7.0, dtype="int8", formula="divide").codes, [6])


def test_per_token_parameters(put):
    x = put([[-1, 0, 4.1], [0, 0, 0]], "f4")
    scale, zero_point = rowq.choose_qparams(x, dtype="int8", block="token")
    assert_array_equal(to_numpy(scale), np.float32([[0.02], [1.1920929e-7]]))
    check(zero_point, [[-78], [127]])


def test_mul_broadcasts_both_sides(put):
    a = rowq.Quantized(put([[4], [-6]], "i1"), 0.5)
    b = rowq.Quantized(put([[2, 6, 10]], "i1"), 0.25, 2)
    check(rowq.mul(a, b, out_scale=0.25, out_zero_point=1).codes, [[1, 9, 17], [1, -11, -23]])


def test_round_trip_is_not_folded():
    f = ir.Function()
    x, scale = f.argument("float32", [1]), f.scalar("float32")
    f.returns(ir.dequantize(ir.quantize(x, scale, dtype="int8"), scale))
    check(rowq.compile(ir.Module(f).run("canonicalize"))([2.7], 1.0), [3])


def test_imported_qcast_rounds_and_saturates():
    source = """
    !q = !quant.uniform<i8:f32, 1.0>
    func.func @cast(%x: tensor<4xf32>) -> tensor<4xi8> {
      %q = quant.qcast %x : tensor<4xf32> to tensor<4x!q>
      %codes = quant.scast %q : tensor<4x!q> to tensor<4xi8>
      return %codes : tensor<4xi8>
    }"""
    module = ir.Module(source).run("convert-quant-to-rowq")
    check(rowq.compile(module)([2.7, -2.7, 3.5, 300]), [3, -3, 4, 127])
