//===- Table.cpp - A table while it is being fused ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// An op that reads a table of floats can read what they were made from instead:
//
//   %t = rowq.dequantize <i8> %codes, %s
//   rowq.scaled_matmul %t code <f32> ...
//
// becomes
//
//   rowq.scaled_matmul %codes code <i8> scale(%s) ...

#include "Table.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

Table Table::getPlain(Value data) {
  Table table;
  table.data = data;
  table.code = getCodeType(getElementTypeOrSelf(data));
  return table;
}

bool Table::isPlain() const {
  return !format && isPlainFloat(getElementTypeOrSelf(data));
}

SmallVector<Value, 2> Table::getScales() const {
  SmallVector<Value, 2> scales = {scale, secondScale};
  llvm::erase(scales, Value());
  return scales;
}

CodeTypeAttr Table::getCodeAttr() const {
  return code ? CodeTypeAttr::get(data.getContext(), *code) : nullptr;
}

/// The vector that `column` is a reshape of.
static Value getVectorBehind(Value column) {
  auto expand = column.getDefiningOp<tensor::ExpandShapeOp>();
  return expand && expand.getSrcType().getRank() == 1 ? expand.getSrc()
                                                      : Value();
}

static void absorb(Table &table, DequantizeOp op) {
  table.data = op.getInput();
  table.code = op.getCode();
  table.scale = op.getScale();
  table.zeroPoint = op.getZeroPoint();
  table.block = op.getBlockAttr();

  // Per-row parameters can be read where they are, without their reshape.
  if (op.getBlock() != ArrayRef<int64_t>{1, kWholeDim})
    return;
  Value scale = getVectorBehind(table.scale);
  Value zeroPoint = table.zeroPoint;
  if (zeroPoint && op.getZeroPoint().getType().getRank() != 0)
    zeroPoint = getVectorBehind(zeroPoint);
  if (scale && (zeroPoint || !table.zeroPoint)) {
    table.scale = scale;
    table.zeroPoint = zeroPoint;
    table.block = nullptr;
  }
}

static void absorb(Table &table, DequantizeRowwiseOp op) {
  table.data = op.getData();
  if (op.isPacked()) {
    table.code.reset();
    table.format = op.getFormat();
    for (auto [field, tensor] : llvm::zip_equal(
             table.format.getLayout().getSeparate(), op.getParams()))
      (field->place == Place::ZeroPoint ? table.zeroPoint
       : field->place == Place::Bias    ? table.bias
       : table.scale                    ? table.secondScale
                                        : table.scale) = tensor;
    return;
  }
  table.code = op.getFormat().getCode();
  table.scale = op.getParams().front();
  if (op.getFormat().hasBias())
    table.bias = op.getParams().back();
}

static LogicalResult absorb(Table &table, UnpackRowsOp op, Refuse refuse) {
  RowFormatAttr format = op.getFormat();
  if (table.data != op.getCodes())
    return refuse("the table is a parameter of the unpacked rows");
  if (getNumber(*table.code) != getNumber(format.getCode()))
    return refuse("the codes are unpacked and read with different signs");
  if (format.hasScale()) {
    Value bias = format.hasBias() ? op.getParams().back() : Value();
    if (table.scale != op.getParams().front() || table.bias != bias ||
        table.zeroPoint || table.block)
      return refuse(
          "the unpacked codes are not read with their own parameters");
    table.scale = table.bias = nullptr;
  } else if (table.block &&
             cast<ShapedType>(table.scale.getType()).isDynamicDim(1)) {
    return refuse("the unpacked codes have a dynamic number of groups");
  }
  table.data = op.getRows();
  table.format = format;
  table.code.reset();
  return success();
}

static constexpr StringLiteral kUnreadable =
    "the table is cast from a type or layout that RowQ does not read";

LogicalResult rowq::detail::absorbCast(Table &table, const Element &cast,
                                       Refuse refuse) {
  std::optional<CodeType> code = getCodeType(cast.getOperand(0).getType());
  if (!code || getBitWidth(*code) > (isInteger(*code) ? 16 : 32))
    return refuse(kUnreadable);
  if (cast.getOp<arith::TruncFOp>() && !isDefaultTruncation(cast))
    return refuse("the table is not rounded to nearest even");
  bool isExact = cast.getOp<arith::ExtFOp>() || getBitWidth(*code) == 8;
  if (!isExact && failed(addRounding(table.roundTo, cast.getType(), refuse)))
    return failure();
  if (cast.getOp<arith::UIToFPOp>())
    code = code == CodeType::I8 ? CodeType::U8 : CodeType::U16;
  table.code = code;
  return success();
}

static LogicalResult absorbCastOp(Table &table, Refuse refuse) {
  Element cast(table.data);
  if (!isCastToFloat(cast))
    return refuse("the table is not made by a dequantize or a cast");
  Value data = cast.getOperand(0).getSourceLike(table.data);
  if (!data)
    return refuse(kUnreadable);
  if (failed(absorbCast(table, cast, refuse)))
    return failure();
  table.data = data;
  return success();
}

LogicalResult rowq::detail::absorbProducer(Table &table, Refuse refuse) {
  if (table.format)
    return refuse("the table is packed already");
  Operation *producer = table.data.getDefiningOp();
  if (auto unpack = dyn_cast_if_present<UnpackRowsOp>(producer))
    return absorb(table, unpack, refuse);
  Type type = getElementTypeOrSelf(table.data);
  if (!isPlainFloat(type))
    return refuse("the table holds codes already");
  if (auto shapeCast = dyn_cast_if_present<tensor::CastOp>(producer);
      shapeCast && tensor::canFoldIntoConsumerOp(shapeCast))
    producer = shapeCast.getSource().getDefiningOp();
  if (!isa_and_present<DequantizeOp, DequantizeRowwiseOp>(producer))
    return absorbCastOp(table, refuse);

  auto affine = dyn_cast<DequantizeOp>(producer);
  if (affine && affine.getInput().getType().isDynamicDim(1))
    return refuse("the codes have a dynamic width");
  if (affine && affine.getBlock() &&
      affine.getScale().getType().isDynamicDim(1) &&
      affine.getInput().getType().getDimSize(1) % affine.getBlock()->back() !=
          0)
    return refuse("a short last group is one of a dynamic number");
  if (failed(addRounding(table.roundTo, type, refuse)))
    return failure();
  if (affine)
    absorb(table, affine);
  else
    absorb(table, cast<DequantizeRowwiseOp>(producer));
  return success();
}
