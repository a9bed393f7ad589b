//===- LowerAccesses.cpp - Loads, stores and strided views ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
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

struct LowerAccesses : rowq::impl::LowerAccessesPassBase<LowerAccesses> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    vector::populateVectorTransferLoweringPatterns(patterns);
    patterns.add<LowerExpandShape>(&getContext());
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
