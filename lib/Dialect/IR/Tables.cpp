//===- Tables.cpp - The tables that ops read ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Ops spell a table in several ways: packed rows, codes with scale operands,
// plain floats. This is the one place that turns each into a description, so
// that nothing after it asks which way it was.

#include "Operands.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// A tensor with one of `columns` codes in each element.
static Layout describeElements(CodeType code, int64_t columns) {
  Layout layout{columns};
  // An fp4 code is the low half of its byte.
  layout.codes = Field::get(getNumber(code), std::max(getBitWidth(code), 8U));
  if (code == CodeType::E2M1)
    layout.codes.planes = {{4, 0, {{kWholeDim, 8}}}};
  layout.codes.group = 1;
  return layout;
}

/// `param`, of which one element serves `block` or else a row.
static Field describeParam(Value param, Place place, bool isUnsigned = false,
                           OptionalSizes block = std::nullopt) {
  Field field = *Field::get(getElementTypeOrSelf(param), isUnsigned);
  field.place = place;
  if (getRank(param) == 0) {
    field.height = kWholeDim;
  } else if (block) {
    field.height = block->front();
    field.group = block->back();
  }
  return field;
}

/// Codes with a vector for each parameter of `format`.
static TableRef describeUnpacked(RowFormatAttr format, Value codes,
                                 ValueRange params) {
  Layout layout = describeElements(format.getCode(), format.getColumns());
  for (auto [i, param] : llvm::enumerate(params)) {
    Field field = describeParam(param, i == 0 ? Place::Scale : Place::Bias);
    field.height = 1;
    (i == 0 ? layout.scale : layout.bias).push_back(field);
  }
  return {RowFormatAttr::get(format.getContext(), layout), codes,
          /*isPacked=*/false, params};
}

SmallVector<TableRef, 1> EmbeddingBagOp::describeTables() {
  RankedTensorType type = getTable().getType();
  Layout layout =
      describeElements(*getCodeType(type.getElementType()), type.getDimSize(1));
  return {{RowFormatAttr::get(getContext(), layout), getTable(),
           /*isPacked=*/false}};
}

TableRef TableOperands::describe() const {
  TableRef result{format, table, /*isPacked=*/format != nullptr, scales,
                  roundTable};
  for (Value param : {zeroPoint, bias})
    if (param)
      result.separate.push_back(param);
  if (format && (format.hasScale() || !format.getPlain()))
    return result;

  Layout layout =
      format ? format.getLayout() : describeElements(getCode(), getColumns());
  if (getBitWidth(getCode()) < layout.codes.getBits())
    result.codeBits = getBitWidth(getCode());
  if (scale)
    layout.scale = {describeParam(scale, Place::Scale, false, block)};
  if (zeroPoint) {
    bool isUnsignedZero = isUnsigned(getCode()) &&
                          getElementTypeOrSelf(zeroPoint) ==
                              getStorageType(op->getContext(), getCode());
    layout.zero = {
        describeParam(zeroPoint, Place::ZeroPoint, isUnsignedZero, block)};
  }
  if (bias)
    layout.bias = {describeParam(bias, Place::Bias)};
  result.format = RowFormatAttr::get(op->getContext(), layout);
  return result;
}

SmallVector<TableRef, 1> ScaledEmbeddingBagOp::describeTables() {
  return {TableOperands(*this).describe()};
}

SmallVector<TableRef, 1> ScaledMatmulOp::describeTables() {
  return {TableOperands(*this).describe()};
}

SmallVector<TableRef, 1> ScaledTopKOp::describeTables() {
  return {TableOperands(*this).describe()};
}

SmallVector<TableRef, 1> BatchedEmbeddingBagOp::describeTables() {
  SmallVector<TableRef, 1> tables;
  for (auto format : getFormats().getAsRange<RowFormatAttr>())
    tables.push_back({format, getTables()[getExtents() ? 0 : tables.size()],
                      /*isPacked=*/true});
  return tables;
}

SmallVector<TableRef, 1> DequantizeRowwiseOp::describeTables() {
  if (!isPacked())
    return {describeUnpacked(getFormat(), getData(), getParams())};
  return {{getFormat(), getData(), /*isPacked=*/true, getParams()}};
}

SmallVector<TableRef, 1> PackRowsOp::describeTables() {
  return {describeUnpacked(getFormat(), getCodes(), getParams())};
}

SmallVector<TableRef, 1> UnpackRowsOp::describeTables() {
  return {{getFormat(), getRows(), /*isPacked=*/true}};
}

SmallVector<TableRef, 1> RepackRowsOp::describeTables() {
  return {{getFormat(), getRows(), /*isPacked=*/true}};
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

ParseResult rowq::detail::checkPlain(Operation *op, RowFormatAttr format) {
  if (format.getPlain())
    return success();
  return op->emitOpError()
         << "expected a plain format, whose codes follow each "
            "other and have parameters for the whole row, "
            "found "
         << format;
}

ParseResult rowq::detail::checkSeparate(Operation *op, RowFormatAttr format,
                                        ValueRange tensors) {
  const Layout &layout = format.getLayout();
  SmallVector<const Field *> fields = layout.getSeparate();
  if (tensors.size() != fields.size())
    return op->emitOpError()
           << "expected " << fields.size() << " separate tensors for " << format
           << ", found " << tensors.size();
  for (auto [field, tensor] : llvm::zip_equal(fields, tensors)) {
    std::string name = "a '" + stringifyPlace(field->place).str() + "'";
    Type type = field->getStorageType(op->getContext());
    int64_t bytes = type.getIntOrFloatBitWidth() / 8;
    bool isByte = bytes == 1 && getElementTypeOrSelf(tensor).isInteger(8);
    if (!isByte && checkElementType(op, name, tensor, type))
      return failure();
    bool isSingle = field->height == kWholeDim && field->group == kWholeDim;
    if (checkRank(op, name, tensor, isSingle ? 0 : 2) ||
        (!isSingle &&
         checkWidth(op, name, tensor, layout.getRowBytes(*field) / bytes)))
      return failure();
    if (!isSingle && field->height == kWholeDim &&
        getTensorType(tensor).getDimSize(0) != 1)
      return op->emitOpError() << "expected " << name << " of one row, found "
                               << tensor.getType();
  }
  return success();
}

void rowq::detail::relateSeparate(SmallVectorImpl<DimRelation> &relations,
                                  const TableRef &table) {
  for (auto [field, tensor] :
       llvm::zip_equal(table.format.getLayout().getSeparate(), table.separate))
    if (field->height != kWholeDim)
      relations.push_back({table.data, 0, tensor, 0, field->height});
}
