//===- GenericBuilder.cpp - Whole tensors from scalar bodies --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GenericBuilder.h"

#include "../Formulas.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Support/Fault.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

struct GenericBuilder::Open {
  /// The map that gives `indices`, if `tensor` can be an input with it.
  AffineMap getMap(Value tensor, ValueRange indices) const {
    MLIRContext *context = tensor.getContext();
    SmallVector<AffineExpr> results;
    for (auto [index, size] : llvm::zip_equal(indices, getShape(tensor))) {
      size_t loop = llvm::find(point, index) - point.begin();
      if (size == 1 && isZeroInteger(index))
        results.push_back(mlir::getAffineConstantExpr(0, context));
      else if (loop < point.size() &&
               succeeded(verifyCompatibleDims({size, extents[loop]})))
        results.push_back(mlir::getAffineDimExpr(loop, context));
      else
        return {};
    }
    return AffineMap::get(point.size(), 0, results, context);
  }

  ArrayRef<int64_t> extents;
  Block *block;
  Values point = {}, inputs = {};
  SmallVector<AffineMap> maps = {};
};

Values portable::join(ValueRange indices, Value last) {
  Values all = indices;
  all.push_back(last);
  return all;
}

Value GenericBuilder::createEmpty(ValueRange sizes, Type element) {
  return tensor::EmptyOp::create(*this, getAsOpFoldResult(sizes), element);
}

Value GenericBuilder::load(Value tensor, ValueRange indices) {
  AffineMap map = open->getMap(tensor, indices);
  if (!map)
    return read(tensor, indices);
  for (auto [i, input] : llvm::enumerate(open->inputs))
    if (input == tensor && open->maps[i] == map)
      return open->block->getArgument(i);
  open->inputs.push_back(tensor);
  open->maps.push_back(map);
  return open->block->insertArgument(open->inputs.size() - 1,
                                     getElementTypeOrSelf(tensor), getLoc());
}

Values
GenericBuilder::build(ArrayRef<int64_t> extents, ArrayRef<int64_t> reduced,
                      ValueRange outputs,
                      function_ref<Values(ValueRange, ValueRange)> body) {
  if (llvm::is_contained(extents, 0))
    return outputs;
  // The inputs are known only once the body is built.
  Region region;
  Open built{extents, &region.emplaceBlock()};
  {
    InsertionGuard guard(*this);
    llvm::SaveAndRestore<Open *> opened(open, &built);
    setInsertionPointToStart(built.block);
    for (size_t loop : llvm::seq(extents.size()))
      built.point.push_back(linalg::IndexOp::create(*this, loop));
    Values state = llvm::map_to_vector(outputs, [&](Value output) -> Value {
      return built.block->addArgument(getElementTypeOrSelf(output), getLoc());
    });
    linalg::YieldOp::create(*this, body(built.point, state));
  }

  SmallVector<utils::IteratorType> iterators(extents.size(),
                                             utils::IteratorType::parallel);
  for (int64_t loop : reduced)
    iterators[loop] = utils::IteratorType::reduction;
  built.maps.append(
      outputs.size(),
      getMultiDimIdentityMap(extents.size()).dropResults(reduced));
  auto op = linalg::GenericOp::create(*this, outputs.getTypes(), built.inputs,
                                      outputs, built.maps, iterators);
  op.getRegion().takeBody(region);
  return op.getResults();
}

Values GenericBuilder::fillAll(ValueRange outputs,
                               function_ref<Values(ValueRange)> body) {
  return build(getShape(outputs.front()), {}, outputs,
               [&](ValueRange point, ValueRange) { return body(point); });
}

Values
GenericBuilder::accumulate(ValueRange sizes, ArrayRef<int64_t> reduced,
                           ValueRange starts,
                           function_ref<Values(ValueRange, ValueRange)> body) {
  SmallVector<int64_t> extents;
  Values kept;
  for (auto [loop, size] : llvm::enumerate(sizes)) {
    extents.push_back(getConstantIntValue(size).value_or(ShapedType::kDynamic));
    if (!llvm::is_contained(reduced, static_cast<int64_t>(loop)))
      kept.push_back(size);
  }
  Values outputs = llvm::map_to_vector(starts, [&](Value start) -> Value {
    return linalg::FillOp::create(*this, start,
                                  createEmpty(kept, start.getType()))
        .getResult(0);
  });
  return build(extents, reduced, outputs, body);
}

Values GenericBuilder::choose(Value condition, function_ref<Values()> then,
                              ValueRange otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? then() : Values(otherwise);
  return branch(condition, then, [&] { return Values(otherwise); });
}

Value GenericBuilder::findLast(Value limit, int64_t most,
                               function_ref<Value(Value)> holds) {
  int64_t steps = llvm::bit_width<uint64_t>(most);
  return loop(0, steps, 1, index(0), [&](Value step, ValueRange found) {
    Value stride = shr(index((int64_t{1} << steps) / 2), step);
    Value next = min(add(found[0], stride), limit);
    return Values{select(holds(next), next, found[0])};
  })[0];
}

void GenericBuilder::check(Value tensor, ArrayRef<Fault> faults,
                           function_ref<Values(ValueRange, Value)> find) {
  // Each fault is a bit of one word.
  Values shape = sizes(tensor);
  Value none = constant(getI32Type(), 0);
  auto gather = [&](ValueRange point, ValueRange before) {
    Value word = none;
    Values found = find(point, load(tensor, point));
    for (auto [bit, isBad] : llvm::enumerate(found))
      word = bitOr(select(isBad, constant(getI32Type(), 1 << bit), none), word);
    return Values{bitOr(before[0], word)};
  };
  auto loops = llvm::to_vector(llvm::seq<int64_t>(llvm::range_size(shape)));
  Value word = read(accumulate(shape, loops, none, gather)[0], {});
  for (auto [bit, fault] : llvm::enumerate(faults))
    reportIf(bitNot(eq(bitAnd(word, 1 << bit), 0)), fault, {});
}

void portable::checkZeroPoints(GenericBuilder &b, Value zeroPoints,
                               CodeType code) {
  if (!mayBeOutOfRange(zeroPoints, code))
    return;
  b.check(zeroPoints, Fault::ZeroPoint, [&](ValueRange, Value stored) {
    return Values{isOutOfRange(b, widenZeroPoint(b, stored, code), code)};
  });
}
