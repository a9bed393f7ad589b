//===- Rewriting.cpp - What all fusion patterns share ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"

#include "Element.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace {
struct ElementwisePattern final : RewritePattern {
  using Rewrite = LogicalResult (*)(Operation *, PatternRewriter &,
                                    rowq::detail::Refuse);

  ElementwisePattern(MLIRContext *context, StringRef name, Rewrite rewrite)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        rewriteOp(rewrite) {
    setDebugName(name);
  }

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    auto refuse = [&](const Twine &reason) {
      return rewriter.notifyMatchFailure(op, reason);
    };
    if (!rowq::detail::isElementwise(op))
      return refuse("the op is not elementwise");
    return rewriteOp(op, rewriter, refuse);
  }

  Rewrite rewriteOp;
};
} // namespace

void rowq::detail::addElementwisePattern(RewritePatternSet &patterns,
                                         StringRef name,
                                         ElementwisePattern::Rewrite rewrite) {
  patterns.add<ElementwisePattern>(patterns.getContext(), name, rewrite);
}

/// If `op` is used only for the sizes of its results, works those out from its
/// operands. Gives the queries, which are then unused.
static SmallVector<Operation *> answerSizeQueries(RewriterBase &rewriter,
                                                  Operation *op) {
  auto isQuery = [](Operation *user) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    std::optional<int64_t> index = dim ? dim.getConstantIndex() : std::nullopt;
    return index && *index >= 0 && dim.getSource().getType().hasRank() &&
           *index < dim.getSource().getType().getRank();
  };
  if (op->use_empty() || !isa<ReifyRankedShapedTypeOpInterface>(op) ||
      !llvm::all_of(op->getUsers(), isQuery))
    return {};
  SmallVector<Operation *> answered;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto dim = cast<tensor::DimOp>(user);
    FailureOr<OpFoldResult> size = reifyDimOfResult(
        rewriter, op,
        static_cast<int>(cast<OpResult>(dim.getSource()).getResultNumber()),
        static_cast<int>(*dim.getConstantIndex()));
    if (failed(size))
      break;
    rewriter.replaceAllUsesWith(
        dim, getValueOrCreateConstantIndexOp(rewriter, op->getLoc(), *size));
    answered.push_back(dim);
  }
  return answered;
}

void rowq::detail::replaceWithProducers(RewriterBase &rewriter, Operation *op,
                                        ValueRange replacements,
                                        ArrayRef<Operation *> checked) {
  SetVector<Operation *> producers;
  auto erase = [&](Operation *root) {
    root->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            producer && !root->isAncestor(producer))
          producers.insert(producer);
    });
    producers.remove(root);
    if (root == op)
      rewriter.replaceOp(op, replacements);
    else
      rewriter.eraseOp(root);
  };
  erase(op);
  while (!producers.empty()) {
    Operation *producer = producers.pop_back_val();
    if (!wouldOpBeTriviallyDead(producer) &&
        !llvm::is_contained(checked, producer))
      continue;
    for (Operation *query : answerSizeQueries(rewriter, producer))
      erase(query);
    producers.remove(producer);
    if (producer->use_empty())
      erase(producer);
  }
}

LogicalResult rowq::detail::addRounding(Type &roundTo, Type type,
                                        Refuse refuse) {
  if (type.isF32())
    return success();
  if (roundTo && roundTo != type)
    return refuse("values are rounded to both f16 and bf16");
  roundTo = type;
  return success();
}

Value rowq::detail::castToShape(OpBuilder &builder, Location loc, Value tensor,
                                ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getShape() == shape)
    return tensor;
  return tensor::CastOp::create(builder, loc, type.clone(shape), tensor);
}

Value rowq::detail::flatten(OpBuilder &builder, Location loc, Value tensor) {
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  if (rank == 1)
    return tensor;
  auto all = llvm::to_vector<2>(llvm::seq(rank));
  return builder.createOrFold<tensor::CollapseShapeOp>(loc, tensor, all);
}

Value rowq::detail::createScalarConstant(OpBuilder &builder, Location loc,
                                         Attribute value) {
  auto type = RankedTensorType::get({}, cast<TypedAttr>(value).getType());
  return arith::ConstantOp::create(builder, loc,
                                   DenseElementsAttr::get(type, value));
}
