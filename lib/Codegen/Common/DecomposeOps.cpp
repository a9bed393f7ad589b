//===- DecomposeOps.cpp - Other dialects' compound ops --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The checks of sizes and the kernels know only linalg's structured ops, slices
// and simple reshapes. Other dialects' compound ops are spelled in those first,
// so that no later pass needs a case for them:
//
//   %y = tensor.pad %x low[1] high[1] { tensor.yield %zero }
// ->
//   %all = linalg.fill ins(%zero) outs(%empty)
//   %y = tensor.insert_slice %x into %all[1] [4] [1]
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQDialect.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_DECOMPOSEOPSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static LogicalResult decomposeSoftmax(linalg::SoftmaxOp op,
                                      PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return rewriter.notifyMatchFailure(op, "not on tensors");
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

template <typename Op>
static LogicalResult decomposeTiling(Op op, PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics() ||
      ShapedType::isDynamicShape(op.getStaticInnerTiles()))
    return rewriter.notifyMatchFailure(op, "not static tiles of a tensor");
  if constexpr (std::is_same_v<Op, linalg::PackOp>)
    return linalg::lowerPack(rewriter, op);
  else
    return linalg::lowerUnPack(rewriter, op);
}

static LogicalResult decomposeBitcast(tensor::BitcastOp op,
                                      PatternRewriter &rewriter) {
  if (!arith::BitcastOp::areCastCompatible(op.getSource().getType(),
                                           op.getType()) ||
      !getElementTypeOrSelf(op.getSource()).isSignlessIntOrFloat() ||
      !getElementTypeOrSelf(op.getType()).isSignlessIntOrFloat())
    return rewriter.notifyMatchFailure(op, "has types that arith lacks");
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, op.getType(),
                                                op.getSource());
  return success();
}

/// Goes by way of rank 1, so that sizes are checked and need no buffer.
static LogicalResult decomposeReshape(tensor::ReshapeOp op,
                                      PatternRewriter &rewriter) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to)
    return rewriter.notifyMatchFailure(op, "not ranked");
  ScalarBuilder b(op, rewriter.getListener());
  auto getFlatType = [](RankedTensorType type) {
    return type.clone(type.hasStaticShape() ? type.getNumElements()
                                            : ShapedType::kDynamic);
  };
  auto getGroups = [](RankedTensorType type) {
    return SmallVector<ReassociationIndices>(
        type.getRank() > 0, llvm::to_vector<2>(llvm::seq(type.getRank())));
  };
  auto castTo = [&](RankedTensorType type, Value value) {
    return b.createOrFold<tensor::CastOp>(type, value);
  };

  Value flat = op.getSource();
  if (from.getRank() == 0)
    flat = tensor::ExpandShapeOp::create(b, getFlatType(from), flat,
                                         getGroups(from));
  else
    flat = b.createOrFold<tensor::CollapseShapeOp>(flat, getGroups(from));
  flat = castTo(getFlatType(to), flat);
  if (to.getRank() == 0) {
    rewriter.replaceOpWithNewOp<tensor::CollapseShapeOp>(op, to, flat,
                                                         getGroups(to));
    return success();
  }

  SmallVector<OpFoldResult> sizes;
  for (auto [dim, size] : llvm::enumerate(to.getShape())) {
    if (ShapedType::isStatic(size))
      sizes.push_back(b.getIndexAttr(size));
    else
      sizes.push_back(b.toIndex(b.createOrFold<tensor::ExtractOp>(
          op.getShape(), b.index(static_cast<int64_t>(dim)))));
  }
  rewriter.replaceOpWithNewOp<tensor::ExpandShapeOp>(op, to, flat,
                                                     getGroups(to), sizes);
  return success();
}

/// Compiled code holds each element of a constant, however short its text.
static LogicalResult decomposeSplat(arith::ConstantOp op,
                                    PatternRewriter &rewriter) {
  constexpr int64_t kMaxStoredElements = 1 << 16;
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!splat || !type || type.getNumElements() <= kMaxStoredElements)
    return rewriter.notifyMatchFailure(op, "not a large tensor of one value");
  if (!type.getElementType().isSignlessIntOrIndexOrFloat())
    return rewriter.notifyMatchFailure(op, "has a type that arith lacks");
  Value element = arith::ConstantOp::create(rewriter, op.getLoc(),
                                            splat.getSplatValue<TypedAttr>());
  Value empty =
      tensor::EmptyOp::create(rewriter, op.getLoc(), type, ValueRange());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, element, empty);
  return success();
}

static bool hasLowering(Operation *op) {
  return (llvm::none_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) &&
          llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>)) ||
         isa_and_present<RowQDialect, kernel::KernelDialect>(
             op->getDialect()) ||
         isa<bufferization::BufferizableOpInterface>(op) ||
         OpTrait::hasElementwiseMappableTraits(op) || isOpTriviallyDead(op);
}

namespace {
struct DecomposeOps : rowq::impl::DecomposeOpsPassBase<DecomposeOps> {
  void runOnOperation() override {
    RewritePatternSet compound(&getContext());
    compound.add(decomposeSoftmax);
    compound.add(decomposeTiling<linalg::PackOp>);
    compound.add(decomposeTiling<linalg::UnPackOp>);
    compound.add(decomposeBitcast);
    compound.add(decomposeReshape);
    compound.add(decomposeSplat);
    walkAndApplyPatterns(getOperation(), std::move(compound));
    // Packing pads, so this comes second.
    RewritePatternSet pads(&getContext());
    linalg::populateDecomposePadPatterns(pads);
    walkAndApplyPatterns(getOperation(), std::move(pads));

    WalkResult walk = getOperation()->walk([](Operation *op) -> WalkResult {
      if (hasLowering(op))
        return WalkResult::advance();
      return op->emitOpError("cannot be compiled; spell it with "
                             "linalg.generic and slices");
    });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
