//===- RowQAttrs.cpp - The row format -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Dialect/IR/RowQAttrs.h"

#include "Presets.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "rowq/Dialect/IR/RowQDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::rowq;

#include "rowq/Dialect/IR/RowQEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "rowq/Dialect/IR/RowQAttrs.cpp.inc"

void RowQDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "rowq/Dialect/IR/RowQAttrs.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// PlainFormat
//===----------------------------------------------------------------------===//

unsigned PlainFormat::getNumParams() const {
  return params ? 1 + isInteger(code) : 0;
}

/// What is wrong with `format`, or else nothing.
static std::string findFault(PlainFormat format) {
  auto [code, params, paramsFirst, highFirst] = format;
  std::string name = stringifyCodeType(code).str();
  if (isInteger(code) && getBitWidth(code) > 8)
    return "expected integer codes of at most 8 bits, found " + name;
  bool hasRecipe = params == Number::F32
                       ? code == CodeType::U8 || isFp8(code)
                       : params == Number::F16 && isUnsigned(code);
  if (params && !hasRecipe)
    return "expected f32 parameters with u8, e4m3 or e5m2, or f16 parameters "
           "with u8, u4 or u2, found '" +
           stringifyNumber(*params).str() + "' with " + name;
  if (paramsFirst && !params)
    return "expected 'params' with 'params_first'";
  if (highFirst && getBitWidth(code) >= 8)
    return "expected codes of 2 or 4 bits with 'high_first', found " + name;
  return "";
}

LogicalResult
PlainFormat::verify(function_ref<InFlightDiagnostic()> emitError) const {
  std::string fault = findFault(*this);
  return fault.empty() ? success() : emitError() << fault;
}

Layout PlainFormat::getLayout(int64_t columns, int64_t align) const {
  int64_t bits = getBitWidth(code);
  int64_t paramBytes = params ? getBitWidth(*params) / 8 : 0;
  Number number = getNumber(code);
  if (number == Number::Signed && bits < 8)
    number = Number::Centered;

  Layout layout{columns, align};
  layout.codes =
      Field::get(number, bits, paramsFirst ? getNumParams() * paramBytes : 0);
  layout.codes.group = 1;
  if (highFirst) {
    Plane &plane = layout.codes.planes[0];
    plane.start += 8 - bits;
    plane.digits = {{8 / bits, -bits}, {kWholeDim, 8}};
  }
  int64_t first = paramsFirst ? 0 : llvm::divideCeilSigned(columns * bits, 8);
  for (unsigned i : llvm::seq(getNumParams()))
    (i == 0 ? layout.scale : layout.bias)
        .push_back(Field::get(*params, 8 * paramBytes, first + i * paramBytes));
  return layout;
}

//===----------------------------------------------------------------------===//
// RowFormatAttr
//===----------------------------------------------------------------------===//

LogicalResult RowFormatAttr::verify(
    function_ref<InFlightDiagnostic()> emitError,
    Layout layout) { // NOLINT(performance-unnecessary-value-param)
  return layout.verify(emitError);
}

RowFormatAttr RowFormatAttr::withAlign(int64_t align) const {
  Layout layout = getLayout();
  layout.align = align;
  return get(getContext(), layout);
}

std::optional<PlainFormat> RowFormatAttr::getPlain() const {
  const Layout &layout = getLayout();
  const Field &codes = layout.codes;
  Number number =
      codes.number == Number::Centered ? Number::Signed : codes.number;
  for (uint32_t i : llvm::seq_inclusive(0U, getMaxEnumValForCodeType())) {
    PlainFormat plain{*symbolizeCodeType(i)};
    if (getNumber(plain.code) != number ||
        getBitWidth(plain.code) != codes.getBits())
      continue;
    if (!layout.scale.empty())
      plain.params = layout.scale[0].number;
    plain.paramsFirst = codes.planes[0].start >= 8;
    plain.highFirst = !codes.planes[0].digits.empty();
    if (findFault(plain).empty() &&
        plain.getLayout(layout.columns, layout.align) == layout)
      return plain;
  }
  return std::nullopt;
}

BlockRecipe RowFormatAttr::getBlockRecipe() const {
  const detail::Preset *preset = detail::findPreset(getLayout());
  return preset ? preset->recipe : BlockRecipe::None;
}

CodeType RowFormatAttr::getCode() const { return getPlain().value().code; }

FloatType RowFormatAttr::getParamType() const {
  ArrayRef<Field> scale = getLayout().scale;
  return scale.empty() ? FloatType()
                       : cast<FloatType>(scale[0].getStorageType(getContext()));
}

bool RowFormatAttr::getParamsFirst() const {
  return getPlain().value().paramsFirst;
}

bool RowFormatAttr::getHighFirst() const {
  return getPlain().value().highFirst;
}
