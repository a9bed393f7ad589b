//===- LowerAccesses.cpp - Loads, stores and strided views ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Vector transfers work on tensors, which is why kernels use them until they
// are bufferized. The passes that follow want one plain form of access, to
// split among GPU lanes or to bind to a Vulkan buffer:
//
//   %v = vector.transfer_read %x[%i] {in_bounds = [true]}
// ->
//   %v = vector.load %x[%i]
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_LOWERACCESSESPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// Upstream's expansion crashes on a group with two dynamic sizes.
struct LowerExpandShape : OpRewritePattern<memref::ExpandShapeOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(memref::ExpandShapeOp op,
                                PatternRewriter &rewriter) const override {
    MemRefType type = op.getType();
    if (type.getNumDynamicDims() < 2)
      return rewriter.notifyMatchFailure(op, "upstream handles it");
    ScalarBuilder b(op, rewriter.getListener());
    auto source = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
    auto prefer = [&](int64_t known, Value value) {
      return ShapedType::isStatic(known) ? OpFoldResult(b.getIndexAttr(known))
                                         : value;
    };
    auto [knownStrides, knownOffset] = type.getStridesAndOffset();
    SmallVector<OpFoldResult> sizes = op.getMixedOutputShape(), strides = sizes;
    for (auto [from, group] : llvm::enumerate(op.getReassociationIndices())) {
      Value stride = source.getStrides()[from];
      for (int64_t dim : llvm::reverse(group)) {
        Value size = b.index(sizes[dim]);
        sizes[dim] = prefer(type.getDimSize(dim), size);
        strides[dim] = prefer(knownStrides[dim], stride);
        stride = b.mul(stride, size);
      }
    }
    rewriter.replaceOpWithNewOp<memref::ReinterpretCastOp>(
        op, type, source.getBaseBuffer(),
        prefer(knownOffset, source.getOffset()), sizes, strides);
    return success();
  }
};

/// A vector of a view whose last stride may not be 1 is read lane by lane.
struct LowerStridedRead : OpRewritePattern<vector::TransferReadOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(vector::TransferReadOp op,
                                PatternRewriter &rewriter) const override {
    auto source = dyn_cast<MemRefType>(op.getBase().getType());
    VectorType type = op.getType();
    if (!source || source.isLastDimUnitStride())
      return rewriter.notifyMatchFailure(op, "not of a buffer with gaps");
    if (type.getRank() != 1 || type.isScalable() || op.getMask() ||
        op.hasOutOfBoundsDim() || !op.getPermutationMap().isMinorIdentity() ||
        type.getElementType() != source.getElementType())
      return rewriter.notifyMatchFailure(op, "not a plain read along a row");
    ScalarBuilder b(op, rewriter.getListener());
    Values lanes;
    for (int64_t lane : llvm::seq(type.getNumElements())) {
      Values indices = op.getIndices();
      indices.back() = b.add(indices.back(), lane);
      lanes.push_back(memref::LoadOp::create(b, op.getBase(), indices));
    }
    rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, lanes);
    return success();
  }
};

struct LowerAccesses : rowq::impl::LowerAccessesPassBase<LowerAccesses> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    vector::populateVectorTransferLoweringPatterns(patterns);
    patterns.add<LowerExpandShape, LowerStridedRead>(&getContext());
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
