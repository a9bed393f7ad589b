"""Modules of other packages with MLIR's bindings, and listing what a module holds."""

import importlib

import numpy as np
import pytest
from support import ROOT, assert_same_bits, normal

import rowq

#: More elements than any package prints in a summary.
TABLE = normal(3000, 16)
TYPE = "tensor<3000x16xf32>"
PACKAGES = ["torch_mlir.ir", "iree.compiler.ir", "jax.interpreters.mlir"]


def parse_with(package, text):
    if not importlib.util.find_spec(package.partition(".")[0]):
        pytest.skip(f"{package.partition('.')[0]} is not installed")
    ir = importlib.import_module(package)
    if package.startswith("jax"):
        return ir.ir.Module.parse(text, ir.make_ir_context())
    return ir.Module.parse(text, ir.Context())


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("storage", ["constant", "resource"])
def test_weights_arrive_whole(package, storage):
    digits = TABLE.tobytes().hex()
    value = f'dense<"0x{digits}">' if storage == "constant" else "dense_resource<table>"
    foreign = parse_with(
        package,
        f"""
        func.func @weights() -> {TYPE} {{
          %0 = arith.constant {value} : {TYPE}
          return %0 : {TYPE}
        }}
        {{-# dialect_resources: {{ builtin: {{ table: "0x04000000{digits}" }} }} #-}}
        """,
    )
    assert_same_bits(rowq.compile(foreign)(), TABLE)
    assert rowq.ir.Module(foreign.operation).ops == ("arith.constant", "func.return")
    with pytest.raises(
        TypeError, match=r"a whole module, got a func\.func inside a builtin\.module"
    ):
        rowq.compile(foreign.body.operations[0])


def test_a_dialect_that_rowq_lacks_is_named():
    torch = pytest.importorskip("torch")
    fx = pytest.importorskip("torch_mlir.fx")
    foreign = fx.export_and_import(torch.nn.ReLU(), torch.ones(2), output_type="torch")
    with pytest.raises(rowq.CompileError, match=r"dialect.*torch|torch.*dialect"):
        rowq.compile(foreign)


def test_an_error_does_not_print_the_weights():
    with pytest.raises(rowq.CompileError) as error:
        rowq.compile(f'%0 = unknown.constant dense<"0x{TABLE.tobytes().hex()}"> : {TYPE}')
    assert len(str(error.value)) < 3000 < len(error.value.diagnostics)


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="expected MLIR text"):
        rowq.ir.Module(np.zeros(3))


def test_functions_and_ops_are_listed():
    module = rowq.ir.Module("""
        func.func private @declared(i32) -> (f32, index)
        func.func @"a b"(%c: i1) {
          scf.if %c { %0 = arith.constant 1 : i8 }
          return
        }
        """)
    assert list(module.functions.values()) == [
        ("declared", False, ("i32",), ("f32", "index"), ()),
        ("a b", True, ("i1",), (), ("scf.if", "arith.constant", "scf.yield", "func.return")),
    ]
    assert isinstance(module.functions["a b"], rowq.ir.FunctionInfo)
    assert module.ops == module.functions["a b"].ops
    assert rowq.ir.Module("").functions == {}


def test_a_listing_shows_what_fused():
    module = rowq.ir.Module(ROOT / "examples/embedding_bag.mlir")
    assert module.run("rowq-fuse").ops == ("rowq.scaled_embedding_bag", "func.return")
    assert "rowq.embedding_bag" in module.functions["lookup"].ops
