//===- Operands.h - Groups of operands that ops share -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_IR_OPERANDS_H
#define ROWQ_LIB_DIALECT_IR_OPERANDS_H

#include "Checks.h"

namespace mlir::rowq::detail {

/// `table` has one element per column.
ParseResult checkPlainTable(Operation *op, Value table);

/// The `RowQ_TableArguments` of any op.
class TableOperands {
public:
  template <typename Op>
  explicit TableOperands(Op op)
      : op(op), table(op.getTable()), scale(op.getScale()),
        zeroPoint(op.getZeroPoint()), bias(op.getBias()),
        scales(op.getScales()), format(op.getFormatAttr()), code(op.getCode()),
        block(op.getBlock()), roundTable(op.getRoundTable().value_or(Type())) {}

  ParseResult check() const;
  // These need operands that have passed that check.
  void relate(SmallVectorImpl<DimRelation> &relations) const;
  TableRef describe() const;

private:
  CodeType getCode() const;
  int64_t getColumns() const;
  bool isDescribed() const;
  std::optional<int64_t> getStaticGroups() const;
  ParseResult checkStorage() const;
  ParseResult checkParams() const;
  ParseResult checkDescribedParams() const;
  ParseResult checkAffineTypes() const;

  Operation *op;
  Value table, scale, zeroPoint, bias;
  OperandRange scales;
  RowFormatAttr format;
  std::optional<CodeType> code;
  OptionalSizes block;
  Type roundTable;
};

/// Checks the `RowQ_OutputArguments` of `op`.
template <typename Op>
ParseResult checkOutput(Op op) {
  std::optional<CodeType> code = op.getOutCode();
  if (code) {
    if (!op.getOutScale())
      return op.emitOpError("expected an output scale with 'quantize'");
    return failure(
        checkCodes(op, "a result", op.getResult(), *code) ||
        checkQuantization(op, *code, op.getOutZeroPoint(), op.getOutRange()) ||
        checkRank(op, "an output scale", op.getOutScale(), 0) ||
        checkRank(op, "an output zero point", op.getOutZeroPoint(), 0));
  }
  if (op.getOutScale() || op.getOutZeroPoint() || op.getOutRange() ||
      op.getOutFormula() != Formula::Reciprocal)
    return op.emitOpError("expected 'quantize' with an output scale, zero "
                          "point, range or formula");
  if (!isa<Float32Type, Float16Type, BFloat16Type>(
          op.getType().getElementType()))
    return op.emitOpError()
           << "expected 'quantize' or an f32, f16 or bf16 result, found "
           << op.getType();
  return success();
}

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_IR_OPERANDS_H
