//===- Bag.cpp - A bag while it is being fused ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bag.h"

namespace mlir::rowq::detail {

template <typename BagOp>
static Bag getCommonParts(BagOp op) {
  Bag bag;
  bag.table.data = op.getTable();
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
    bag.table.code = getCodeType(plain.getTable().getType().getElementType());
    return bag;
  }
  auto scaled = dyn_cast_if_present<ScaledEmbeddingBagOp>(op);
  if (!scaled)
    return std::nullopt;
  Bag bag = getCommonParts(scaled);
  bag.table.scale = scaled.getScale();
  if (scaled.getScales().size() > 1)
    bag.table.secondScale = scaled.getScales().back();
  bag.table.zeroPoint = scaled.getZeroPoint();
  bag.table.bias = scaled.getBias();
  bag.table.format = scaled.getFormatAttr();
  bag.table.code = scaled.getCode();
  bag.table.block = scaled.getBlockAttr();
  bag.table.roundTo = scaled.getRoundTable().value_or(nullptr);
  bag.output.roundTo = scaled.getRoundResult().value_or(nullptr);
  bag.output.scale = scaled.getOutScale();
  bag.output.zeroPoint = scaled.getOutZeroPoint();
  bag.output.code = scaled.getOutCodeAttr();
  bag.output.range = scaled.getOutRangeAttr();
  bag.output.formula = scaled.getOutFormula();
  return bag;
}

ScaledEmbeddingBagOp Bag::create(OpBuilder &builder, Location loc) const {
  auto wrap = [](Type type) { return type ? TypeAttr::get(type) : nullptr; };
  CodeTypeAttr code =
      table.code ? builder.getAttr<CodeTypeAttr>(*table.code) : nullptr;
  SmallVector<Value, 2> scales = {table.scale, table.secondScale};
  llvm::erase(scales, Value());
  return ScaledEmbeddingBagOp::create(
      builder, loc, output.type, table.data, scales, table.zeroPoint,
      table.bias, table.format, code, table.block, wrap(table.roundTo),
      lookup.indices, lookup.offsets, lookup.weights, lookup.rowMap,
      lookup.mode, lookup.includeLastOffset, lookup.paddingIdx, lookup.bounds,
      output.scale, output.zeroPoint, wrap(output.roundTo), output.code,
      output.range, output.formula);
}

} // namespace mlir::rowq::detail
