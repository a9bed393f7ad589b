"""rowq.ir: building, printing, pipelines and stages."""

import pickle
import re
import subprocess

import pytest
from numpy.testing import assert_array_equal
from support import ROOT, W

import rowq
from rowq import ir

INT8 = ir.RowFormat("int8", 4)


def build_lookup(name="lookup"):
    f = ir.Function(name)
    rows = f.argument("uint8", [None, INT8.row_bytes])
    indices, offsets = f.argument("int64", [None]), f.argument("int64", [None])
    table = ir.dequantize_rowwise(rows, format=INT8)
    return f.returns(ir.embedding_bag(table, indices, offsets, mode="sum"))


def ops_in(module):
    return set(re.findall(r'"(rowq\.\w+)"\(', module.print(generic=True)))


def test_every_op_has_a_builder():
    f = ir.Function()
    x, indices = f.argument("float32", [6, 4]), f.argument("int32", [5])
    packed = ir.pack_rows(*ir.quantize_rowwise(x, INT8), format=INT8)
    ir.repack_rows(packed, format=INT8, to=ir.RowFormat("tbe_int8", 4, align=16))
    table = ir.dequantize_rowwise(*ir.unpack_rows(packed, format=INT8), format=INT8)
    params = ir.choose_qparams(x, dtype="int8")
    codes = ir.quantize(x, *params, dtype="int8")
    ir.dequantize(*ir.dynamic_quantize(x, dtype="uint4", block=[1, None]), block=[1, None])
    ir.mul(ir.mul_scalar(codes, *params, params[0]), (codes, *params), *params, relu=True)
    ir.embedding_bag(table, indices, mode="none")
    ir.scaled_embedding_bag(packed, indices, indices, mode="max", format=INT8)
    assert ir.scaled_matmul(packed, x, format=INT8, rows=indices, activation="relu").shape == (6, 5)
    best = ir.scaled_topk(packed, codes, 2, format=INT8, query_scale=params[0], metric="l2")
    assert [(value.dtype, value.shape) for value in best] == [
        ("float32", (6, 2)),
        ("int64", (6, 2)),
    ]
    pooled = ir.batched_embedding_bag(
        [packed], [indices], [indices], mode="sum", formats=[INT8], features=[0, 0],
        include_last_offset=True,
    )  # fmt: skip
    assert pooled.shape == (2, 8)
    definitions = "".join(path.read_text() for path in ROOT.glob("include/rowq/Dialect/IR/*.td"))
    defined = {"rowq." + name for name in re.findall(r'RowQ_\w*Op<"(\w+)"', definitions)}
    assert ops_in(ir.Module(f.returns(pooled))) == defined


def test_any_name_stays_text():
    name = 'a "b"\n}) \\ é'
    lookup = rowq.compile(build_lookup(name))[name]
    assert_array_equal(lookup(rowq.quantize_rows(W, "int8"), [1, 2], [0]), [W[1] + W[2]])


def test_pipelines_leave_the_module_as_it_was():
    module = ir.Module(build_lookup())
    assert ops_in(module.run("rowq-fuse")) == {"rowq.scaled_embedding_bag"}
    assert ops_in(module.run("builtin.module(rowq-lower-to-linalg, cse)")) == set()
    assert ops_in(module) == {"rowq.dequantize_rowwise", "rowq.embedding_bag"}


def test_remarks():
    assert "remark: fused" in ir.Module(build_lookup()).run("rowq-fuse{remarks}").diagnostics
    (remark,) = ir.Module(build_lookup()).run("rowq-fuse{remarks}").records
    assert (remark.severity, remark.message) == ("remark", "fused into rowq.scaled_embedding_bag")
    assert "embedding_bag" in str(build_lookup()).splitlines()[remark.line - 1]


@pytest.mark.parametrize(
    ("stage", "target", "text"),
    [
        ("fused", "cpu", "rowq.scaled_embedding_bag"),
        ("linalg", "cpu", "linalg.generic"),
        ("vector", "cpu", "vector<"),
        ("lowered", "cpu", "llvm.func"),
        ("llvm", "cpu", "define "),
        ("asm", "cpu:x86-64-v3", "vfmadd"),
        ("asm", "cuda:sm_90", ".target sm_90"),
    ],
)
def test_stages(stage, target, text):
    assert text in ir.Module(build_lookup()).emit(stage, target)


def test_object_code():
    assert ir.Module(build_lookup()).object_code().startswith(b"\x7fELF")


def test_exchange():
    module = ir.Module([build_lookup("a"), build_lookup("b")])
    through_tool = subprocess.run(
        ["rowq-opt", "--emit-bytecode"], input=module.bytecode(), capture_output=True, check=True
    )
    for source in (str(module), module.print(generic=True), through_tool.stdout):
        assert str(ir.Module(source)) == str(module)
    assert str(pickle.loads(pickle.dumps(module))) == str(module)


def test_row_format():
    format = ir.RowFormat("tbe_int4", 9, align=4)
    assert (format.dtype, format.params, format.row_bytes) == ("uint4", ("float16",) * 2, 12)
    assert ir.RowFormat("code = e5m2, params = f32", 3).row_bytes == 7


def test_bad_input():
    module, f = ir.Module(build_lookup()), ir.Function("f")
    with pytest.raises(ValueError, match="no-such-pass"):
        module.run("no-such-pass")
    with pytest.raises(ValueError, match="got 'binary'"):
        module.emit("binary")
    with pytest.raises(ValueError, match="tpu"):
        module.emit("asm", "tpu")
    with pytest.raises(ValueError, match="belongs to the function 'f'"):
        ir.Function().returns(f.argument("int8", [1]))
    with pytest.raises(TypeError, match="got '4>'"):
        f.argument("int8", ["4>"])
    with pytest.raises(ValueError, match="got -1"):
        f.argument("int8", [-1])
    ir.dequantize_rowwise(f.argument("uint8", [None, 11]), format=INT8)
    with pytest.raises(rowq.CompileError, match="11"):
        ir.Module(f)
