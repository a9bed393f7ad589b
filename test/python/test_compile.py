"""rowq.compile."""

import pickle
import shlex
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ROOT, W, assert_pooled, normal, ragged, values_of

import rowq

EXAMPLE = ROOT / "examples/embedding_bag.mlir"

TWO_FUNCTIONS = """
func.func @split(%x: tensor<?x4xf32>) -> (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>) {
  %r:3 = rowq.quantize_rowwise <int8, columns = 4> %x
      : (tensor<?x4xf32>) -> (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>)
  return %r#0, %r#1, %r#2 : tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>
}
func.func @keys(%x: tensor<?xf32>, %k: f32) -> tensor<?xi8> {
  %s = tensor.from_elements %k : tensor<f32>
  %y = arith.addf %x, %x : tensor<?xf32>
  %q = rowq.quantize <i8> %y, %s : (tensor<?xf32>, tensor<f32>) -> tensor<?xi8>
  return %q : tensor<?xi8>
}
"""


@pytest.fixture(scope="module")
def module():
    return rowq.compile(TWO_FUNCTIONS)


@pytest.mark.parametrize("options", [{}, {"fuse": False}, {"target": "interpreter"}], ids=str)
def test_example(options):
    table = rowq.quantize_rows(normal(40, 128), "int4")
    indices, offsets = ragged(40, dtype=np.int32)
    lookup = rowq.compile(EXAMPLE, **options)
    assert_pooled(lookup(table, indices, offsets), values_of(table), indices, offsets)
    with pytest.raises(IndexError, match="index 40 at position 1"):
        lookup(table.data, [0, 40], [0])


def test_functions_and_their_signatures(module):
    assert list(module) == ["split", "keys"]
    assert module.keys.arguments == (("float32", (None,), False), ("float32", (), True))
    assert module["keys"]([1, -2], 0.5).tolist() == [4, -8]
    codes, scale, bias = module.split(W)
    assert codes.dtype == np.uint8
    assert_array_equal(codes * scale[:, None] + bias[:, None], W)


def test_out(module):
    out = np.empty((4, 4), "u1"), np.empty(4, "f4"), np.empty(4, "f4")
    assert all(found is given for found, given in zip(module.split(W, out=out), out))
    assert_array_equal(out[2], W.min(1))
    with pytest.raises(ValueError, match="result 2 of 'split' overlaps result 1"):
        module.split(W, out=(*out[:2], out[1]))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_strided_out_may_interleave_but_not_overlap(module, library):
    library = pytest.importorskip(library)
    codes, both = (
        library.zeros((4, 4), dtype=library.uint8),
        library.zeros(10, dtype=library.float32),
    )
    module.split(W, out=(codes, both[0:8:2], both[1:8:2]))
    assert_array_equal(both[1:8:2], W.min(1))
    for other in both[2::2], both[4:8]:
        with pytest.raises(ValueError, match=r"out\[2\] overlaps out\[1\]"):
            module.split(W, out=(codes, both[0:8:2], other))


READERS = """
#f = #rowq.row_format<tbe_int4, columns = 8, align = 4>
!rows = tensor<?x8xi8>
!x = tensor<?x8xf32>
func.func @decode(%t: !rows) -> !x {
  %x = rowq.dequantize_rowwise #f %t : (!rows) -> !x
  return %x : !x
}
func.func @indirect(%any: tensor<?x?xi8>) -> !x {
  %t = tensor.cast %any : tensor<?x?xi8> to !rows
  %x = call @decode(%t) : (!rows) -> !x
  return %x : !x
}
func.func @gather(%t: !rows) -> tensor<4x8xf32> {
  %i = arith.constant dense<[0, 1, 2, 3]> : tensor<4xi32>
  %x = rowq.scaled_embedding_bag <none> %t format #f indices(%i)
      : (!rows, tensor<4xi32>) -> tensor<4x8xf32>
  return %x : tensor<4x8xf32>
}
func.func @batch(%t: !rows) -> tensor<4x8xf32> {
  %i = arith.constant dense<[0, 1, 2, 3]> : tensor<4xi32>
  %x = rowq.batched_embedding_bag <sum> tables(%t) formats [#f] features [0]
      indices(%i) offsets(%i) : (!rows, tensor<4xi32>, tensor<4xi32>) -> tensor<4x8xf32>
  return %x : tensor<4x8xf32>
}
"""


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_packed_rows_must_have_the_format_that_is_read(target):
    # Every one of these has 8 bytes in a row.
    right = rowq.quantize_rows(normal(4, 8), "tbe_int4")
    wrong = right.convert("int4"), rowq.quantize_rows(normal(4, 7), "tbe_int4")
    for name, function in rowq.compile(READERS, target).items():
        assert_array_equal(function(right), right.dequantize())
        for rows in wrong:
            with pytest.raises(
                ValueError,
                match=f"argument 0 of '{name}' holds .*<{rows.format}, columns = {rows.columns}>, "
                "but is read as .*<tbe_int4, columns = 8>",
            ):
                function(rows)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m(W), TypeError, "which function"),
        (lambda m: m.other, AttributeError, "'other'"),
        (lambda m: m["other"], KeyError, "'other'"),
        (lambda m: m.split(), TypeError, "1 arguments, got 0"),
        (lambda m: m.split(None), TypeError, "got None"),
        (lambda m: m.split(W.astype("f8")), TypeError, "argument 0 of 'split' .* got float64"),
        (lambda m: m.split(W[:, :3]), ValueError, r"float32\[4, 3\], expected float32\[\?, 4\]"),
        (lambda m: m.split(W, out=W.copy()), TypeError, "1 arrays for 3 results"),
        (lambda m: rowq.compile(5), TypeError, "got 5"),
        (lambda m: rowq.compile(EXAMPLE, "tpu"), ValueError, "tpu"),
        (lambda m: rowq.compile(EXAMPLE, "cpu:nothing"), ValueError, "nothing"),
        (lambda m: rowq.compile(EXAMPLE, "cpu:aarch64"), rowq.DeviceError, "aarch64"),
        (lambda m: rowq.compile(b"ML\xefR\xff\xff"), rowq.CompileError, "error"),
        (lambda m: rowq.compile(b"\xff\xfe"), rowq.CompileError, "error"),
    ],
)
def test_bad_input(module, call, error, message):
    with pytest.raises(error, match=message):
        call(module)


@pytest.mark.parametrize(
    ("source", "diagnostic"),
    [
        ("func.func @f( {", "expected"),
        (EXAMPLE.read_text().replace("x68x", "x67x"), "67"),
        (
            """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
              %y = tosa.reverse %x {axis = 0 : i32} : (tensor<4xf32>) -> tensor<4xf32>
              return %y : tensor<4xf32>
            }""",
            "tosa.reverse",
        ),
    ],
    ids=["syntax", "verifier", "lowering"],
)
def test_compile_error_carries_a_command_that_repeats_it(source, diagnostic, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(rowq.CompileError, match=diagnostic) as caught:
        rowq.compile(source)
    error = pickle.loads(pickle.dumps(caught.value))
    assert ".source to: rowq-opt" in str(error)
    assert not [*tmp_path.iterdir()]
    assert error.command in str(error)
    repeated = subprocess.run(shlex.split(error.command), capture_output=True, text=True)
    assert repeated.returncode == 1
    assert error.diagnostics.splitlines()[0].partition("error: ")[2] in repeated.stderr
    assert error.diagnostics.splitlines()[0].endswith(f"error: {error.reason}")


def test_diagnostics_are_data_whatever_their_text_looks_like():
    name = "input:9:9: error: x"
    with pytest.raises(rowq.CompileError) as caught:
        rowq.compile(f'func.func private @"{name}"()\n  func.func private @"{name}"()')
    error, note = pickle.loads(pickle.dumps(caught.value)).records
    assert (error.severity, error.file, error.line, error.column) == ("error", "input", 2, 3)
    assert error.message == caught.value.reason == f"redefinition of symbol named '{name}'"
    assert (note.severity, note.line) == ("note", 1)
