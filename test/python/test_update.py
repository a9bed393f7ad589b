"""`Table.update`, and what the readers of a table see."""

import os
import signal
import threading
import warnings

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sample_tables import MAKERS, ROWS
from support import assert_same_bits, normal, run_python, to_numpy
from table_support import on_every_device, put

import rowq
from rowq._recipe import Recipe


def stored(table):
    return {name: to_numpy(array).tobytes() for name, array in table.arrays().items()}


def floats(dtype, align=1):
    def make(x):
        data = np.pad(x.astype(dtype).view(np.uint8), ((0, 0), (0, 0 if align == 1 else 128)))
        return rowq.PackedRows(data, np.dtype(dtype).name, columns=x.shape[1], align=align)

    return make


def codes(dtype, **options):
    return lambda x: rowq.dynamic_quantize(x, dtype=dtype, **options)


def without_zeros(x):
    q = rowq.dynamic_quantize(x, dtype="int4", scheme="symmetric", block=32)
    return rowq.Quantized(q.codes, q.scale, dtype="int4")


CHANNELS = np.linspace(0.05, 0.1, 64, dtype=np.float32)[None]

#: Each makes a table of floats, and gives a row the same bytes whatever the other rows hold.
QUANTIZERS = {
    **{
        name: lambda x, name=name: rowq.quantize_rows(x, name)
        for name in ("int8", "tbe_int4", "fp8", "q4_0")
    },
    "aligned": lambda x: rowq.quantize_rows(x, "int4", align=16),
    "row codes": lambda x: rowq.quantize_rows(x, "int4", packed=False),
    "float32": floats(np.float32),
    "padded bfloat16": floats(ml_dtypes.bfloat16, 256),
    "ort_int4": Recipe("int4", group=16).pack,
    "short group": Recipe("int8", group=48).pack,
    "et_int4": Recipe("et_int4", group=32).pack,
    "ort_int4 without zeros": lambda x: rowq.pack_rows(without_zeros(x), "ort_int4"),
    "per token": codes("uint8", block="token"),
    "fp8 groups": codes("float8_e4m3fn", scheme="symmetric", block=32),
    "groups without zeros": without_zeros,
    "one scale": lambda x: rowq.quantize(x, 0.05, 3, dtype="int8"),
    "per channel": lambda x: rowq.quantize(x, CHANNELS, dtype="int8"),
    "4 rows to a scale": lambda x: rowq.quantize(x, [[0.05], [0.1]], dtype="int8"),
}


def assert_updates(quantize, move):
    old, new, indices = normal(8, 64), normal(5, 64, seed=1), [6, 1, 2, 6, 0]
    table = move(quantize(old))
    table.update(indices, new)
    old[[1, 2, 6, 0]] = new[1:]
    assert stored(table) == stored(quantize(old))


@pytest.mark.parametrize("name", QUANTIZERS)
def test_rows_get_the_bytes_that_quantizing_the_table_anew_gives(name):
    assert_updates(QUANTIZERS[name], lambda table: table)


@on_every_device
@pytest.mark.parametrize("name", ["int8", "short group", "per channel"])
def test_on_a_device(name, device):
    assert_updates(QUANTIZERS[name], lambda table: put(table, device))


@on_every_device
def test_new_rows_on_the_device_reach_its_next_call(device):
    table, new = put(rowq.quantize_rows(normal(8, 64), "int8"), device), normal(2, 64, seed=1)
    before = rowq.embedding(table, put(np.int64([5, 3]), device))
    table.update(put(np.int32([5, 3]), device), put(new, device))
    assert_same_bits(before, rowq.quantize_rows(normal(8, 64), "int8").dequantize()[[5, 3]])
    assert_same_bits(rowq.embedding(table, [5, 3]), rowq.quantize_rows(new, "int8").dequantize())


@pytest.mark.parametrize("name", MAKERS)
def test_every_table_takes_rows_of_its_own_format_even_from_itself(name):
    old = MAKERS[name]()
    table = old.map_arrays(np.copy)
    table.update([1, 2, 3], table[:3])
    expected = rowq.concatenate([old[:1], old[:3], old[4:]])
    assert len(expected) == ROWS and stored(table) == stored(expected) != stored(old)


def test_a_scheme_and_a_narrow_scale():
    x, make = normal(4, 64), codes("int8", scheme="symmetric", block=32)
    table = make(x)
    table.update([0, 1], x[2:], scheme="symmetric")
    assert stored(table) == stored(make(x[[2, 3, 2, 3]]))

    narrow = rowq.Quantized(table.codes, table.scale.astype(np.float16))
    narrow.update([0, 1], [3 * x[0], 0 * x[0]])
    assert abs(narrow.dequantize()[0] - 3 * x[0]).max() < 0.51 * narrow.scale[0].max()
    assert not narrow.dequantize()[1].any()


def spoil(value):
    x = normal(3, 64)
    x[2, 5] = value
    return x


@pytest.mark.parametrize(
    ("name", "indices", "values", "error", "message"),
    [
        ("int8", [0, 1, 8], spoil(0), IndexError, "index 8 at position 2 .* for 8 rows"),
        ("int8", [0, -1, 2], spoil(0), IndexError, "index -1 at position 1"),
        ("int8", [0, 1, 2**70], spoil(0), IndexError, str(2**70)),
        ("int8", [0.0, 1, 2], spoil(0), TypeError, "indices must hold int64"),
        ("int8", [[0, 1, 2]], spoil(0), ValueError, r"1 dimension, got the shape \(1, 3\)"),
        ("int8", [0, 1], spoil(0), ValueError, r"shape \(2, 64\), got \(3, 64\)"),
        ("int8", [0], np.zeros((1, 64), "u1"), TypeError, "values must be an array of float32"),
        *((name, [0, 1, 2], spoil(np.nan), ValueError, "row 2") for name in QUANTIZERS),
        ("tbe_int4", [0, 1, 2], spoil(1e9), ValueError, "row 2"),
        ("padded bfloat16", [0, 1, 2], spoil(3.4e38), ValueError, "row 2 does not fit bfloat16"),
        ("one scale", [0, 1, 2], spoil(7), ValueError, "row 2 holds 7.0, which is out of range"),
        ("4 rows to a scale", [0, 7, 3], spoil(7), ValueError, "row 2 holds 7.0"),
        ("int8", [0], QUANTIZERS["fp8"](normal(1, 64)), ValueError, "'int8'.* got one .*'fp8'"),
        ("int8", [0], QUANTIZERS["int8"](normal(2, 64)), ValueError, r"shape \(1, 64\)"),
        ("one scale", [0], rowq.Quantized([[0] * 64], 0.1, 3), ValueError, "share their scale"),
        (
            "groups without zeros",
            [0],
            rowq.Quantized([[0] * 64], np.ones((1, 2), "f2"), dtype="int4"),
            ValueError,
            r"scale of float32\[2\], but got float16\[2\]",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_index_or_row_changes_nothing(name, indices, values, error, message):
    table = QUANTIZERS[name](normal(8, 64))
    before = stored(table)
    with pytest.raises(error, match=message):
        table.update(indices, values)
    assert stored(table) == before


@pytest.mark.parametrize(
    ("dtype", "greatest", "near", "far"),
    [("fp8", 448, 460, 480), ("float8_e5m2", 57344, 61000, 65536), ("float4_e2m1fn", 6, 6.9, 7.5)],
)
def test_float_codes_under_a_shared_scale_round_but_do_not_saturate(dtype, greatest, near, far):
    table = rowq.quantize(normal(8, 64), 0.5, dtype=dtype)
    table.update([0, 1, 2], spoil(-near / 2))
    assert table.dequantize()[2, 5] == -greatest / 2
    with pytest.raises(ValueError, match=f"row 2 holds {-far / 2}, which is out of range"):
        table.update([0, 1, 2], spoil(-far / 2))


def test_one_array_as_both_scale_and_bias():
    zeros, row = np.zeros(8, np.float32), normal(1, 64)
    table = rowq.RowCodes(np.zeros((8, 64), np.uint8), zeros, zeros, format="int8")
    with pytest.raises(ValueError, match="scale and bias share memory"):
        table.update([0], row)
    assert not zeros.any() and not table.codes.any()
    copy = rowq.concatenate([table])
    copy.update([0], row)
    assert stored(copy[:1]) == stored(rowq.quantize_rows(row, "int8", packed=False))


@pytest.mark.parametrize("name", ["per token", "fp8 groups", "one scale", "row codes"])
def test_the_table_of_a_module_takes_rows_like_those_that_it_was_made_of(name):
    torch, modules = pytest.importorskip("torch"), pytest.importorskip("rowq.torch")
    module = modules.Embedding.from_packed(QUANTIZERS[name](normal(8, 64)))
    new = QUANTIZERS[name](normal(2, 64, seed=1))
    module.table.update([5, 2], new)
    assert_same_bits(module(torch.tensor([5, 2])).numpy(), new.dequantize())


def test_tables_that_cannot_be_updated():
    table, row = QUANTIZERS["per token"](normal(8, 64)), normal(1, 64)
    before = stored(table)
    table.scale.flags.writeable = False
    with pytest.raises(ValueError, match="scale is read-only"):
        table.update([0], row)
    with pytest.raises(ValueError, match="converted copy"):
        rowq.Quantized(table.codes, table.scale.copy(), np.ones((8, 1), "u2")).update([0], row)
    assert stored(table) == before
    with pytest.raises(ValueError, match="cannot quantize floats for <PackedRows q4_k"):
        MAKERS["q4_k"]().update([0], normal(1, 256))
    with pytest.raises(ValueError, match="one matrix of a stack"):
        rowq.quantize_rows(normal(2, 3, 64), "int8").update([0], row)
    with pytest.raises(ValueError, match="scheme is for"):
        QUANTIZERS["int8"](row).update([0], row, scheme="symmetric")


def test_no_rows_and_a_warning_that_is_an_error():
    table = rowq.quantize_rows(normal(8, 64), "int4")
    before = stored(table)
    table.update([], [])
    table.update([], table[:0])
    with warnings.catch_warnings(), pytest.raises(rowq.UnderflowWarning):
        warnings.simplefilter("error")
        table.update([0], normal(1, 64) * 1e-9)
    assert stored(table) == before


@pytest.mark.parametrize("name", ["int8", "ort_int4", "per token"])
def test_slices_and_batches_share_the_rows(name):
    table, new = QUANTIZERS[name](normal(8, 64)), normal(2, 64, seed=1)
    part, batch = table[3:6], rowq.TableBatch([table], mode="sum")
    table.update([3], new[:1])
    part[1:2].update([0], new[1:])
    expected = QUANTIZERS[name](new).dequantize()
    assert_same_bits(part.dequantize()[:2], expected)
    np.testing.assert_allclose(batch([3, 4], [0, 1, 2]), expected, atol=1e-6)


def test_a_view_keeps_a_scale_that_other_rows_share():
    x = normal(2, 4, 64)
    table = rowq.quantize(x[0], [[0.05]], dtype="int8")
    table[1:3][:1].update([0], x[1, :1])
    assert table.scale.tolist() == [[0.05]] and abs(table.dequantize()[1] - x[1, 0]).max() < 0.03

    stack = rowq.quantize(x, np.full((1, 4, 1), 0.05), dtype="int8")
    stack[0].update([2], x[1, :1])
    assert stored(stack[1]) == stored(rowq.quantize(x[1], np.full((4, 1), 0.05), dtype="int8"))


def test_a_table_that_was_made_from_another_is_its_own():
    source = codes("int4", block=32)(normal(8, 64))
    packed = rowq.pack_rows(source, "et_int4")
    made = [source, packed, rowq.pack_rows(source, "ort_int4"), packed.unpack()]
    made.append(packed.convert("et_int4", align=64))
    for table in made:
        before = [stored(other) for other in made]
        table.update([0], 9 * normal(1, 64, seed=id(table)))
        assert [stored(t) != old for t, old in zip(made, before)] == [t is table for t in made]


def test_a_slice_that_vulkan_had_to_copy():
    # Its rows could be bound, but not their scales.
    table = put(codes("uint8", block="token")(normal(8, 256)), "vulkan")
    part = table[1:]
    before = stored(part)
    with pytest.raises(ValueError, match="update the table that it was taken from"):
        part.update([0], normal(1, 256))
    table.update([1], 9 * normal(1, 256))
    assert stored(part) == before


def test_an_update_never_reaches_the_file(tmp_path):
    table = rowq.quantize_rows(normal(8, 64), "int8")
    rowq.save({"t": table}, tmp_path / "t.safetensors")
    loaded = rowq.load(tmp_path / "t.safetensors")["t"]
    loaded.update([0], table[1:2])
    assert stored(loaded[:1]) == stored(table[1:2])
    assert stored(rowq.load(tmp_path / "t.safetensors")["t"]) == stored(table)


def test_tensors_and_modules():
    torch = pytest.importorskip("torch")
    from rowq.torch import Embedding

    for name in ("int8", "ort_int4", "per channel"):
        assert_updates(QUANTIZERS[name], lambda table: table.map_arrays(torch.tensor))
    with torch.inference_mode():
        module = Embedding.from_packed(QUANTIZERS["int8"](torch.randn(8, 64)))
    new, indices = torch.randn(2, 64).bfloat16().requires_grad_(), torch.tensor([7, 2])
    module.table.update(indices, new)
    assert_same_bits(module(indices), QUANTIZERS["int8"](new).dequantize())

    weight = torch.nn.Parameter(torch.ones(8, 64))
    square = (weight * weight).sum()
    with torch.no_grad():
        rowq.Table.of(weight).update(indices, new)
    assert_array_equal(to_numpy(weight[indices]), to_numpy(new))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        square.backward()


def make_versions(rows=2048):
    """Two tables whose rows, scales and zero points all differ."""
    return [codes("uint8", block="token")(n * normal(rows, 512, seed=n) + n) for n in (1, 9)]


class Writer(threading.Thread):
    """Makes a table each of `versions` in turn."""

    def __init__(self, table, versions):
        super().__init__()
        self.table, self.versions, self.count, self.is_done = table, versions, 0, False

    def run(self):
        while not self.is_done:
            self.table.update(np.arange(len(self.table)), self.versions[self.count % 2])
            self.count += 1

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.is_done = True
        self.join()


@pytest.mark.parametrize("reader", ["lookup", "slice", "batch", "linear", "concatenate", "vulkan"])
def test_a_call_sees_all_of_an_update_or_none(reader):
    versions = make_versions(256 if reader == "vulkan" else 2048)
    rows, queries = np.arange(len(versions[0])), normal(32, 512)
    bags, starts = np.tile(rows, 8), np.arange(0, 8 * len(rows) + 1, 64)
    read = {
        "lookup": lambda t: rowq.embedding_bag(t, bags, starts, mode="sum"),
        "slice": lambda t: t[1:].dequantize(),
        "batch": lambda t: rowq.TableBatch([t], mode="sum")(bags, starts),
        "linear": lambda t: rowq.linear(queries, t),
        "concatenate": lambda t: rowq.concatenate([t]).dequantize(),
        "vulkan": lambda t: rowq.embedding(t, rows),
    }[reader]
    device = "vulkan" if reader == "vulkan" else "cpu"
    answers = [read(put(version, device)).tobytes() for version in versions]
    table, seen = put(rowq.concatenate(versions[:1]), device), []
    with Writer(table, versions) as writer:
        while writer.is_alive() and (len(seen) < 100 or len(set(seen)) < 2):
            answer = read(table).tobytes()
            assert any(answer == expected for expected in answers), f"call {len(seen)} is torn"
            seen.append(answers.index(answer))
    assert set(seen) == {0, 1}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_has_whole_rows_and_can_update_them():
    versions = make_versions()
    table, expected = rowq.concatenate(versions[:1]), [stored(v) for v in versions]
    table.dequantize()
    with Writer(table, versions):
        for _ in range(10):
            if not (child := os.fork()):
                status = 1
                try:
                    signal.alarm(60)
                    is_whole = stored(table) in expected
                    table.update([0], versions[0][:1])
                    table.dequantize()
                    status = int(not is_whole)
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0


def test_an_interrupt_leaves_no_half_of_an_update():
    run_python("""
        import signal
        import numpy as np, rowq
        from support import normal

        def stored(table):
            return [array.tobytes() for array in table.arrays().values()]

        values = [n * normal(256, 512, seed=n) + n for n in (1, 9)]
        versions = [rowq.dynamic_quantize(x, dtype="uint8", block="token") for x in values]
        table, expected = rowq.concatenate(versions[:1]), [stored(v) for v in versions]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.linspace(1e-4, 2e-3, 400):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    for version in versions:
                        table.update(np.arange(256), version)
            except KeyboardInterrupt:
                assert stored(table) in expected
        """)


@pytest.mark.parametrize("groups", [1, 4])
def test_an_update_keeps_the_scales_that_quantize_was_given(groups):
    scale, zero = np.full((8, groups), 0.05, np.float32), np.full((8, groups), 3, np.int32)
    old, row = normal(8, 64), normal(1, 64, seed=1) / 2
    table, other = (rowq.quantize(old, scale, zero, dtype="int8") for _ in range(2))
    before = other.dequantize()
    table[2:].update([1], row)
    assert_array_equal(other.dequantize(), before)
    old[3] = row
    assert stored(table) == stored(rowq.quantize(old, scale, zero, dtype="int8"))
    with pytest.raises(ValueError, match="out of range for the scale"):
        table.update([3], row * 100)

    own = rowq.concatenate([table])
    own.update([3], row * 100)
    assert abs(own.dequantize()[3] - row * 100).max() < 1
    assert_array_equal(other.dequantize(), before)
