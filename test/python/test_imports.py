"""What importing RowQ needs, and what it can be imported beside."""

import ast
import importlib.util

import pytest
from support import ROOT, run_python

from rowq import _native

USE_ROWQ = """
import rowq
assert rowq.quantize_rows([[0, 7, 15, 2]], "int4").data.tolist() == [[112, 47, 0, 60, 0, 0]]
"""

# Triton has an LLVM and an MLIR of its own. This runs both, and needs no GPU.
USE_TRITON = """
import torch, triton
from triton._C.libtriton import ir, llvm
context = ir.context()
ir.load_dialects(context)
assert "module" in str(ir.builder(context).create_module())
llvm.init_targets()
source = "define void @kernel() { ret void }"
ptx = llvm.translate_to_asm(source, "nvptx64-nvidia-cuda", "sm_90", "", [], True, False)
assert "kernel" in ptx
"""


def test_numpy_is_the_only_dependency():
    code = f"""
import sys
before = set(sys.modules)
{USE_ROWQ}
packages = {{name.partition(".")[0] for name in set(sys.modules) - before}}
print(sorted(packages - sys.stdlib_module_names))
"""
    assert run_python(code) == "['numpy', 'rowq']\n"


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs torch and triton")
@pytest.mark.parametrize("first", ["", "import rowq"], ids=["last", "first"])
def test_beside_torch_and_triton(first):
    run_python(first + USE_TRITON + USE_ROWQ + USE_TRITON, ROWQ_CACHE="0")


def test_stub_names_what_the_native_module_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(node):
        return public(
            getattr(item, "name", None) or item.target.id
            for item in node.body
            if isinstance(item, ast.ClassDef | ast.FunctionDef | ast.AnnAssign)
        )

    stub = ast.parse((ROOT / "python/rowq/_native.pyi").read_text())
    assert declared(stub) == public(vars(_native))
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            # CPython gives every named record the counts of its fields.
            counts = {"n_fields", "n_sequence_fields", "n_unnamed_fields"}
            assert declared(node) == public(vars(getattr(_native, node.name))) - counts
