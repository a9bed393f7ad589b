//===- Passes.h - Passes on the rowq dialect --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_TRANSFORMS_PASSES_H
#define ROWQ_DIALECT_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace mlir::rowq {

#define GEN_PASS_DECL
#include "rowq/Dialect/Transforms/Passes.h.inc"

/// Raises extend, subtract, convert and multiply to `rowq.dequantize`.
void populateRaiseDequantizePatterns(RewritePatternSet &patterns);

/// Raises torch-mlir's dense embedding bag to `rowq.embedding_bag`.
void populateRaiseEmbeddingBagPatterns(RewritePatternSet &patterns);

/// Raises a gather of float rows to an unpooled `rowq.embedding_bag`.
void populateRaiseGatherPatterns(RewritePatternSet &patterns);

/// Raises a sum, a mean or a maximum of gathered rows to a bag.
void populateRaisePoolingPatterns(RewritePatternSet &patterns);

/// Raises divide, round, clamp and convert to `rowq.quantize`, and the choice
/// of its scale to `rowq.choose_qparams`.
void populateRaiseQuantizePatterns(RewritePatternSet &patterns);

/// Fuses a dequantize with the gathers of its codes and parameters.
void populateFuseGatherPatterns(RewritePatternSet &patterns);

/// Raises a linalg contraction with a table of codes to `rowq.scaled_matmul`.
void populateRaiseContractionPatterns(RewritePatternSet &patterns);

/// Turns the reshapes around a `rowq.dequantize` into its block shape.
void populateFuseReshapePatterns(RewritePatternSet &patterns);

/// Fuses into each bag the ops that make its table and convert its result.
void populateFuseBagPatterns(RewritePatternSet &patterns);

/// Fuses into each product the ops that make its operands and follow it.
void populateFuseProductPatterns(RewritePatternSet &patterns);

/// Batches neighbouring bags of a `tensor.concat`.
void populateBatchBagPatterns(RewritePatternSet &patterns);

/// Fuses `pack_rows`, `unpack_rows` and `choose_qparams` with their neighbours.
void populateFuseQuantizePatterns(RewritePatternSet &patterns);

/// Fuses dequantize, multiply, ReLU and quantize into `rowq.mul`.
void populateFuseMulPatterns(RewritePatternSet &patterns);

/// Everything that `--rowq-fuse` applies, for use with a greedy driver.
void populateFusePatterns(RewritePatternSet &patterns);

#define GEN_PASS_REGISTRATION
#include "rowq/Dialect/Transforms/Passes.h.inc"

} // namespace mlir::rowq

#endif // ROWQ_DIALECT_TRANSFORMS_PASSES_H
