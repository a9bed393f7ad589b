//===- CheckSizes.cpp - Run-time checks of dynamic sizes ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A verifier sees only static sizes, and kernels trust the dynamic ones. So
// each relation that an op needs between its sizes is tested once, before the
// op and outside its loops:
//
//   %y = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
// ->
//   %found = tensor.dim %x, 0
//   scf.if (%found != 4) { rowq_kernel.report 7(0, %found, 4) }
//   %y = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
//
// A rowq op lists its own relations, through `ShapeRelationOpInterface`. The
// builder folds, so static sizes leave no test.
//
//===----------------------------------------------------------------------===//

#include "Sizes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Fault.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CHECKSIZESPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

int64_t rowq::getElementBytes(ShapedType type) {
  Type element = type.getElementType();
  if (auto vector = dyn_cast<VectorType>(element))
    return llvm::PowerOf2Ceil(vector.getNumElements() *
                              getElementBytes(vector));
  // No other element is wider than a complex number of two f64.
  if (!element.isIntOrFloat())
    return element.isIndex() ? 8 : 16;
  return llvm::PowerOf2Ceil(
      llvm::divideCeil(std::max(element.getIntOrFloatBitWidth(), 1U), 8));
}

Value rowq::multiplyOverflows(ScalarBuilder &b, Value &bytes, Value size) {
  Value most = b.div(b.index(int64_t{INT64_MAX}), bytes);
  Value overflows = b.below(most, size);
  bytes = b.select(overflows, bytes, b.mul(bytes, b.max(size, 1)));
  return overflows;
}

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
  /// `sizes` are those of `type`, with its dynamic ones as values.
  void checkCountable(ShapedType type, ArrayRef<OpFoldResult> sizes);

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
  /// The points of a loop nest at which `position` is greatest and least, if it
  /// only rises or only falls along each loop.
  std::array<Values, 2> getExtremeCorners(AffineMap position, ValueRange lasts);
  void requireNotNegative(int64_t dim, Value size) {
    // Sizes that are read off a tensor have been checked.
    if (!size.getDefiningOp<tensor::DimOp>())
      require(b.gt(size, -1), Fault::NegativeSize, {b.index(dim), size});
  }
  void requireInside(Value shaped, int64_t dim, Value position, Value isEmpty) {
    Value limit = size(shaped, dim);
    require(b.bitOr(isEmpty, b.below(position, limit)), Fault::SliceBounds,
            {b.index(dim), position, limit});
  }

  ScalarBuilder b;
};
} // namespace

void Checker::checkCountable(ShapedType type, ArrayRef<OpFoldResult> sizes) {
  Value bytes = b.index(getElementBytes(type));
  for (int64_t dim : llvm::seq(type.getRank())) {
    Value size = b.index(sizes[dim]);
    requireNotNegative(dim, size);
    require(b.bitNot(multiplyOverflows(b, bytes, size)), Fault::SizeOverflow,
            {b.index(dim), size});
  }
}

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

std::array<Values, 2> Checker::getExtremeCorners(AffineMap position,
                                                 ValueRange lasts) {
  std::array<Values, 2> corners;
  SmallVector<int64_t> point(lasts.size(), 0);
  int64_t atOrigin = position.compose(point).front();
  for (auto [coordinate, last] : llvm::zip_equal(point, lasts)) {
    // Far enough out for a quotient to change.
    coordinate = 1 << 20;
    bool falls = position.compose(point).front() < atOrigin;
    coordinate = 0;
    corners[0].push_back(falls ? b.index(0) : last);
    corners[1].push_back(falls ? last : b.index(0));
  }
  return corners;
}

void Checker::check(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || !op.hasDynamicShape())
    return;
  Values extents, lasts;
  Value isEmpty = b.truth(false);
  for (Range range : op.createLoopRanges(b, b.getLoc())) {
    extents.push_back(b.index(range.size));
    lasts.push_back(b.sub(extents.back(), 1));
    isEmpty = b.bitOr(isEmpty, b.eq(extents.back(), 0));
  }
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        requireSize(operand.get(), dim, extents[loop.getPosition()]);
        continue;
      }
      AffineMap position = map.getSubMap(dim);
      for (const Values &corner : getExtremeCorners(position, lasts))
        requireInside(operand.get(), dim,
                      affine::AffineApplyOp::create(b, position, corner),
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
      if (static_cast<uint64_t>(dim) != op.getDim()) {
        requireSize(input, dim, expected);
        continue;
      }
      Value part = size(input, dim);
      total = b.add(total, part);
      require(b.gt(total, -1), Fault::SizeOverflow, {b.index(dim), part});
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
  checkCountable(op.getResultType(), sizes);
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
  // `getOrCreateRanges` takes a parallel insertion's destination for an offset.
  SmallVector<Range> ranges;
  for (auto [offset, size, stride] : llvm::zip_equal(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides()))
    ranges.push_back({offset, size, stride});
  llvm::SmallBitVector dropped =
      TypeSwitch<Operation *, llvm::SmallBitVector>(op)
          .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
              [](auto insertion) { return insertion.getDroppedDims(); })
          .Default(llvm::SmallBitVector());
  int64_t partDim = 0;
  for (auto [dim, range] : llvm::enumerate(ranges)) {
    Value first = b.index(range.offset), count = b.index(range.size);
    requireNotNegative(dim, count);
    Value stride = b.index(range.stride), steps = b.sub(count, 1);
    Value last = b.add(first, b.mul(steps, stride));
    // A product that wraps around could land inside again.
    if (!isOneInteger(range.stride)) {
      Value length = b.max(stride, b.sub(b.index(0), stride));
      Value most = b.div(b.index(int64_t{INT64_MAX}), b.max(steps, 1));
      last = b.select(b.bitAnd(b.gt(steps, 0), b.below(most, length)),
                      b.index(int64_t{INT64_MAX}), last);
    }
    for (Value position : {first, last})
      requireInside(whole, dim, position, b.eq(count, 0));
    if (part && !dropped[dim])
      requireSize(part, partDim++, count);
  }
}

void rowq::insertNewTensorChecks(Operation *op) {
  ValueRange dynamicSizes =
      TypeSwitch<Operation *, ValueRange>(op)
          .Case<tensor::EmptyOp, tensor::SplatOp, bufferization::AllocTensorOp>(
              [](auto typed) { return typed.getDynamicSizes(); })
          .Case([](tensor::GenerateOp op) { return op.getDynamicExtents(); })
          .Default(ValueRange());
  // The usual tensor is shaped like others. If it is too large all the same, it
  // gets no memory.
  if (llvm::all_of(dynamicSizes, [](Value size) {
        return size.getDefiningOp<tensor::DimOp>();
      }))
    return;
  auto type = cast<ShapedType>(op->getResult(0).getType());
  Checker(op).checkCountable(
      type, getMixedValues(type.getShape(), dynamicSizes, op->getContext()));
}

void rowq::insertSizeChecks(Operation *root, bool foreignOps) {
  root->walk([&](Operation *op) {
    if (op == root || (!foreignOps && !isa<ShapeRelationOpInterface>(op)))
      return;
    // Nothing else may stand among a loop's parallel insertions.
    Checker checker(isa<tensor::ParallelInsertSliceOp>(op) ? op->getParentOp()
                                                           : op);
    TypeSwitch<Operation *>(op)
        .Case<ShapeRelationOpInterface, linalg::LinalgOp, tensor::ConcatOp,
              tensor::CastOp, tensor::ExpandShapeOp>(
            [&](auto typed) { checker.check(typed); })
        .Case([&](tensor::ExtractSliceOp slice) {
          checker.checkSlice(slice, slice.getSource(), Value());
        })
        .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
            [&](auto slice) {
              checker.checkSlice(slice, slice.getDest(), slice.getSource());
            });
  });
}

namespace {
struct CheckSizes : rowq::impl::CheckSizesPassBase<CheckSizes> {
  using Base::Base;
  void runOnOperation() override {
    if (foreignOps)
      getOperation()->walk(insertNewTensorChecks);
    insertSizeChecks(getOperation(), foreignOps);
  }
};
} // namespace
