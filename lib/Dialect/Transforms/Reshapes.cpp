//===- Reshapes.cpp - Tensors with the same elements in order -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Reshapes.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/IR/RowQOps.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Bounds each search, so that fusion takes linear time.
static constexpr int kMaxSteps = 32;

namespace {
/// A shape in which each run of static sizes is one size, or none if it is 1.
struct Outline {
  explicit Outline(ArrayRef<int64_t> sizes) {
    ReassociationIndices group;
    for (auto [dim, size] : llvm::enumerate(sizes)) {
      if (size != 1 && (shape.empty() || ShapedType::isDynamic(size) ||
                        ShapedType::isDynamic(shape.back()))) {
        if (!shape.empty())
          groups.push_back(std::exchange(group, {}));
        shape.push_back(size);
      } else if (size != 1) {
        shape.back() *= size;
      }
      group.push_back(static_cast<int64_t>(dim));
    }
    if (!shape.empty())
      groups.push_back(group);
  }

  SmallVector<int64_t> shape;
  SmallVector<ReassociationIndices> groups;
};
} // namespace

static int64_t countDynamic(ArrayRef<int64_t> shape) {
  return llvm::count_if(shape, ShapedType::isDynamic);
}

Value rowq::detail::skipReshapes(Value tensor) {
  for (int step = 0; step < kMaxSteps; ++step) {
    Operation *op = tensor.getDefiningOp();
    if (!isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
      break;
    ArrayRef<int64_t> from = getShape(op->getOperand(0)), to = getShape(tensor);
    if (llvm::is_contained(from, 0) ||
        cast<RankedTensorType>(op->getOperand(0).getType()).getEncoding() ||
        countDynamic(from) != countDynamic(to) ||
        (countDynamic(from) > 1 && Outline(from).shape != Outline(to).shape))
      break;
    tensor = op->getOperand(0);
  }
  return tensor;
}

Value rowq::detail::reshape(OpBuilder &builder, Location loc, Value tensor,
                            ArrayRef<int64_t> shape,
                            function_ref<SmallVector<OpFoldResult>()> sizes) {
  auto getType = [&](ArrayRef<int64_t> of) {
    return RankedTensorType::get(of, getElementTypeOrSelf(tensor));
  };
  auto regroup = [&](ArrayRef<int64_t> to,
                     ArrayRef<ReassociationIndices> groups, bool usesSizes) {
    if (to.size() < getShape(tensor).size())
      tensor = builder.createOrFold<tensor::CollapseShapeOp>(loc, getType(to),
                                                             tensor, groups);
    else if (to.size() > getShape(tensor).size() && usesSizes)
      tensor = tensor::ExpandShapeOp::create(builder, loc, getType(to), tensor,
                                             groups, sizes());
    else if (to.size() > getShape(tensor).size())
      tensor = builder.createOrFold<tensor::ExpandShapeOp>(loc, getType(to),
                                                           tensor, groups);
    return tensor;
  };
  if (Value earlier = skipReshapes(tensor); getShape(earlier) == shape)
    return earlier;
  ArrayRef<int64_t> from = getShape(tensor);
  if (from == shape)
    return tensor;
  if (countDynamic(from) == 0 && from.size() != shape.size())
    if (auto groups =
            getReassociationIndicesForReshape(getType(from), getType(shape)))
      return regroup(shape, *groups, /*usesSizes=*/false);

  Outline source(from), target(shape);
  bool isAlike = source.shape == target.shape;
  if (!isAlike) {
    source.shape = {ShapedType::kDynamic};
    source.groups = {llvm::to_vector<2>(llvm::seq<int64_t>(from.size()))};
    target.groups = {llvm::to_vector<2>(llvm::seq<int64_t>(shape.size()))};
  }
  regroup(source.shape, source.groups, /*usesSizes=*/false);
  return regroup(shape, target.groups, !isAlike && countDynamic(shape) > 1);
}

std::optional<int64_t> rowq::detail::getRowSize(ArrayRef<int64_t> sizes) {
  int64_t product = 1;
  for (int64_t size : sizes) {
    if (size < 1 || size > kMaxColumns / product)
      return std::nullopt;
    product *= size;
  }
  return product;
}

std::optional<unsigned> rowq::detail::splitRows(ArrayRef<int64_t> shape,
                                                int64_t rowSize) {
  for (unsigned count : llvm::reverse(llvm::seq<unsigned>(shape.size() + 1)))
    if (getRowSize(shape.drop_front(count)) == rowSize)
      return count;
  return std::nullopt;
}

std::optional<int64_t> rowq::detail::collapseBlock(ArrayRef<int64_t> sizes,
                                                   ArrayRef<int64_t> block) {
  if (llvm::all_of(block, [](int64_t size) { return size == kWholeDim; }))
    return kWholeDim;
  // A short group would end up between whole ones.
  if (block.size() > 1 && block.back() != kWholeDim &&
      sizes.back() % block.back() != 0)
    return std::nullopt;
  int64_t run = 1;
  for (; block.back() == kWholeDim; block = block.drop_back())
    run *= sizes.consume_back();
  if (block.back() > kMaxColumns / run ||
      !llvm::all_of(block.drop_back(), [](int64_t size) { return size == 1; }))
    return std::nullopt;
  return run * block.back();
}

using Dimension = std::pair<Value, int64_t>;

/// Adds the dimensions of the operands of `result` that are as long as `dim`.
static void findSameSizes(OpResult result, int64_t dim,
                          SmallVectorImpl<Dimension> &found) {
  Operation *op = result.getOwner();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    AffineExpr loop =
        structured.getIndexingMapMatchingResult(result).getResult(dim);
    for (OpOperand &operand : op->getOpOperands())
      if (std::optional<unsigned> position =
              structured.getMatchingIndexingMap(&operand).getResultPosition(
                  loop))
        found.emplace_back(operand.get(), *position);
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    if (static_cast<int64_t>(concat.getDim()) != dim)
      found.emplace_back(op->getOperand(0), dim);
  } else if (isa<DequantizeOp, tensor::CastOp>(op) ||
             (dim == 0 && isa<DequantizeRowwiseOp, UnpackRowsOp>(op) &&
              getShape(result).size() > 1) ||
             op->hasTrait<OpTrait::SameOperandsAndResultType>()) {
    if (isa<RankedTensorType>(op->getOperand(0).getType()))
      found.emplace_back(op->getOperand(0), dim);
  } else if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)) {
    // Dynamic sizes keep their order, if nothing is multiplied into them.
    ArrayRef<int64_t> from = getShape(op->getOperand(0)), to = getShape(result);
    if (Outline(from).shape != Outline(to).shape)
      return;
    for (int64_t other : llvm::seq<int64_t>(from.size()))
      if (ShapedType::isDynamic(from[other]) &&
          ShapedType::isDynamic(to[dim]) &&
          countDynamic(from.take_front(other)) ==
              countDynamic(to.take_front(dim)))
        found.emplace_back(op->getOperand(0), other);
  }
}

bool rowq::detail::isSizeOf(Value size, Value tensor, int64_t dim) {
  auto query = size.getDefiningOp<tensor::DimOp>();
  std::optional<int64_t> number = getConstantIntValue(size);
  if (auto type = dyn_cast_if_present<RankedTensorType>(
          query ? query.getSource().getType() : Type())) {
    auto index = static_cast<uint64_t>(query.getConstantIndex().value_or(-1));
    if (index < type.getShape().size())
      number = type.getShape()[index];
  }
  if (int64_t known = getShape(tensor)[dim];
      ShapedType::isStatic(known) && number == known)
    return true;
  SmallVector<Dimension> same = {{tensor, dim}};
  for (size_t i = 0; i < same.size() && i < 4 * kMaxSteps; ++i) {
    auto [value, own] = same[i];
    if (query && query.getSource() == value && query.getConstantIndex() == own)
      return true;
    if (auto empty = value.getDefiningOp<tensor::EmptyOp>()) {
      auto given = dyn_cast<Value>(empty.getMixedSizes()[own]);
      if (given == size)
        return true;
      auto earlier = given ? given.getDefiningOp<tensor::DimOp>() : nullptr;
      if (earlier && query && earlier.getSource() == query.getSource() &&
          earlier.getIndex() == query.getIndex())
        return true;
    } else if (auto result = dyn_cast<OpResult>(value)) {
      findSameSizes(result, own, same);
    }
  }
  return false;
}
