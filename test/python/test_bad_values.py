"""Values and memory that a kernel would take without complaint, and get wrong."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from support import W, normal

import rowq
from rowq import _underflow

ROWS = rowq.quantize_rows(W, "int8")
A = rowq.Quantized([1, -2], 0.5)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("value", [0, -0.0, np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1,), (1, 1), (4, 1), (1, 4), (4, 2)], ids=str)
def test_scales_that_cannot_divide(shape, dtype, value):
    scale = np.ones(shape, dtype)
    scale.flat[-1] = value
    at = ", ".join(str(size - 1) for size in shape)
    with pytest.raises(ValueError, match=rf"scale .* got {float(value)} at \[{at}\]"):
        rowq.quantize(W, scale, dtype="int8")


def test_tiny_and_torch_scales(torch):
    with pytest.raises(ValueError, match=r"finite in float16, got -1.5\d+e-05 at \[0, 2\]"):
        rowq.quantize(W, np.float16([[1, 1, -(2**-16), 1]]), dtype="int8")
    scale = torch.tensor([[1, -2, 0, 4]]).bfloat16()
    with pytest.raises(ValueError, match=r"got 0.0 at \[0, 2\]"):
        rowq.quantize(W, scale, dtype="int8")
    assert rowq.quantize(W[:1], scale + 1, dtype="int8").codes.tolist() == [[0, -10, 20, 51]]


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (A, np.nan, "the factor .* got nan"),
        (np.inf, A, "the factor .* got inf"),
        (A, 1e39, r"the factor .* got 1e\+39"),
        (rowq.Quantized([1], np.float32([np.nan])), A, "the scale of a .* got nan"),
        (A, rowq.Quantized([[1]], [[np.nan]]), "the scale of b .* got nan"),
        (rowq.Quantized([1], 1e20), 1e20, "must fit float32"),
        (rowq.Quantized([1], 1e30), 1e-46, "must fit float32"),
    ],
)
def test_multipliers_that_codes_cannot_show(a, b, message):
    with pytest.raises(ValueError, match=message):
        rowq.mul(a, b, out_scale=1e-16)


def test_harmless_multipliers():
    for factor in (0, 1e-50):
        assert rowq.mul(A, factor, out_scale=1.0).codes.tolist() == [0, 0]
    assert np.isnan(rowq.mul(A, np.nan).dequantize()).all()


def test_quantized_bag_of_a_nan_table():
    with pytest.raises(ValueError, match=r"the scale of table .* got nan"):
        rowq.embedding(rowq.Quantized([[1]], np.nan), [0], out_scale=1.0)


class Variable:
    """Gives masked arrays, as those of netCDF do."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.array(W)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: rowq.embedding(W, m([0])),
        lambda m: rowq.embedding(W, [0], out=m(W[:1].copy())),
        lambda m: rowq.embedding(W, [0], padding_idx=m(1)),
        lambda m: rowq.embedding(list(m(W)), [0]),
        lambda m: rowq.embedding(Variable(), [0]),
        lambda m: rowq.embedding_bag(W, [[0]], mode="sum", per_sample_weights=[[np.ma.masked]]),
        lambda m: rowq.quantize(W, m(1.0), dtype="int8"),
        lambda m: rowq.quantize(W, 1.0, m(1), dtype="int8"),
        lambda m: rowq.quantize(W, 1.0, dtype="int8", out=m(np.zeros((4, 4), "i1"))),
        lambda m: rowq.quantize_rows([[*m(W)]], "int8"),
        lambda m: rowq.quantize_rows(W, "int8", out=m(ROWS.data.copy())),
        lambda m: rowq.PackedRows(m(ROWS.data), "int8", columns=4),
        lambda m: rowq.TableBatch([m(W)], mode="sum"),
        lambda m: rowq.TableBatch([W], mode="sum")([0], [0, 1], out=m(W[:1].copy())),
        lambda m: rowq.TableBatch.from_buffer(m(ROWS.data), [("int8", 4, 4)], mode="sum"),
    ],
)
def test_masked_arrays(call):
    with pytest.raises(TypeError, match="masked"):
        call(lambda values: np.ma.array(values, mask=True))


def test_out_is_refused_exactly_if_it_overlaps_itself():
    for steps in itertools.product(range(6), repeat=2):
        out = as_strided(np.zeros(32, "f4"), (3, 4), [4 * step for step in steps])
        if len({i * steps[0] + j * steps[1] for i in range(3) for j in range(4)}) == 12:
            assert_array_equal(rowq.embedding(W, [0, 1, 2], out=out), W[:3])
            continue
        with pytest.raises(ValueError, match="out overlaps itself"):
            rowq.embedding(W, [0, 1, 2], out=out)
        with pytest.raises(ValueError, match="out overlaps itself"):
            rowq.Quantized(np.ones((3, 4), "i1"), 1.0).dequantize(out=out)


def test_torch_out_that_overlaps_itself(torch):
    with pytest.raises(ValueError, match="out overlaps itself"):
        rowq.embedding(W, [0, 1, 2], out=torch.zeros(6).unfold(0, 4, 1))


@pytest.mark.parametrize("left", [0, 40], ids=["freed", "shrunk"])
@pytest.mark.parametrize(
    "bind",
    [
        lambda t, view: lambda: rowq.embedding(view, t.tensor([1])),
        lambda t, view: lambda v=view.T: rowq.embedding(v, [1]),
        lambda t, view: lambda: rowq.embedding(W, np.zeros(len(view), "i8"), out=view),
        lambda t, view: lambda b=rowq.TableBatch([view], mode="sum"): b([1], [0, 1]),  # noqa: B008
        lambda t, view: rowq.PackedRows(view.view(t.uint8), "float32", columns=4).dequantize,
        lambda t, view: rowq.Quantized(view.view(t.int8), 1.0).dequantize,
    ],
)
def test_views_of_storage_that_is_gone(torch, bind, left):
    whole = torch.ones(600 if left else 6, 4)
    call = bind(torch, whole[2:])
    call()
    whole.untyped_storage().resize_(left)
    with pytest.raises(TypeError, match="freed or shrunk"):
        call()


def test_scale_whose_storage_is_gone(torch):
    whole = torch.ones(2)
    a = rowq.Quantized([1], whole[1])
    whole.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match=r"scale .* freed"):
        rowq.mul(a, 2, out_scale=1)


def lay_out(counts, align):
    tables = [rowq.quantize_rows(normal(n, 20), "tbe_int8", align=align) for n in counts]
    parts = [np.pad(table.data.ravel(), (0, -table.nbytes % 128)) for table in tables]
    starts = np.cumsum([0, *map(len, parts)])[:-1]
    return np.concatenate(parts), [("tbe_int8", n, 20) for n in counts], starts


@pytest.mark.parametrize("counts", [[2], [4, 3], [100], [100, 7, 50]], ids=str)
@pytest.mark.parametrize("spare", [0, 10_000])
def test_buffer_of_padded_rows_needs_align(counts, spare):
    for align, has_starts in itertools.product((1, 16, 64), (False, True)):
        buffer, tables, starts = lay_out(counts, align)
        buffer = np.pad(buffer, (0, spare), constant_values=7)
        options = {"mode": "sum", "table_offsets": starts if has_starts else None}
        lookups = [1] * len(counts), range(len(counts) + 1)
        expected = rowq.TableBatch.from_buffer(buffer, tables, align=align, **options)(*lookups)
        if align == 1:
            found = rowq.TableBatch.from_buffer(buffer, tables, **options)(*lookups)
            assert_array_equal(found, expected)
        else:
            with pytest.raises(ValueError, match="seems to hold padded rows"):
                rowq.TableBatch.from_buffer(buffer, tables, **options)


#: Only rows 2 and 5 lose their spread. Rows 3 and 6 have the scale 1 in 4 and 8 bits.
FAINT = np.float32(
    [[0, -0.0, 0], [1e-3] * 3, [0, 1e-9, 2e-9], [0, 7, 15], [1, 2, 3], [0, 0, 5e-8], [0, 9, 255]]
)


def underflowing(call):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always", rowq.UnderflowWarning)
        call()
    assert all(warning.filename == __file__ for warning in seen)
    return [int(row) for warning in seen for row in warning.message.rows]


@pytest.mark.parametrize(
    "format", ["int4", "int2", "tbe_int8", "tbe_int4", "code = u8, params = f16"]
)
def test_scale_that_underflows_warns(format):
    assert underflowing(lambda: rowq.quantize_rows(FAINT, format, align=4)) == [2, 5]
    assert underflowing(lambda: rowq.quantize_rows(FAINT[[0, 1, 3]], format, align=4)) == []


def test_underflow_warns_from_every_path():
    def quantize(x=FAINT, **options):
        return underflowing(lambda: rowq.quantize_rows(x, "int4", **options))

    assert quantize(packed=False) == quantize(check=False) == [2, 5]
    assert quantize(out=np.zeros((7, 9), "u1")[:, :6]) == [2, 5]
    assert quantize(FAINT[2]) == [0]
    assert quantize(FAINT.astype("f2")) == [5]
    assert quantize(np.stack([FAINT, FAINT]), valid_rows=[3, 6]) == [2, 9, 12]
    many = np.tile(FAINT, (30_000, 1))
    assert quantize(many) == [row for row in range(len(many)) if row % 7 in (2, 5)]

    wide = rowq.quantize_rows(FAINT, "int8")
    assert underflowing(lambda: wide.convert("tbe_int8")) == [2, 5]
    codes = wide.unpack()
    params = codes.scale.astype("f2"), codes.bias.astype("f2")
    narrow = rowq.RowCodes(codes.codes, *params, format="tbe_int8")
    assert underflowing(lambda: rowq.pack_rows(narrow)) == [2, 5]
    assert underflowing(lambda: rowq.RowCodes([[0, 1]], [1e-9], [0], format="int4")) == [0]


def test_underflow_keeps_the_bytes():
    with pytest.warns(rowq.UnderflowWarning, match="int4 row 0 underflows"):
        assert rowq.quantize_rows(FAINT[2], "int4").data.tolist() == [0, 0, 0, 0x3C, 0, 0]


@pytest.mark.parametrize("packed", [True, False])
def test_underflow_in_tensors_and_as_a_gpu_finds_it(torch, packed, monkeypatch):
    def quantize(x):
        return underflowing(lambda: rowq.quantize_rows(x, "int4", packed=packed))

    assert quantize(torch.tensor(FAINT).bfloat16()) == [2, 5]
    monkeypatch.setattr(
        _underflow, "_find_varying", lambda *rest: _underflow._find_on_device(len(FAINT), *rest)
    )
    assert quantize(torch.tensor(FAINT)) == quantize(FAINT) == [2, 5]


@pytest.mark.parametrize(
    "indices", [np.uint64([2**63, 1, 2**64 - 1]), [2**63, 1, 2**64 - 1], [-(2**70), 1, 2**70]]
)
def test_huge_indices_can_be_skipped(indices):
    assert_array_equal(rowq.embedding_bag(W, indices, [0], mode="sum", bounds="skip"), W[1:2])
    assert_array_equal(rowq.TableBatch([W], mode="sum", bounds="skip")(indices, [0, 3]), W[1:2])
    found = rowq.embedding(W, [0, 1, 2], row_map=indices, padding_idx=0, bounds="skip")
    assert_array_equal(found, W[[1, 1, 1]] * [[0], [1], [0]])
    with pytest.raises(IndexError, match="does not fit int64"):
        rowq.TableBatch([W], mode="sum", allow_pruned=True)(indices, [0, 3])


def test_huge_torch_indices_can_be_skipped(torch):
    indices = torch.tensor([[2**63, 1]], dtype=torch.uint64)
    assert_array_equal(rowq.embedding_bag(W, indices, mode="sum", bounds="skip"), W[1:2])


def test_batch_takes_rows_from_a_strided_out():
    table = rowq.quantize_rows(W, "int8", out=np.zeros((4, 32), "u1")[:, :12])
    assert_array_equal(rowq.TableBatch([table], mode="sum")([1], [0, 1]), W[1:2])
