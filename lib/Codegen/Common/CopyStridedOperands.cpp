//===- CopyStridedOperands.cpp - Dense rows for vector loads --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Kernels load vectors along a row, so the last stride of a buffer must be
// known to be 1. Bufferization makes a view of every slice, whatever its
// strides. This pass asks for a copy where the view would have gaps:
//
//   %even = tensor.extract_slice %all[0] [8] [2]
//   rowq.dequantize <i8> %even, %scale
// ->
//   %dense = bufferization.alloc_tensor() copy(%even)
//   rowq.dequantize <i8> %dense, %scale
//
// A plain slice of rows of a static width stays a view, so that a part of a
// table is not copied.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_COPYSTRIDEDOPERANDSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static bool isSlice(Value value) {
  return value.getDefiningOp<tensor::ExtractSliceOp>();
}

static bool isSliceWithGapsInRows(Value value) {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  // Flattened, rows of one element are one row with gaps. Upstream takes rows
  // of a dynamic size to be such rows.
  return slice && slice.getType().getRank() > 0 &&
         (!isOneInteger(slice.getMixedStrides().back()) ||
          (slice.getType().getRank() > 1 &&
           llvm::is_contained({int64_t{1}, ShapedType::kDynamic},
                              slice.getType().getShape().back())) ||
          slice.getDroppedDims().test(slice.getSourceType().getRank() - 1));
}

/// Whether the buffer of `operand` may have a last stride not known to be 1.
static bool mayBeStrided(OpOperand &operand,
                         const bufferization::AnalysisState &state) {
  bufferization::TraversalConfig config;
  config.alwaysIncludeLeaves = false;
  auto viewsAny = [&](function_ref<bool(Value)> condition) {
    return !state.findValueInReverseUseDefChain(&operand, condition, config)
                .empty();
  };
  // A choice between buffers with different layouts forgets all strides.
  auto batch = dyn_cast<BatchedEmbeddingBagOp>(operand.getOwner());
  bool isChosen =
      (batch && batch.getTables().size() > 1 &&
       operand.getOperandNumber() < batch.getTables().size()) ||
      viewsAny([](Value value) {
        return isa_and_present<RegionBranchOpInterface, SelectLikeOpInterface>(
            value.getDefiningOp());
      });
  return viewsAny(isChosen ? isSlice : isSliceWithGapsInRows);
}

namespace {
struct CopyStridedOperands
    : rowq::impl::CopyStridedOperandsPassBase<CopyStridedOperands> {
  void runOnOperation() override {
    bufferization::BufferizationOptions options;
    bufferization::AnalysisState state(options);
    getOperation()->walk([&](ShapeRelationOpInterface op) {
      OpBuilder b(op);
      for (OpOperand &operand : op->getOpOperands())
        if (mayBeStrided(operand, state))
          operand.set(bufferization::AllocTensorOp::create(
              b, op.getLoc(), cast<RankedTensorType>(operand.get().getType()),
              /*dynamicSizes=*/ValueRange(), /*copy=*/operand.get()));
    });
  }
};
} // namespace
