//===- Frame.cpp - One call in the interpreter ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frame.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

const Rule *RuleSet::lookup(Operation *op) const {
  auto found = rules.find(op->getName().getStringRef());
  return found == rules.end() ? lookupLinalgRule(op) : &found->second;
}

SmallVector<Array> Frame::run(Block &block, ArrayRef<Array> arguments) {
  for (auto [value, array] : llvm::zip(block.getArguments(), arguments))
    values[value] = array;
  for (Operation &op : block.without_terminator())
    if (!hasFailed())
      execute(&op);
  if (hasFailed())
    return {};
  return llvm::map_to_vector(block.back().getOperands(),
                             [&](Value value) { return get(value); });
}

void Frame::execute(Operation *op) {
  // There is no recursion, so the callee's values can live in this frame.
  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    SmallVector<Array> results =
        run(callee.front(),
            llvm::map_to_vector(call.getOperands(),
                                [&](Value value) { return get(value); }));
    for (auto [value, array] : llvm::zip(call.getResults(), results))
      values[value] = array;
    return;
  }

  const Rule *rule = rules.lookup(op);
  rule->infer(op, *this);
  if (hasFailed() || (shapesOnly && llvm::any_of(op->getResultTypes(),
                                                 llvm::IsaPred<TensorType>)))
    return;
  for (Value result : op->getResults())
    if (failed(values[result].allocate()))
      return report("out of memory for a result of '" +
                    op->getName().getStringRef() + "'");
  rule->compute(op, *this);
}

int64_t Frame::getInteger(OpFoldResult value) const {
  if (auto dynamic = dyn_cast<Value>(value))
    return get(dynamic).getSigned(0);
  return cast<IntegerAttr>(cast<Attribute>(value)).getInt();
}

Shape Frame::getIntegers(ArrayRef<OpFoldResult> values) const {
  return llvm::map_to_vector<4>(
      values, [&](OpFoldResult value) { return getInteger(value); });
}

void Frame::define(Value result, ArrayRef<int64_t> shape) {
  for (auto [dim, size] : llvm::enumerate(shape)) {
    int64_t declared = cast<ShapedType>(result.getType()).getDimSize(dim);
    if (ShapedType::isStatic(declared))
      expectSize(static_cast<int64_t>(dim), size, declared);
    if (size < 0)
      report("dimension " + Twine(dim) + " has the negative size " +
             Twine(size));
  }
  values[result] = Array(getElementTypeOrSelf(result), shape);
}

void Frame::expectSize(int64_t dim, int64_t size, int64_t expected) {
  if (size != expected)
    report(Fault::SizeMismatch, {dim, size, expected});
}

void Frame::expectShape(Value value, ArrayRef<int64_t> expected) {
  Array array = get(value);
  for (int64_t dim = 0; dim < array.getRank(); ++dim)
    expectSize(dim, array.getSize(dim), expected[dim]);
}

void Frame::report(Fault fault, std::array<int64_t, 3> details) {
  if (!hasFailed())
    makeFailure = [=] { return makeError(fault, details); };
}

void Frame::report(const Twine &message) {
  if (!hasFailed())
    makeFailure = [text = message.str()] {
      return makeError(RuntimeError::Kind::Value, text);
    };
}

llvm::Error Frame::getError() const {
  return hasFailed() ? makeFailure() : llvm::Error::success();
}
