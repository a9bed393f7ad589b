//===- Blocks.cpp - Elements that share parameters ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Blocks.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

Value portable::loadParam(GenericBuilder &b, Value param, ValueRange point,
                          std::optional<ArrayRef<int64_t>> block) {
  if (!param)
    return param;
  Values indices;
  if (!getShape(param).empty())
    for (auto [index, size] : llvm::zip_equal(point, *block))
      indices.push_back(size == kWholeDim ? b.index(0) : b.div(index, size));
  return b.load(param, indices);
}

Blocks Blocks::alongRows(GenericBuilder &b, Value tensor, int64_t columns) {
  SmallVector<int64_t> block(getShape(tensor).size(), 1);
  block.back() = columns;
  return {b, tensor, block};
}

Values Blocks::locate(ValueRange point) const {
  Values indices;
  for (auto [index, size] : llvm::zip_equal(point, block))
    if (size != kWholeDim)
      indices.push_back(b.div(index, size));
  return indices;
}

/// No indexing map leads from an element to its group, so the body loops.
Values Blocks::reduceInLoops(
    ValueRange starts,
    function_ref<Values(ValueRange, Value, ValueRange)> combine) const {
  Values sizes = b.sizes(tensor), counts;
  for (auto [size, group] : llvm::zip_equal(sizes, block))
    if (group != kWholeDim)
      counts.push_back(b.ceilDiv(size, group));

  // `point` has the indices so far, and `rest` those of the block still to use.
  std::function<Values(ValueRange, ValueRange, ValueRange)> visit =
      [&](ValueRange point, ValueRange rest, ValueRange state) {
        size_t dim = point.size();
        if (dim == block.size())
          return combine(point, b.toF32(b.read(tensor, point)), state);
        if (block[dim] == 1)
          return visit(join(point, rest.front()), rest.drop_front(), state);
        Value begin = b.index(0), end = sizes[dim];
        if (block[dim] != kWholeDim) {
          begin = b.mul(rest.front(), block[dim]);
          end = b.min(b.add(begin, block[dim]), end);
          rest = rest.drop_front();
        }
        return b.loop(begin, end, 1, state, [&](Value index, ValueRange inner) {
          return visit(join(point, index), rest, inner);
        });
      };
  Values outputs = llvm::map_to_vector(starts, [&](Value start) {
    return b.createEmpty(counts, start.getType());
  });
  return b.fillAll(
      outputs, [&](ValueRange indices) { return visit({}, indices, starts); });
}

Values Blocks::reduce(
    ValueRange starts,
    function_ref<Values(ValueRange, Value, ValueRange)> combine) const {
  if (llvm::any_of(block, [](int64_t size) { return size > 1; }))
    return reduceInLoops(starts, combine);
  auto whole = llvm::filter_to_vector(
      llvm::seq<int64_t>(llvm::range_size(block)),
      [&](int64_t dim) { return block[dim] == kWholeDim; });
  return b.accumulate(
      b.sizes(tensor), whole, starts, [&](ValueRange point, ValueRange state) {
        return combine(point, b.toF32(b.load(tensor, point)), state);
      });
}

Extremes
Blocks::findExtremes(bool magnitude,
                     function_ref<Value(ValueRange, Value)> adjust) const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Values starts = {b.constant(b.getF32Type(), magnitude ? 0 : -kInfinity)};
  if (!magnitude)
    starts.push_back(b.constant(b.getF32Type(), kInfinity));
  Values found =
      reduce(starts, [&](ValueRange point, Value x, ValueRange state) {
        if (adjust)
          x = adjust(point, x);
        if (magnitude)
          x = math::AbsFOp::create(b, x);
        Values next = {arith::MaximumFOp::create(b, x, state[0])};
        if (!magnitude)
          next.push_back(arith::MinimumFOp::create(b, x, state[1]));
        return next;
      });
  return {magnitude ? Value() : found[1], found[0]};
}

Extremes portable::loadExtremes(GenericBuilder &b, Extremes tensors,
                                ValueRange indices) {
  return {tensors.least ? b.load(tensors.least, indices) : Value(),
          b.load(tensors.greatest, indices)};
}
