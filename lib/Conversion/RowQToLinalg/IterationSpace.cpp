//===- IterationSpace.cpp - Blocks and broadcasts as loops ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "IterationSpace.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

using namespace mlir;
using namespace mlir::rowq;

SmallVector<int64_t>
rowq::getParamBlock(Value param, int64_t rank,
                    std::optional<ArrayRef<int64_t>> block) {
  if (block && cast<ShapedType>(param.getType()).getRank() > 0)
    return llvm::to_vector(*block);
  return SmallVector<int64_t>(rank, kWholeDim);
}

IterationSpace::IterationSpace(TileBuilder &b, ValueRange sizes,
                               ArrayRef<SmallVector<int64_t>> blocks)
    : b(b) {
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    int64_t group = 1;
    unsigned betweenGroups = 0, withinGroup = 0;
    for (auto [operand, block] : llvm::enumerate(blocks)) {
      group = std::max(group, block[dim]);
      betweenGroups |= unsigned{block[dim] != kWholeDim} << operand;
      withinGroup |= unsigned{block[dim] == 1} << operand;
    }
    append(b.div(size, group), betweenGroups);
    append(b.index(group), withinGroup);
  }
  if (dims.empty())
    dims.push_back({b.index(1), 0});
}

void IterationSpace::append(Value size, unsigned followers) {
  if (isOneInteger(size))
    return;
  if (!dims.empty() && dims.back().followers == followers)
    dims.back().size = b.mul(dims.back().size, size);
  else
    dims.push_back({size, followers});
}

SmallVector<size_t>
IterationSpace::select(function_ref<bool(size_t)> filter) const {
  return llvm::filter_to_vector(llvm::seq(dims.size()), filter);
}

Value IterationSpace::getNumPoints(ArrayRef<size_t> subset) const {
  return b.product(
      llvm::map_to_vector(subset, [&](size_t dim) { return dims[dim].size; }));
}

Value IterationSpace::getOffset(unsigned operand, ArrayRef<size_t> subset,
                                Value point) const {
  Value offset = b.index(0), stride = b.index(1);
  for (size_t dim : llvm::reverse(llvm::seq(dims.size()))) {
    Value size = dims[dim].size;
    bool follows = dims[dim].isFollowedBy(operand);
    if (llvm::is_contained(subset, dim)) {
      Value position = dim == subset.front() ? point : b.rem(point, size);
      if (follows)
        offset = b.add(offset, b.mul(position, stride));
      point = b.div(point, size);
    }
    if (follows)
      stride = b.mul(stride, size);
  }
  return offset;
}

Cut IterationSpace::getCut(Value columns) const {
  return Cut::get(b.getTiling(),
                  getConstantIntValue(columns).value_or(ShapedType::kDynamic));
}
