//===- Bag.cpp - A bag while it is being fused ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bag.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::rowq::detail {

template <typename BagOp>
static Bag getCommonParts(BagOp op) {
  Bag bag;
  bag.lookup = {op.getIndices(),        op.getOffsets(),
                op.getWeights(),        op.getRowMap(),
                op.getMode(),           op.getIncludeLastOffset(),
                op.getPaddingIdxAttr(), op.getBounds()};
  bag.output.type = op.getType();
  return bag;
}

std::optional<Bag> Bag::get(Operation *op) {
  if (auto plain = dyn_cast_if_present<EmbeddingBagOp>(op)) {
    Bag bag = getCommonParts(plain);
    bag.table = Table::getPlain(plain.getTable());
    return bag;
  }
  auto scaled = dyn_cast_if_present<ScaledEmbeddingBagOp>(op);
  if (!scaled)
    return std::nullopt;
  Bag bag = getCommonParts(scaled);
  bag.table = Table::get(scaled);
  bag.output = Output::get(scaled);
  return bag;
}

LogicalResult Bag::moveRoundingToTable(Refuse refuse) {
  for (Type type : {output.roundTo, output.type.getElementType()}) {
    bool isExact = table.isPlain() && !table.roundTo &&
                   type == getElementTypeOrSelf(table.data);
    if (type && !isExact && failed(addRounding(table.roundTo, type, refuse)))
      return failure();
  }
  output.roundTo = nullptr;
  output.type = output.type.clone(Float32Type::get(output.type.getContext()));
  return success();
}

ScaledEmbeddingBagOp Bag::create(OpBuilder &builder, Location loc) const {
  return ScaledEmbeddingBagOp::create(
      builder, loc, output.type, table.data, table.getScales(), table.zeroPoint,
      table.bias, table.format, table.getCodeAttr(), table.block,
      toAttr(table.roundTo), lookup.indices, lookup.offsets, lookup.weights,
      lookup.rowMap, lookup.mode, lookup.includeLastOffset, lookup.paddingIdx,
      lookup.bounds, output.scale, output.zeroPoint, toAttr(output.roundTo),
      output.code, output.range, output.formula);
}

} // namespace mlir::rowq::detail
