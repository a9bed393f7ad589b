"""The ways in which an exported module holds its weights, and the assertions that it makes."""

import numpy as np
import pytest

import rowq

CODES = np.array([[1, -2], [3, 4], [-5, 6]], np.int8)
IDS = np.array([[2, 0], [1, 1]], np.int32)
VALUE = f"dense<{CODES.tolist()}> : !codes"
RESOURCE = "dense_resource<codes> : !codes"
BLOB = f'codes: "0x01000000{CODES.tobytes().hex()}"'
TARGETS = ["cpu", "interpreter"]


def make_module(load, declaration="", blob=BLOB):
    return f"""
    !codes = tensor<3x2xi8>
    {declaration}
    func.func @main(%ids: tensor<2x2xi32>) -> tensor<2x2xf32> {{
      %codes = {load}
      %half = arith.constant dense<0.5> : tensor<3x2xf32>
      %floats = arith.sitofp %codes : !codes to tensor<3x2xf32>
      %table = arith.mulf %floats, %half : tensor<3x2xf32>
      %sums = rowq.embedding_bag <sum> %table indices(%ids)
          : (tensor<3x2xf32>, tensor<2x2xi32>) -> tensor<2x2xf32>
      return %sums : tensor<2x2xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ {blob} }} }} #-}}"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("load", "declaration"),
    [
        (f"arith.constant {VALUE}", ""),
        (f"arith.constant {RESOURCE}", ""),
        (
            "ml_program.global_load_const @w : !codes",
            f"ml_program.global private @w({VALUE}) : !codes",
        ),
        (
            "ml_program.global_load @w : !codes",
            f"ml_program.global private mutable @w({RESOURCE}) : !codes",
        ),
    ],
)
def test_weights(load, declaration, target):
    text = make_module(load, declaration)
    assert "rowq.scaled_embedding_bag" in rowq.ir.Module(text).run("rowq-fuse").ops
    np.testing.assert_array_equal(rowq.compile(text, target)(IDS), CODES[IDS].sum(1) / 2)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (make_module(f"arith.constant {RESOURCE}", blob=""), "the resource 'codes' has no data"),
        (
            make_module(f"arith.constant {RESOURCE}", blob='codes: "0x010000000102"'),
            "the resource 'codes' has 2 bytes, expected 6",
        ),
        (
            make_module(
                "ml_program.global_load_const @w : !codes",
                "ml_program.global private @w(#ml_program.extern<!codes>) : !codes",
            ),
            "the global 'w' holds no value",
        ),
        (
            make_module(
                "ml_program.global_load @w : !codes\nml_program.global_store @w = %codes : !codes",
                f"ml_program.global private mutable @w({VALUE}) : !codes",
            ),
            "stores to the global @w",
        ),
    ],
    ids=["elided", "short", "external", "stored"],
)
def test_weights_that_are_not_there(text, message, target):
    with pytest.raises(rowq.ir.CompileError, match=message):
        rowq.compile(text, target)(IDS)


@pytest.mark.parametrize("target", TARGETS)
def test_an_assertion_in_a_body_is_reported(target):
    function = rowq.compile(
        """
        #same = affine_map<(i) -> (i)>
        func.func @main(%ids: tensor<?xi64>) -> tensor<?xi64> {
          %same = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel"]}
              outs(%ids : tensor<?xi64>) {
          ^bb0(%id: i64):
            %rows = arith.constant 50 : i64
            %fits = arith.cmpi slt, %id, %rows : i64
            cf.assert %fits, "index must be smaller than 100%s of the rows"
            linalg.yield %id : i64
          } -> tensor<?xi64>
          return %same : tensor<?xi64>
        }""",
        target,
    )
    ids = np.arange(50)
    np.testing.assert_array_equal(function(ids), ids)
    ids[31] = 77
    detail = "it compares 77 with 50" if target == "cpu" else "index must be smaller than 100%s"
    with pytest.raises(ValueError, match=f"an assertion in the program failed: {detail}"):
        function(ids)
