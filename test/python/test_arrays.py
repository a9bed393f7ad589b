"""What can be passed as an array, and what comes back."""

import array
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import W, normal

import rowq

EXPECTED = [W[0] + W[3], W[1]]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def bag(table=W, indices=(0, 3, 1), offsets=(0, 2), **options):
    return rowq.embedding_bag(table, indices, offsets, mode="sum", **options)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def misaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


LAYOUTS = {
    "strided": lambda values: values.repeat(2, -1)[..., ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "column major": np.asfortranarray,
    "read-only": read_only,
    "misaligned": misaligned,
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "subclass": lambda values: values.view(np.recarray),
    "list": np.ndarray.tolist,
    "memoryview": memoryview,
    "dlpack": OnlyDLPack,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout):
    operands = W, np.int64([0, 3, 1]), np.int64([0, 2])
    # The dense call comes first, so that its fast path is there to be taken wrongly.
    for found in (bag(*operands), bag(*map(layout, operands))):
        assert type(found) is np.ndarray
        assert_array_equal(found, EXPECTED)


@pytest.mark.parametrize(
    "indices", [np.uint8([0, 3, 1]), np.uint64([0, 3, 1]), array.array("h", [0, 3, 1])]
)
def test_other_integers(indices):
    assert_array_equal(bag(indices=indices), EXPECTED)


def test_unsigned_indices_are_not_read_as_negative():
    with pytest.raises(IndexError, match=f"index {2**32 - 1} "):
        bag(indices=np.uint32([0, 2**32 - 1]))


def test_masked_arrays_are_refused():
    with pytest.raises(TypeError, match="masked"):
        bag(np.ma.masked_less(W, 0))


def test_out():
    for out in (np.empty((2, 4), "f4"), np.empty((4, 2), "f4").T, np.empty((2, 4), ">f4")):
        assert bag(out=out) is out
        assert_array_equal(out, EXPECTED)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.empty((3, 4), "f4"), ValueError, r"out .*3, 4.*2, 4"),
        (np.empty((4, 3), "f4").T, ValueError, r"out .*3, 4.*2, 4"),
        (np.empty(8, "f4"), ValueError, "out .*8"),
        (np.empty((2, 4), "f8"), TypeError, "float32, got float64"),
        (read_only(W[:2]), ValueError, "read-only"),
        (W[:2], ValueError, "out overlaps table"),
        ([[0] * 4] * 2, TypeError, "must be an array"),
    ],
)
def test_bad_out(out, error, message):
    operands = W, np.int64([0, 3, 1]), np.int64([0, 2])
    bag(*operands, out=np.empty((2, 4), "f4"))
    with pytest.raises(error, match=message):
        bag(*operands, out=out)


def test_calls_keep_no_reference():
    indices, bad = np.int64([0, 3, 1]), np.int64([0, 9, 1])
    before = sys.getrefcount(indices), sys.getrefcount(bad)
    for _ in range(3):
        result = bag(W, indices, np.int64([0, 2]))
        with pytest.raises(IndexError):
            bag(W, bad, np.int64([0, 2]))
    assert (sys.getrefcount(indices), sys.getrefcount(bad)) == before
    assert sys.getrefcount(result) <= 2


def test_torch_in_gives_torch_out(torch):
    table, indices, offsets = torch.tensor(W), torch.tensor([0, 3, 1]), torch.tensor([0, 2])
    for operands in [(table, indices, offsets), (table,), (W, indices), (table.T.contiguous().T,)]:
        for _ in range(2):
            found = bag(*operands)
            assert type(found) is torch.Tensor
            assert_array_equal(found, EXPECTED)
    assert type(bag(W, indices.numpy(), offsets.numpy())) is np.ndarray


@pytest.mark.parametrize("count", [0, 3, 100_000])
def test_results_are_ordinary_tensors(torch, count):
    found = rowq.embedding(torch.tensor(W), torch.ones(count, dtype=torch.int64))
    assert found.is_contiguous() and found.data_ptr() % 64 == 0
    assert found.untyped_storage().nbytes() == count * 16
    copy = pickle.loads(pickle.dumps(found.neg_().share_memory_()))
    assert_array_equal(copy, -W[[1] * count])


def test_torch_dtypes(torch):
    x = torch.tensor(normal(3, 5)).bfloat16()
    found = rowq.quantize(x, torch.tensor(1.0), dtype=torch.float8_e4m3fn)
    assert found.codes.dtype == torch.float8_e4m3fn
    assert torch.equal(found.dequantize(torch.bfloat16), x.to(torch.float8_e4m3fn).bfloat16())


def test_torch_views_are_read_for_their_values(torch):
    table, rest = torch.tensor(W), (torch.tensor([0, 3, 1]), torch.tensor([0, 2]))
    bag(table, *rest)
    assert_array_equal(bag(torch.cat([table * 0, table])[4:], *rest), EXPECTED)
    assert_array_equal(bag(table[1].expand(4, 4), *rest), [W[1] * 2, W[1]])
    assert_array_equal(bag(torch._neg_view(-table), *rest), EXPECTED)


def test_gradients_are_refused_rather_than_dropped(torch):
    table, rest = torch.tensor(W), (torch.tensor([0, 3, 1]), torch.tensor([0, 2]))
    bag(table, *rest)
    with torch.no_grad():
        assert_array_equal(bag(torch.nn.Parameter(table), *rest), EXPECTED)
    with pytest.raises(ValueError, match="table requires grad"):
        bag(torch.nn.Parameter(table), *rest)
    with pytest.raises(ValueError, match="table 1 requires grad"):
        rowq.TableBatch([table, torch.nn.Parameter(table)], mode="sum")
    assert_array_equal(rowq.quantize_rows(torch.nn.Parameter(table), "int8").dequantize(), W)


def test_autograd_sees_that_out_was_written(torch):
    out, x = torch.zeros(2, 4), torch.ones(2, 4, requires_grad=True)
    loss = (x * out).sum()
    bag(torch.tensor(W), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode(torch):
    with torch.inference_mode():
        out = torch.zeros(2, 4)
        assert_array_equal(bag(torch.tensor(W), out=out), EXPECTED)


def test_default_device_and_dtype_do_not_matter(torch):
    table = torch.tensor(W)
    with torch.device("meta"):
        assert_array_equal(bag(table), EXPECTED)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tensors_without_plain_memory(torch):
    table, rest = torch.tensor(W), (torch.tensor([0, 3, 1]), torch.tensor([0, 2]))
    bag(table, *rest)
    with pytest.raises(TypeError, match="sparse"):
        bag(table.to_sparse(), *rest)
    with pytest.raises(ValueError, match="meta"):
        bag(table.to("meta"), *rest)
    with pytest.raises(TypeError, match="qint8"):
        bag(torch.quantize_per_tensor(table, 1.0, 0, torch.qint8), *rest)
    with pytest.raises(TypeError, match="without plain memory"):
        torch.vmap(lambda indices: bag(table, indices, rest[1]))(rest[0][None])


def test_tensor_whose_storage_was_freed(torch):
    table, rest = torch.tensor(W), (torch.tensor([0, 3, 1]), torch.tensor([0, 2]))
    bag(table, *rest)
    table.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="without plain memory"):
        bag(table, *rest)


def test_missing_device_is_a_clear_error():
    with pytest.raises(rowq.DeviceError, match=r"(?i)cuda"):
        rowq.to_device(W, "cuda:999")
    with pytest.raises(ValueError, match="got 'tpu'"):
        rowq.to_device(W, "tpu")
