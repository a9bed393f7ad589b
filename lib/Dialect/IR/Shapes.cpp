//===- Shapes.cpp - Result shapes and size relations ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Shapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

ResultShape rowq::detail::getShapeOf(Value source, int64_t dropped) {
  ResultShape shape;
  for (int64_t dim = 0, end = getRank(source) - dropped; dim < end; ++dim)
    shape.push_back({source, dim});
  return shape;
}

void rowq::detail::relateLeadingDims(SmallVectorImpl<DimRelation> &relations,
                                     Value lhs, Value rhs) {
  for (int64_t dim : llvm::seq(getRank(lhs)))
    relations.push_back({lhs, dim, rhs, dim});
}

namespace {
/// The operand sizes that an op's static sizes determine through its relations.
class KnownSizes {
public:
  explicit KnownSizes(Operation *op) : op(op) {}

  /// Gives a relation that no run-time sizes can fit, or null.
  const DimRelation *solve(ArrayRef<DimRelation> relations);
  LogicalResult emitMismatch(InFlightDiagnostic error,
                             const DimRelation &relation) const;

  int64_t get(Value value, int64_t dim) const {
    return derived.lookup_or({value, dim},
                             getTensorType(value).getDimSize(dim));
  }

private:
  LogicalResult apply(const DimRelation &relation);
  void describe(InFlightDiagnostic &error, Value value, int64_t dim) const;

  Operation *op;
  DenseMap<std::pair<Value, int64_t>, int64_t> derived;
};
} // namespace

const DimRelation *KnownSizes::solve(ArrayRef<DimRelation> relations) {
  // Chains of relations are short, so this takes few rounds.
  size_t numDerived = 0;
  do {
    numDerived = derived.size();
    for (const DimRelation &relation : relations)
      if (failed(apply(relation)))
        return &relation;
  } while (derived.size() != numDerived);
  return nullptr;
}

LogicalResult KnownSizes::apply(const DimRelation &relation) {
  int64_t lhs = get(relation.lhs, relation.lhsDim);
  int64_t rhs =
      relation.rhs ? get(relation.rhs, relation.rhsDim) : ShapedType::kDynamic;
  if (ShapedType::isStatic(rhs)) {
    std::optional<int64_t> expected =
        llvm::checkedMulAdd(rhs, relation.factor, relation.excess);
    if (!expected || ShapedType::isStatic(lhs))
      return success(expected == lhs);
    derived[{relation.lhs, relation.lhsDim}] = *expected;
  } else if (ShapedType::isStatic(lhs)) {
    std::optional<int64_t> rest = llvm::checkedSub(lhs, relation.excess);
    if (!rest || *rest < 0 || *rest % relation.factor != 0)
      return failure();
    if (relation.rhs)
      derived[{relation.rhs, relation.rhsDim}] = *rest / relation.factor;
  }
  return success();
}

void KnownSizes::describe(InFlightDiagnostic &error, Value value,
                          int64_t dim) const {
  OperandRange operands = op->getOperands();
  error << "dimension " << dim << " of operand #"
        << llvm::find(operands, value) - operands.begin();
}

LogicalResult KnownSizes::emitMismatch(InFlightDiagnostic error,
                                       const DimRelation &relation) const {
  error << "expected ";
  describe(error, relation.lhs, relation.lhsDim);
  error << " to be ";
  if (relation.rhs &&
      ShapedType::isStatic(get(relation.rhs, relation.rhsDim))) {
    if (relation.factor != 1)
      error << relation.factor << " times ";
    describe(error, relation.rhs, relation.rhsDim);
    error << " (" << get(relation.rhs, relation.rhsDim) << ")";
    if (relation.excess != 0)
      error << (relation.excess < 0 ? " less " : " plus ")
            << std::abs(relation.excess);
  } else if (relation.factor == 1) {
    error << "at least " << relation.excess;
  } else {
    if (relation.excess > 0)
      error << relation.excess << " more than ";
    error << "a multiple of " << relation.factor;
  }
  int64_t found = get(relation.lhs, relation.lhsDim);
  if (ShapedType::isDynamic(found))
    return error << ", which overflows";
  return error << ", found " << found;
}

static LogicalResult verifyLimits(Operation *op, TypeRange types) {
  for (Type type : types) {
    auto tensor = cast<RankedTensorType>(type);
    if (tensor.getRank() > kMaxRank)
      return op->emitOpError() << "expected tensors of at most rank "
                               << kMaxRank << ", found " << type;
    if (tensor.getEncoding())
      return op->emitOpError()
             << "expected tensors without an encoding, found " << type;
    std::optional<int64_t> bytes = tensor.getElementTypeBitWidth() / 8;
    for (int64_t size : tensor.getShape())
      if (bytes && size > 0)
        bytes = llvm::checkedMul(*bytes, size);
    if (!bytes)
      return op->emitOpError()
             << "expected tensors of under 2^63 bytes, found " << type;
  }
  return success();
}

FailureOr<SmallVector<SmallVector<int64_t>, 3>>
rowq::detail::inferShapes(Operation *op,
                          function_ref<InFlightDiagnostic()> emitError) {
  auto related = cast<ShapeRelationOpInterface>(op);
  SmallVector<DimRelation> relations;
  related.getDimRelations(relations);
  KnownSizes sizes(op);
  if (const DimRelation *broken = sizes.solve(relations))
    return emitError ? sizes.emitMismatch(emitError(), *broken) : failure();

  auto getSize = [&](const ResultDim &dim) {
    if (!dim.source)
      return dim.constant;
    int64_t size = sizes.get(dim.source, dim.dim);
    return ShapedType::isDynamic(size) ? size
                                       : (size - dim.excess) / dim.factor;
  };
  SmallVector<SmallVector<int64_t>, 3> shapes;
  for (const ResultShape &shape : related.getResultShapes())
    shapes.push_back(llvm::map_to_vector(shape, getSize));
  return shapes;
}

LogicalResult rowq::detail::verifyShapes(Operation *op) {
  if (failed(verifyLimits(op, op->getOperandTypes())) ||
      failed(verifyLimits(op, op->getResultTypes())))
    return failure();
  auto shapes = inferShapes(op, [&] { return op->emitOpError(); });
  if (failed(shapes))
    return failure();
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), *shapes)) {
    RankedTensorType found = getTensorType(result);
    RankedTensorType expected = found.clone(shape);
    if (found != expected)
      return op->emitOpError()
             << "expected result #" << result.getResultNumber() << " to be "
             << expected << ", found " << found;
  }
  return success();
}

static Value createSize(OpBuilder &builder, Location loc,
                        const ResultDim &dim) {
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, loc, value);
  };
  Value size = tensor::DimOp::create(builder, loc, dim.source, dim.dim);
  if (dim.excess != 0)
    size = arith::SubIOp::create(builder, loc, size, constant(dim.excess));
  if (dim.factor != 1)
    size = arith::DivUIOp::create(builder, loc, size, constant(dim.factor));
  return size;
}

LogicalResult rowq::detail::reifyShapes(OpBuilder &builder, Operation *op,
                                        ReifiedRankedShapedTypeDims &reified) {
  ResultShapes shapes = cast<ShapeRelationOpInterface>(op).getResultShapes();
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), shapes)) {
    SmallVector<OpFoldResult> &sizes = reified.emplace_back();
    for (auto [size, dim] :
         llvm::zip_equal(getTensorType(result).getShape(), shape)) {
      if (ShapedType::isStatic(size))
        sizes.push_back(builder.getIndexAttr(size));
      else
        sizes.push_back(createSize(builder, op->getLoc(), dim));
    }
  }
  return success();
}
