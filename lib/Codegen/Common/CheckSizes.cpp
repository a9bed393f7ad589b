//===- CheckSizes.cpp - Run-time checks of dynamic sizes ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Runtime/Fault.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CHECKSIZESPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// Inserts the checks of one op before it.
class Checker {
public:
  explicit Checker(Operation *op) : b(op) {}

  void check(ShapeRelationOpInterface op);
  void check(linalg::LinalgOp op);
  void check(tensor::ConcatOp op);
  void check(tensor::CastOp op);
  void check(tensor::ExpandShapeOp op);
  void checkSlice(OffsetSizeAndStrideOpInterface op, Value whole, Value part);

private:
  Value size(Value shaped, int64_t dim) {
    return b.createOrFold<tensor::DimOp>(shaped, dim);
  }
  void require(Value holds, Fault fault, ValueRange details) {
    if (!isConstantIntValue(holds, -1))
      b.reportIf(b.bitNot(holds), fault, details);
  }
  void requireSize(Value shaped, int64_t dim, Value expected) {
    Value found = size(shaped, dim);
    require(b.eq(found, expected), Fault::SizeMismatch,
            {b.index(dim), found, expected});
  }
  void requireInside(Value shaped, int64_t dim, Value position, Value isEmpty) {
    Value limit = size(shaped, dim);
    require(b.bitOr(isEmpty, b.below(position, limit)), Fault::SliceBounds,
            {b.index(dim), position, limit});
  }

  ScalarBuilder b;
};
} // namespace

void Checker::check(ShapeRelationOpInterface op) {
  SmallVector<DimRelation> relations;
  op.getDimRelations(relations);
  for (const DimRelation &r : relations) {
    if (r.rhs) {
      requireSize(r.lhs, r.lhsDim,
                  b.add(b.mul(size(r.rhs, r.rhsDim), r.factor), r.excess));
      continue;
    }
    Value found = size(r.lhs, r.lhsDim);
    Value rest = b.sub(found, r.excess);
    require(b.bitAnd(b.gt(rest, -1), b.eq(b.rem(rest, r.factor), 0)),
            Fault::SizeMultiple, {found, b.index(r.factor), b.index(r.excess)});
  }
}

void Checker::check(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || !op.hasDynamicShape())
    return;
  Values extents, lasts;
  Value isEmpty = b.constant(b.getI1Type(), 0);
  for (Range range : op.createLoopRanges(b, b.getLoc())) {
    extents.push_back(b.index(range.size));
    lasts.push_back(b.sub(extents.back(), 1));
    isEmpty = b.bitOr(isEmpty, b.eq(extents.back(), 0));
  }
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        requireSize(operand.get(), dim, extents[loop.getPosition()]);
      else
        requireInside(
            operand.get(), dim,
            affine::AffineApplyOp::create(b, map.getSubMap(dim), lasts),
            isEmpty);
    }
  }
}

void Checker::check(tensor::ConcatOp op) {
  Value first = op.getInputs().front();
  for (int64_t dim : llvm::seq(op.getRank())) {
    Value expected = op.getType().isDynamicDim(dim)
                         ? size(first, dim)
                         : b.index(op.getType().getDimSize(dim));
    Value total = b.index(0);
    for (Value input : op.getInputs()) {
      total = b.add(total, size(input, dim));
      if (static_cast<uint64_t>(dim) != op.getDim())
        requireSize(input, dim, expected);
    }
    if (static_cast<uint64_t>(dim) == op.getDim() &&
        !op.getType().isDynamicDim(dim))
      require(b.eq(total, expected), Fault::SizeMismatch,
              {b.index(dim), total, expected});
  }
}

void Checker::check(tensor::CastOp op) {
  if (!op.getType().hasRank())
    return;
  for (auto [dim, expected] : llvm::enumerate(op.getType().getShape()))
    if (ShapedType::isStatic(expected))
      requireSize(op.getSource(), dim, b.index(expected));
}

void Checker::check(tensor::ExpandShapeOp op) {
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  for (auto [dim, group] : llvm::enumerate(op.getReassociationIndices())) {
    Value expected = b.index(1);
    for (int64_t part : group)
      expected = b.mul(expected, b.index(sizes[part]));
    requireSize(op.getSrc(), dim, expected);
  }
}

/// `part` is what an insertion writes, or null.
void Checker::checkSlice(OffsetSizeAndStrideOpInterface op, Value whole,
                         Value part) {
  SmallVector<Range> ranges = getOrCreateRanges(op, b, b.getLoc());
  int64_t partDim = 0;
  for (auto [dim, range] : llvm::enumerate(ranges)) {
    Value first = b.index(range.offset), count = b.index(range.size);
    Value last = b.add(first, b.mul(b.sub(count, 1), b.index(range.stride)));
    for (Value position : {first, last})
      requireInside(whole, dim, position, b.eq(count, 0));
    if (part && !cast<tensor::InsertSliceOp>(*op).getDroppedDims()[dim])
      requireSize(part, partDim++, count);
  }
}

void rowq::insertSizeChecks(Operation *root, bool foreignOps) {
  root->walk([&](Operation *op) {
    if (op == root || (!foreignOps && !isa<ShapeRelationOpInterface>(op)))
      return;
    Checker checker(op);
    TypeSwitch<Operation *>(op)
        .Case<ShapeRelationOpInterface, linalg::LinalgOp, tensor::ConcatOp,
              tensor::CastOp, tensor::ExpandShapeOp>(
            [&](auto typed) { checker.check(typed); })
        .Case([&](tensor::ExtractSliceOp slice) {
          checker.checkSlice(slice, slice.getSource(), Value());
        })
        .Case([&](tensor::InsertSliceOp slice) {
          checker.checkSlice(slice, slice.getDest(), slice.getSource());
        });
  });
}

namespace {
struct CheckSizes : rowq::impl::CheckSizesPassBase<CheckSizes> {
  using Base::Base;
  void runOnOperation() override {
    insertSizeChecks(getOperation(), foreignOps);
  }
};
} // namespace
