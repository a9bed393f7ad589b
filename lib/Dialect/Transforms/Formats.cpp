//===- Formats.cpp - Tables that only a format can describe ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formats.h"

#include "Reshapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static constexpr std::array<int64_t, 2> kPerRow = {1, kWholeDim};

static int64_t getColumns(const Table &table) {
  return table.format ? table.format.getColumns() : getShape(table.data).back();
}

static bool isDescribed(const Table &table) {
  return table.format && !table.format.getPlain();
}

static CodeType getCode(const Table &table) {
  return table.code ? *table.code : table.format.getCode();
}

static bool hasUnsignedZero(const Table &table, CodeType code) {
  return table.zeroPoint && isUnsigned(code) &&
         getElementTypeOrSelf(table.zeroPoint) ==
             getStorageType(table.data.getContext(), code);
}

/// The field for `param`, which gets the shape that a format expects of it.
static Field describe(OpBuilder &builder, Location loc, Value &param,
                      Place place, ArrayRef<int64_t> block, int64_t columns,
                      bool isUnsigned = false) {
  Field field = *Field::get(getElementTypeOrSelf(param), isUnsigned);
  field.place = place;
  ArrayRef<int64_t> shape = getShape(param);
  field.height = shape.empty() ? kWholeDim : block.front();
  field.group = shape.empty() ? kWholeDim : block.back();
  if (field.height == kWholeDim && field.group == kWholeDim) {
    param = reshape(builder, loc, param, {});
    return field;
  }
  int64_t width = field.group == kWholeDim
                      ? 1
                      : llvm::divideCeilSigned(columns, field.group);
  param = (shape.size() == 2
               ? castToShape(builder, loc, param, {shape.front(), width})
               : reshape(builder, loc, param, {shape.front(), 1}));
  return field;
}

/// The layout of `table`, whose operands it reshapes to go with that.
static Layout describe(OpBuilder &builder, Location loc, Table &table,
                       int64_t columns) {
  if (isDescribed(table))
    return table.format.getLayout();
  CodeType code = getCode(table);
  Layout layout = table.format ? table.format.getLayout() : Layout{columns};
  if (!table.format) {
    layout.codes = Field::get(getNumber(code), getBitWidth(code));
    layout.codes.group = 1;
  }
  ArrayRef<int64_t> block = table.block ? table.block.asArrayRef() : kPerRow;
  if (table.scale)
    layout.scale = {
        describe(builder, loc, table.scale, Place::Scale, block, columns)};
  if (table.zeroPoint)
    layout.zero = {describe(builder, loc, table.zeroPoint, Place::ZeroPoint,
                            block, columns, hasUnsignedZero(table, code))};
  if (table.bias)
    layout.bias = {
        describe(builder, loc, table.bias, Place::Bias, block, columns)};
  table.block = nullptr;
  return layout;
}

static void setLayout(Table &table, const Layout &layout) {
  table.format = RowFormatAttr::get(table.data.getContext(), layout);
  table.code.reset();
}

std::optional<std::pair<Element, Bias>>
Bias::match(const Element &element,
            function_ref<bool(const Element &)> isValues) {
  bool isNegated = element.getOp<arith::SubFOp>() != nullptr;
  if (!isNegated && !element.getOp<arith::AddFOp>())
    return std::nullopt;
  for (unsigned side : llvm::seq(isNegated ? 1U : 2U)) {
    if (!isValues(element.getOperand(side)))
      continue;
    Element term = element.getOperand(1 - side);
    if (Element stored = term.skipUnitReshapes(); stored.getOp<arith::ExtFOp>())
      term = skipWidening(stored);
    return std::pair(element.getOperand(side),
                     Bias{term, isNegated, element.getType()});
  }
  return std::nullopt;
}

/// Whether `scale(...) bias(...)` can say it. That form rounds once and not
/// twice, which is within the bounds of bags and products.
static bool isRowwise(const Bias &bias, const Table &table,
                      ArrayRef<int64_t> block) {
  bool hasScalePerRow = table.block
                            ? llvm::equal(table.block.asArrayRef(), kPerRow)
                            : getShape(table.scale).size() == 1;
  return !isDescribed(table) && hasScalePerRow && llvm::equal(block, kPerRow) &&
         bias.type.isF32() && !bias.isNegated;
}

LogicalResult Bias::check(const Table &table, ArrayRef<int64_t> block,
                          Refuse refuse) const {
  bool hasOwnOffset = table.format && (table.format.hasBias() ||
                                       !table.format.getLayout().zero.empty());
  if (!table.scale || table.secondScale || table.zeroPoint || table.bias ||
      hasOwnOffset)
    return refuse("the table has a bias, but not just a scale besides");
  if (!isPlainFloat(type) ||
      (table.roundTo ? table.roundTo != type : !type.isF32()))
    return refuse("the table's bias is added in another type than its scale");
  if (table.code && table.code != CodeType::I8 && table.code != CodeType::U8 &&
      !isRowwise(*this, table, block))
    return refuse("codes that are not integers of 8 bits have a bias, but not "
                  "one scale and one bias for each row");
  return success();
}

void Bias::addTo(OpBuilder &builder, Location loc, Table &table, Value tensor,
                 ArrayRef<int64_t> block) const {
  if (isRowwise(*this, table, block)) {
    table.scale = flatten(builder, loc, table.scale);
    table.block = nullptr;
    table.bias = castToShape(builder, loc, flatten(builder, loc, tensor),
                             getShape(table.data).front());
    return;
  }
  Layout layout = describe(builder, loc, table, getColumns(table));
  table.bias = tensor;
  layout.bias = {
      describe(builder, loc, table.bias, Place::Bias, block, layout.columns)};
  layout.isBiasNegated = isNegated;
  layout.rounding = Field::get(type, /*isUnsigned=*/false)->number;
  table.roundTo = nullptr;
  setLayout(table, layout);
}

void rowq::detail::setPacking(OpBuilder &builder, Location loc, Table &table,
                              Value bytes, const Field &field,
                              int64_t columns) {
  Layout layout{columns};
  layout.codes = field;
  std::optional<PlainFormat> plain =
      RowFormatAttr::get(builder.getContext(), layout).getPlain();
  if (!plain || isDescribed(table) ||
      hasUnsignedZero(table, plain->code) !=
          hasUnsignedZero(table, getCode(table))) {
    layout = describe(builder, loc, table, columns);
    layout.codes = field;
  }
  table.data = bytes;
  setLayout(table, layout);
}

LogicalResult rowq::detail::absorbUnpacking(OpBuilder &builder, Location loc,
                                            Table &table) {
  // A format that only describes parameters leaves the codes as they are.
  bool isUnsignedCode = table.code && isUnsigned(*table.code);
  if (table.format) {
    const Layout &layout = table.format.getLayout();
    Field bytes = Field::get(layout.codes.number, 8);
    bytes.group = 1;
    if (!isDescribed(table) || !(layout.codes == bytes) ||
        layout.getRowBytes() != layout.columns ||
        layout.codes.number > Number::Signed)
      return failure();
    isUnsignedCode = layout.codes.number == Number::Unsigned;
  } else if (!isInteger(*table.code)) {
    return failure();
  }
  int64_t columns = getColumns(table);
  std::optional<Unpacking> found = Unpacking::match(table.data, isUnsignedCode);
  std::optional<Field> field = found ? found->getField(columns) : std::nullopt;
  if (!field)
    return failure();
  SmallVector<int64_t, 2> shape = {getShape(table.data).front(),
                                   columns / found->getCodesPerByte()};
  if (llvm::count_if(getShape(found->bytes), ShapedType::isDynamic) !=
      llvm::count_if(shape, ShapedType::isDynamic))
    return failure();
  if (table.block && getShape(table.scale).size() == 2 &&
      ShapedType::isDynamic(getShape(table.scale).back()))
    return failure();
  setPacking(builder, loc, table, reshape(builder, loc, found->bytes, shape),
             *field, columns);
  return success();
}
