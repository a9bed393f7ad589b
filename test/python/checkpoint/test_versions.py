"""Every kind of table in a file, and the version that the file then has."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from sample_tables import CODES, MAKERS
from support import W, assert_same_bits, normal, run_python

import rowq
from rowq.__main__ import run
from rowq.checkpoint import CheckpointError, _quantize, quantize

FROZEN = Path(__file__).parent / "frozen"
VERSION_1 = {"int8", "int4", "int2", "tbe_int8", "tbe_int4", "tbe_int2", "fp8"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_quantize, "_CHUNK_BYTES", 7 * 64 * 4)


def read_header(path):
    content = Path(path).read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def read_record(path):
    return json.loads(read_header(path)[0]["__metadata__"]["rowq"])


def assert_same_table(found, table):
    assert type(found) is type(table) and found.describe() == table.describe()
    assert list(found.arrays()) == list(table.arrays())
    for key, array in table.arrays().items():
        assert_same_bits(found.arrays()[key], array)


@pytest.mark.parametrize("name", MAKERS)
def test_every_table_is_saved_copied_and_listed(name, capsys):
    table = MAKERS[name]()
    rowq.save({"t": table, "t.scale": W}, "in")
    assert read_record("in")["version"] == (1 if name in VERSION_1 else 2)
    assert [report.name for report in quantize("in", "out", "int8")] == ["t.scale"]
    for path, copy in (("in", False), ("out", True)):
        found = rowq.load(path, copy=copy)
        assert list(found) == ["t", "t.scale"]
        assert_same_table(found["t"], table)
    assert run(["inspect", "in", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["tensors"][0]
    size = sum(array.nbytes for array in table.arrays().values())
    assert (listed["shape"], listed["bytes"]) == (list(table.shape), size)


@pytest.mark.parametrize("name", MAKERS)
def test_tables_of_torch_give_the_same_file(name):
    torch = pytest.importorskip("torch")
    rowq.save({"t": MAKERS[name]()}, "in")
    found = rowq.load("in", framework="torch")
    assert all(isinstance(array, torch.Tensor) for array in found["t"].arrays().values())
    rowq.save(found, "out")
    assert Path("out").read_bytes() == Path("in").read_bytes()


def test_version_1_opens_and_is_written_as_it_was():
    tensors = {
        "a": rowq.quantize_rows(W, "int8"),
        "b": rowq.quantize_rows(W, "tbe_int4", align=16),
        "c": W[0],
    }
    rowq.save(tensors, "out", metadata={"note": "hello"})
    assert Path("out").read_bytes() == (FROZEN / "version1.safetensors").read_bytes()
    found = rowq.load(FROZEN / "version1.safetensors")
    assert_same_bits(found["a"].dequantize(), W)
    assert_same_table(found["b"], tensors["b"])


def test_version_2_opens():
    found = rowq.load(FROZEN / "version2.safetensors")
    assert {name: table.dequantize().tolist() for name, table in found.items()} == {
        "et": [[-4, 3.5, 8, -4]],
        "ort": [[4, 3.5, 6.5, -1]],
        "q8_0": [[code / 2 for code in range(-16, 16)]],
        "codes": [[-1, 0.5]],
        "row_codes": [[3, 5]],
    }


def test_a_format_that_lists_its_fields_needs_version_2():
    plain = rowq.quantize_rows(W, "int8")
    rowq.save({"t": rowq.PackedRows(plain.data, plain.row_format.spelled_out, columns=4)}, "out")
    assert read_record("out")["version"] == 2
    assert_same_bits(rowq.load("out")["t"].dequantize(), W)


def test_inspect(capsys):
    names = ("short group", "row codes", "one scale")
    rowq.save({name: MAKERS[name]() for name in names}, "in")
    assert run(["inspect", "in"]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:4]] == [
        "short group 6 x 40 ort_int4 rows, group 32, scale, zero_point 174 B",
        "row codes 6 x 40 int4 codes, scale, bias 264 B",
        "one scale 6 x 40 int8 codes, scale, zero_point 256 B",
    ]


def test_bfloat16_scales_are_listed_and_copied_without_ml_dtypes():
    rowq.save({"t": MAKERS["bfloat16 scales"](), "w": W}, "in")
    run_python(
        """
        import sys
        sys.modules["ml_dtypes"] = None
        from rowq.__main__ import run
        assert run(["inspect", "in"]) == run(["quantize", "in", "out", "--format=int8"]) == 0
        """
    )
    assert_same_table(rowq.load("out")["t"], MAKERS["bfloat16 scales"]())


@pytest.mark.parametrize("listed", [["t"], ["t", "t.scale"]])
def test_an_index_may_list_the_parameters(listed):
    rowq.save({"t": MAKERS["et_int4"]()}, "1")
    Path("index.json").write_text(json.dumps({"weight_map": dict.fromkeys(listed, "1")}))
    assert list(rowq.load("index.json")) == ["t"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"params": {"scale": "gone"}}, "names 'gone', which is not in the file"),
        ({"params": {"scale": "t"}}, "names 't', which is not in the file or is another table's"),
        ({"params": {"scale": ["w"]}}, r"names \['w'\]"),
        ({"params": {"data": "w", "scale": "t.scale"}}, "cannot have 'data'"),
        ({"params": ["w"]}, "does not describe 't'"),
        ({"params": {"scale": "w"}}, r"'t' is unusable: .*\(6, 40\).*\(4, 4\)"),
        ({"params": {}}, "'t' is unusable: the arrays of a Quantized must have"),
        ({"kind": "new"}, "'t' is unusable: a table's kind"),
        ({"rotation": 1}, "'t' is unusable: .*rotation"),
    ],
)
def test_damaged_records(change, message):
    rowq.save({"t": rowq.Quantized(CODES, normal(6, 1)), "w": W}, "in")
    (header, data), record = read_header("in"), read_record("in")
    record["tables"]["t"] |= change
    text = json.dumps(header | {"__metadata__": {"rowq": json.dumps(record)}}).encode()
    Path("in").write_bytes(len(text).to_bytes(8, "little") + text + data)
    with pytest.raises(CheckpointError, match=f"^in: .*{message}"):
        rowq.load("in")


@pytest.mark.parametrize("format", ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "mxfp4"])
def test_quantize_writes_blocks(format):
    np.save("t.npy", values := normal(20, 64))
    assert run(["quantize", "t.npy", "out", "--format", format, "--quiet"]) == 0
    assert_same_table(rowq.load("out")["t"], rowq.quantize_rows(values, format))


@pytest.mark.parametrize("magnitude", [1, 1e-12])
@pytest.mark.parametrize(
    ("format", "group", "written", "levels"),
    [
        ("int4", 16, "ort_int4", 15),
        ("int8", 48, "ort_int8", 255),
        ("ort_int2", 128, "ort_int2", 3),
        ("onnx_int4", 32, "onnx_int4", 15),
        ("et_int4", 8, "et_int4", 15),
        ("et_int2", 48, "et_int2", 3),
    ],
)
def test_quantize_writes_groups(format, group, written, levels, magnitude):
    # The groups differ in size, so a scale that they shared would show.
    values = (normal(15, 64) * magnitude * 100.0 ** (np.arange(64) // group % 2)).astype("f4")
    np.save("t.npy", values)
    assert (
        run(["quantize", "t.npy", "out", f"--format={format}", f"--group={group}", "--quiet"]) == 0
    )
    table = rowq.load("out")["t"]
    assert (table.format, table.scale.shape) == (written, (15, -(-64 // group)))
    for start in range(0, 64, group):
        part, found = (array[:, start : start + group] for array in (values, table.dequantize()))
        assert (abs(found - part) <= 1.001 * abs(part).max(1, keepdims=True) / levels).all()


@pytest.mark.parametrize(
    ("format", "group", "bad", "message"),
    [
        ("q4_k", None, 0, "does not quantize to q4_k; choose from int8, .*q4_0"),
        ("mlx_int4", None, 0, "does not quantize to mlx_int4"),
        ("float16", None, 0, "does not quantize to float16"),
        ("ort_int4", None, 0, "give the size of a group"),
        ("q4_0", 32, 0, "group is for int8, int4, int2, .*; got q4_0"),
        ("int4", 0, 0, "group must be at least 1, got 0"),
        ("int4", 16, np.nan, "row 13 of 't' holds NaN in column 37"),
        ("et_int4", 16, np.inf, "row 13 of 't' holds inf in column 37"),
        ("mxfp4", None, np.nan, "row 13 of 't' holds NaN in column 37"),
        ("q8_0", None, 1e9, "row 13 of 't' .* overflows the float16 parameters of q8_0"),
    ],
)
def test_what_quantize_refuses(format, group, bad, message):
    values = normal(20, 64)
    values[13, 37] = bad
    np.save("t.npy", values)
    with pytest.raises(ValueError, match=message):
        quantize("t.npy", "out", format, group=group)
    assert not Path("out").exists()


def test_a_width_that_is_not_whole_blocks():
    np.save("t.npy", normal(3, 40))
    with pytest.raises(CheckpointError, match=r"cannot pack 't' of the shape \[3, 40\]: .*32"):
        quantize("t.npy", "out", "q8_0")


@pytest.mark.parametrize("format", ["int4", "q4_0"])
def test_underflow_is_told_once_for_each_table(format, capsys):
    first, second = normal(20, 64), normal(20, 64)
    first[[9, 10, 19]] *= 1e-9
    second[16] *= 1e-9
    rowq.save({"a": first, "b": second, "fine": normal(20, 64)}, "in")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        quantize("in", "out", format)
    assert [(w.category, w.filename, list(w.message.rows)) for w in caught] == [
        (rowq.UnderflowWarning, __file__, rows) for rows in ([9, 10, 19], [16])
    ]
    assert run(["quantize", "in", "out", "--format", format, "--quiet"]) == 0
    assert [line.partition(",")[0] for line in capsys.readouterr().err.splitlines()] == [
        "rowq: warning: in: in row 9 and 2 more of 'a'",
        "rowq: warning: in: in row 16 of 'b'",
    ]
