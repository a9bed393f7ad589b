//===- Expression.cpp - Arithmetic that moves to a tensor -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Expression.h"

#include "Reshapes.h"
#include "Rewriting.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Bounds each search, so that fusion takes linear time.
static constexpr int kMaxSteps = 64;

static bool hasTensor(const Element &element) {
  return element.getSource() && isa<TensorType>(element.getSource().getType());
}

/// Null unless `element` applies an op without effects to other steps.
static Operation *getArithmetic(const Element &element) {
  Operation *op = element.getValue().getDefiningOp();
  return op && op->getNumResults() == 1 && isMemoryEffectFree(op) &&
                 isa_and_present<arith::ArithDialect, math::MathDialect>(
                     op->getDialect())
             ? op
             : nullptr;
}

/// A size that is asked for in a body, but does not depend on it.
static tensor::DimOp getSizeQuery(const Element &element) {
  auto op = cast_if_present<tensor::DimOp>(element.getOp<tensor::DimOp>());
  return op && element.isInBody() && op.getConstantIndex() &&
                 op.getSource().getParentBlock() != op->getBlock()
             ? op
             : nullptr;
}

/// Calls `visit` on each tensor that `element` reads.
static LogicalResult forEachTensor(const Element &element,
                                   function_ref<void(const Element &)> visit) {
  SmallVector<Element> pending = {element};
  for (int step = 0; !pending.empty(); ++step) {
    Element next = pending.pop_back_val();
    if (step == kMaxSteps)
      return failure();
    if (next.getConstant() || getSizeQuery(next))
      continue;
    if (hasTensor(next)) {
      if (!next.getSourceMap().dropZeroResults().isProjectedPermutation())
        return failure();
      visit(next);
    } else if (Operation *op = getArithmetic(next); op && next.isInBody()) {
      for (unsigned index : llvm::seq(op->getNumOperands()))
        pending.push_back(next.getOperand(index));
    } else if (next.isInBody() || isa<TensorType>(next.getValue().getType())) {
      return failure();
    }
  }
  return success();
}

FailureOr<llvm::SmallBitVector>
rowq::detail::findDependences(const Element &element, unsigned rank) {
  llvm::SmallBitVector dims(rank);
  auto add = [&](const Element &read) {
    for (unsigned dim : llvm::seq(rank))
      if (read.getSourceMap().isFunctionOfDim(dim))
        dims.set(dim);
  };
  if (failed(forEachTensor(element, add)))
    return failure();
  return dims;
}

/// Repeats the steps to `element`, given an argument for each of `reads`.
static Value repeat(OpBuilder &builder, Location loc, const Element &element,
                    ArrayRef<Element> reads, ValueRange arguments) {
  if (TypedAttr constant = element.getConstant())
    return arith::ConstantOp::create(builder, loc, constant);
  if (tensor::DimOp query = getSizeQuery(element))
    return tensor::DimOp::create(builder, loc, query.getSource(),
                                 *query.getConstantIndex());
  if (hasTensor(element))
    return arguments[llvm::find(reads, element) - reads.begin()];
  if (!element.isInBody())
    return element.getValue();
  Operation *op = getArithmetic(element);
  IRMapping mapping;
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    mapping.map(operand, repeat(builder, loc, element.getOperand(index), reads,
                                arguments));
  return builder.clone(*op, mapping)->getResult(0);
}

/// Whether the source of `element` has the root's elements in their order.
static bool isStoredInOrder(const Element &element, ArrayRef<int64_t> shape) {
  SmallVector<std::pair<AffineExpr, int64_t>> stored, wanted;
  for (auto [expr, size] : llvm::zip_equal(element.getSourceMap().getResults(),
                                           getShape(element.getSource())))
    if (size != 1)
      stored.emplace_back(expr, size);
  for (auto [dim, size] : llvm::enumerate(shape))
    if (size != 1)
      wanted.emplace_back(getAffineDimExpr(dim, element.getType().getContext()),
                          size);
  return stored == wanted && !llvm::is_contained(shape, 0);
}

Value rowq::detail::createTensor(OpBuilder &builder, Location loc,
                                 const Element &element,
                                 ArrayRef<int64_t> shape,
                                 function_ref<Value(unsigned)> getSize) {
  bool isIndex = element.getType().isIndex();
  if (hasTensor(element) && !isIndex) {
    if (element.getSourceInPlace() && getShape(element.getSource()) == shape)
      return element.getSource();
    if (isStoredInOrder(element, shape))
      return reshape(builder, loc, element.getSource(), shape);
  }

  SmallVector<Element> reads;
  SmallVector<Value> inputs, sizes;
  SmallVector<AffineMap> maps;
  (void)forEachTensor(element, [&](const Element &read) {
    if (llvm::is_contained(reads, read))
      return;
    reads.push_back(read);
    inputs.push_back(read.getSource());
    maps.push_back(read.getSourceMap());
  });
  maps.push_back(builder.getMultiDimIdentityMap(shape.size()));
  for (auto [dim, size] : llvm::enumerate(shape))
    if (ShapedType::isDynamic(size))
      sizes.push_back(getSize(dim));
  Type type = isIndex ? builder.getI64Type() : element.getType();
  Value empty = tensor::EmptyOp::create(builder, loc, shape, type, sizes);
  auto build = [&](OpBuilder &inner, Location, ValueRange arguments) {
    Value value = repeat(inner, loc, element, reads, arguments);
    if (isIndex)
      value = arith::IndexCastOp::create(inner, loc, type, value);
    linalg::YieldOp::create(inner, loc, value);
  };
  return linalg::GenericOp::create(
             builder, loc, empty.getType(), inputs, empty, maps,
             SmallVector(shape.size(), utils::IteratorType::parallel), build)
      .getResult(0);
}

Element rowq::detail::skipIndexCasts(Element element) {
  for (int step = 0; step < kMaxSteps; ++step) {
    element = element.skipUnitReshapes();
    if (!element.getOp<arith::ExtSIOp>() &&
        !(element.getOp<arith::IndexCastOp>() &&
          (element.getType().isIndex() || element.getType().isInteger(64))))
      break;
    Element operand = element.getOperand(0);
    if (!operand.getType().isIndex() &&
        operand.getType().getIntOrFloatBitWidth() > 64)
      break;
    element = operand;
  }
  return element;
}

bool rowq::detail::isSameInteger(const Element &x, const Element &y,
                                 function_ref<bool(Value, Value)> isSameLeaf) {
  SmallVector<std::pair<Element, Element>> pending = {{x, y}};
  for (int step = 0; step < kMaxSteps && !pending.empty(); ++step) {
    auto [first, second] = pending.pop_back_val();
    first = skipIndexCasts(first);
    second = skipIndexCasts(second);
    if (first == second ||
        (isSameLeaf && isSameLeaf(first.getValue(), second.getValue())))
      continue;
    if (first.getConstant() || second.getConstant()) {
      if (first.getConstant() != second.getConstant())
        return false;
      continue;
    }
    Operation *one = getArithmetic(first), *other = getArithmetic(second);
    if (!one || !other || one->getNumOperands() == 0 ||
        one->getName() != other->getName() ||
        one->getAttrDictionary() != other->getAttrDictionary() ||
        first.getType() != second.getType() ||
        first.getOperand(0).getType() != second.getOperand(0).getType())
      return false;
    for (unsigned index : llvm::seq(one->getNumOperands()))
      pending.emplace_back(first.getOperand(index), second.getOperand(index));
  }
  return pending.empty();
}
