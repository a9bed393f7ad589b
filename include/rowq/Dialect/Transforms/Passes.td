//===- Passes.td - Passes on the rowq dialect --------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_TRANSFORMS_PASSES_TD
#define ROWQ_DIALECT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FusePass : Pass<"rowq-fuse"> {
  let summary = "Fuses quantization into the ops around it";
  let description = [{
    First raises what frontends spell in `linalg` and `arith` to
    `rowq.dequantize`, `rowq.quantize`, `rowq.choose_qparams`, a bag or
    `rowq.scaled_matmul`. Then merges chains of ops, so that the tensors between
    them are never built:

    | Chain | Becomes |
    |---|---|
    | `dequantize`; `tensor.collapse_shape` | `rowq.dequantize` in groups |
    | unpack, dequantize or casts; a bag; casts or quantize | `rowq.scaled_embedding_bag` |
    | gathers of codes and their parameters; `dequantize`; a gathered bias | an unpooled `rowq.scaled_embedding_bag` |
    | an unpooled bag; a sum, weighted sum, mean or maximum | a pooling `rowq.scaled_embedding_bag` |
    | the same table, or a gather of its rows; a contraction; scale, bias, activation; casts or quantize | `rowq.scaled_matmul` |
    | `dequantize` per token or per tensor; a product with it as the query | `rowq.scaled_matmul` with a query of codes |
    | bags over packed rows; `tensor.concat` | `rowq.batched_embedding_bag` |
    | `quantize_rowwise`; `pack_rows` | packed `rowq.quantize_rowwise` |
    | `unpack_rows`; `dequantize_rowwise` | packed `rowq.dequantize_rowwise` |
    | `unpack_rows`; `pack_rows` | `rowq.repack_rows` |
    | `choose_qparams`; `quantize` | `rowq.dynamic_quantize` |
    | two `dequantize`; multiply; optional ReLU; `quantize` | `rowq.mul` |

    Fusion may change the rounding of a bag or a product within its stated
    bound, and a quantized result by one code. A table's `code * scale + bias`
    in f32 is rounded once, not twice. What cannot be carried over stays
    unfused. Other ops are neither folded nor moved, except that a reshape of a
    product's result becomes one of its query, and one inside a dequantize moves
    to its codes.

    Wherever a lookup or a product is left with a table of floats that is made
    from codes, a remark says why, with or without `remarks`.
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "Say at each bag, product and quantize what fused, or why nothing did">
  ];
  let dependentDialects = ["::mlir::rowq::RowQDialect"];
}

#endif // ROWQ_DIALECT_TRANSFORMS_PASSES_TD
