//===- Product.cpp - A product while it is being fused --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Product.h"

namespace mlir::rowq::detail {

Product Product::get(ScaledMatmulOp op) {
  return {Table::get(op),
          {op.getQuery(), op.getQueryScale(), op.getQueryZeroPoint(),
           op.getQueryCodeAttr(), op.getPrecision()},
          op.getRows(),
          op.getAddend(),
          op.getActivation(),
          Output::get(op)};
}

ScaledMatmulOp Product::create(OpBuilder &builder, Location loc) const {
  return ScaledMatmulOp::create(
      builder, loc, output.type, table.data, table.getScales(), table.zeroPoint,
      table.bias, table.format, table.getCodeAttr(), table.block,
      toAttr(table.roundTo), query.data, query.scale, query.zeroPoint,
      query.code, query.precision, rows, addend, activation, output.scale,
      output.zeroPoint, toAttr(output.roundTo), output.code, output.range,
      output.formula);
}

} // namespace mlir::rowq::detail
