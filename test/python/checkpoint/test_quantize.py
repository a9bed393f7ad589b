"""`rowq quantize`, `rowq inspect` and `rowq.load` on good input."""

import json
import mmap
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import W, assert_same_bits, normal, run_python

import rowq
from rowq.__main__ import run
from rowq.checkpoint import _quantize

TABLE = normal(50, 12)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Several chunks for each table, and a short last one.
    monkeypatch.setattr(_quantize, "_CHUNK_BYTES", 7 * 12 * 4)


def quantize(source, *options):
    assert run(["quantize", source, "out.safetensors", "--format", "int4", *options]) == 0
    return rowq.load("out.safetensors")


def assert_holds(found, values, format="int4", align=1):
    assert (found.format, found.shape, found.align) == (format, values.shape, align)
    expected = rowq.quantize_rows(values.astype(np.float32), format, align=align)
    assert_same_bits(found.data, expected.data)


def test_known_rows():
    np.save("w.npy", W)
    rowq.checkpoint.quantize("w.npy", "out.safetensors", "int8")
    table = rowq.load("out.safetensors")["w"]
    assert table.data[1].tolist() == [0, 255, 2, 3, 0, 0, 128, 63, 0, 0, 128, 63]
    assert rowq.embedding_bag(table, [1, 3], [0], mode="sum").tolist() == [[3, 258, 260, 104]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64])
def test_every_float_type(dtype):
    rowq.save({"t": TABLE.astype(dtype)}, "in.safetensors")
    assert_holds(quantize("in.safetensors")["t"], TABLE.astype(dtype))


@pytest.mark.parametrize(("format", "align"), [("fp8", 1), ("tbe_int2", 16)])
def test_format_and_alignment_are_recorded(format, align):
    np.save("t.npy", TABLE)
    assert_holds(
        quantize("t.npy", f"--format={format}", f"--align={align}")["t"], TABLE, format, align
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f2", "<f8"])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_in_either_order_and_endianness(order, dtype, version):
    values = TABLE.astype(dtype, order=order)
    with open("t.npy", "wb") as file:
        np.lib.format.write_array(file, values, version)
    assert_holds(quantize("t.npy")["t"], values)
    np.testing.assert_array_equal(rowq.load("t.npy")["t"], values)


def test_other_tensors_and_metadata_are_kept():
    kept = {
        "odd": np.arange(3, dtype=np.int8),
        "bias": normal(300),
        "ids": np.arange(6).reshape(2, 3),
        "step": np.array(7.5),
        "none": np.zeros((4, 0), np.float32),
        "dense.weight": normal(3, 4),
        "emb[1].weight": normal(3, 4),
    }
    tables = {"emb.weight": TABLE, "emb.empty": TABLE[:0], "naïve/表": TABLE}
    rowq.save(kept | tables, "in.safetensors", metadata={"format": "pt"})
    found = quantize(
        "in.safetensors", "--tensors", "emb*", "naïve/表", "--exclude", "emb[1].weight"
    )
    assert list(found) == list(kept | tables)
    for name, values in kept.items():
        assert_same_bits(found[name], values)
        assert found[name].flags.aligned
    for name, values in tables.items():
        assert_holds(found[name], values)

    # A second pass packs more, and leaves the first tables as they are.
    rowq.checkpoint.quantize("out.safetensors", "more.safetensors", "int8", tensors="dense.*")
    more = rowq.load("more.safetensors")
    assert_holds(more["emb.weight"], TABLE)
    assert_holds(more["dense.weight"], kept["dense.weight"], "int8")


@pytest.mark.parametrize("source", ["model", "model/model.safetensors.index.json"])
def test_shards(source):
    Path("model").mkdir()
    rowq.save({"a": TABLE}, "model/1.safetensors")
    rowq.save({"b": 2 * TABLE, "c": TABLE[0]}, "model/2.safetensors")
    shards = {"a": "1.safetensors", "b": "2.safetensors", "c": "2.safetensors"}
    index = json.dumps({"weight_map": shards})
    Path("model/model.safetensors.index.json").write_text(index, "utf-8-sig")
    found = quantize(source)
    assert_holds(found["a"], TABLE)
    assert_holds(found["b"], 2 * TABLE)
    assert_same_bits(found["c"], TABLE[0])


def test_the_safetensors_library_reads_and_writes_our_files():
    safetensors = pytest.importorskip("safetensors.numpy")
    safetensors.save_file({"t": TABLE, "b": TABLE[0]}, "in.safetensors", {"format": "np"})
    found = quantize("in.safetensors")
    assert_holds(found["t"], TABLE)
    with safetensors.safe_open("out.safetensors", "np") as file:
        assert_same_bits(file.get_tensor("t"), found["t"].data)
        assert file.metadata()["format"] == "np"
        assert json.loads(file.metadata()["rowq"]) == {
            "version": 1,
            "tables": {"t": {"format": "int4", "columns": 12, "align": 1}},
        }


def test_report_and_progress(capsys):
    np.save("t.npy", TABLE)
    errors = quantize("t.npy", "--json")["t"].dequantize() - TABLE
    output, progress = capsys.readouterr()
    assert json.loads(output) == [
        {
            "name": "t",
            "shape": [50, 12],
            "bytes_before": 2400,
            "bytes_after": 500,
            "max_error": abs(errors).max(),
            "relative_error": pytest.approx(np.linalg.norm(errors) / np.linalg.norm(TABLE)),
        }
    ]
    assert "100%  2.3 KiB of 2.3 KiB" in progress
    quantize("t.npy")
    assert re.search(r"t +50 x 12 +2.3 KiB +500 B +0\.\d+ +\d\.\d\d%", capsys.readouterr().out)


def test_inspect(capsys):
    tensors = {"t": rowq.quantize_rows(TABLE, "tbe_int4", align=16), "b\033[2J": TABLE[0]}
    rowq.save(tensors, "in.safetensors", metadata={"note": "hello"})
    assert run(["inspect", "in.safetensors"]) == 0
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [
        ["tensor", "shape", "type", "size"],
        ["t", "50", "x", "12", "tbe_int4", "rows,", "align", "16", "800", "B"],
        [r"'b\x1b[2J'", "12", "float32", "48", "B"],
        ["total", "848", "B"],
        ["note:", "hello"],
    ]


def find_mapping(array):
    """The lines of /proc/self/smaps for the memory in the middle of `array`."""
    address = array.ctypes.data + array.nbytes // 2
    for block in re.split(r"\n(?=[0-9a-f]+-)", Path("/proc/self/smaps").read_text()):
        start, end = (int(bound, 16) for bound in block.split()[0].split("-"))
        if start <= address < end:
            return block
    raise AssertionError("the array is not mapped")


@pytest.mark.parametrize("copy", [False, True])
def test_load_maps_the_file_and_asks_for_huge_pages(copy):
    table = rowq.PackedRows(np.ones((40000, 136), np.uint8), "int8", columns=128)
    rowq.save({"t": table}, "t.safetensors")
    data = rowq.load("t.safetensors", copy=copy)["t"].data
    assert ("t.safetensors" in find_mapping(data)) is not copy
    assert data.ctypes.data % 64 == 0
    data[0] = 9
    assert_same_bits(rowq.load("t.safetensors")["t"].data, table.data)
    try:
        mmap.mmap(-1, 4096).madvise(mmap.MADV_HUGEPAGE)
    except OSError:
        pytest.skip("this kernel has no transparent huge pages")
    assert re.search(r"VmFlags:.* hg", find_mapping(data))


def test_replacing_a_file_leaves_loaded_tables_and_its_mode():
    rowq.save({"t": TABLE}, "t.safetensors")
    Path("t.safetensors").chmod(0o640)
    Path("link").symlink_to("t.safetensors")
    old = rowq.load("link")
    rowq.save({"t": old["t"][:2]}, "link")
    assert_same_bits(old["t"], TABLE)
    assert_same_bits(rowq.load("t.safetensors")["t"], TABLE[:2])
    assert Path("link").is_symlink()
    assert Path("t.safetensors").stat().st_mode & 0o777 == 0o640


def test_memory_does_not_grow_with_the_table():
    # The file is sparse, so its 512 MiB of zeros cost no disk.
    np.lib.format.open_memmap("big.npy", "w+", np.float32, (1 << 20, 128))
    output = run_python(
        """
        import re, sys
        from rowq.__main__ import run
        assert run(["quantize", "big.npy", "out.safetensors", "--format=int2", "--quiet"]) == 0
        assert "torch" not in sys.modules
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        """
    )
    assert int(output) < 384 * 1024
    assert rowq.load("out.safetensors")["big"].shape == (1 << 20, 128)
