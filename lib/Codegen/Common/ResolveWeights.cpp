//===- ResolveWeights.cpp - Weights as plain constants --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Front ends keep weights in several ways, and compiled code in one:
//
//   ml_program.global @w(dense_resource<bytes> : tensor<2xf32>) : tensor<2xf32>
//   %w = ml_program.global_load_const @w : tensor<2xf32>
//
// becomes
//
//   %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Limits/Weights.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_RESOLVEWEIGHTSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;

namespace {
struct ResolveWeights : rowq::impl::ResolveWeightsPassBase<ResolveWeights> {
  void runOnOperation() override {
    if (failed(rowq::resolveWeights(getOperation())))
      signalPassFailure();
  }
};
} // namespace
