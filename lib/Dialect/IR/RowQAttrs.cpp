//===- RowQAttrs.cpp - The row format -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Dialect/IR/RowQAttrs.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "rowq/Dialect/IR/RowQDialect.h"
#include "llvm/ADT/StringSet.h"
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
// Byte offsets
//===----------------------------------------------------------------------===//

static int64_t getParamBytes(RowFormatAttr format, unsigned count) {
  return count == 0 ? 0 : count * format.getParamType().getWidth() / 8;
}

bool RowFormatAttr::hasScale() const { return getParamType() != nullptr; }

bool RowFormatAttr::hasBias() const {
  return hasScale() && isInteger(getCode());
}

unsigned RowFormatAttr::getNumParams() const { return hasScale() + hasBias(); }

int64_t RowFormatAttr::getCodesPerByte() const {
  return std::max(8 / getBitWidth(getCode()), 1U);
}

int64_t RowFormatAttr::getCodeBytes() const {
  return llvm::divideCeilSigned(getColumns() * getBitWidth(getCode()), 8);
}

int64_t RowFormatAttr::getCodesOffset() const {
  return getParamsFirst() ? getParamBytes(*this, getNumParams()) : 0;
}

int64_t RowFormatAttr::getParamOffset(unsigned index) const {
  assert(index < getNumParams() && "the format has no such parameter");
  return (getParamsFirst() ? 0 : getCodeBytes()) + getParamBytes(*this, index);
}

int64_t RowFormatAttr::getUsedBytes() const {
  return getCodeBytes() + getParamBytes(*this, getNumParams());
}

int64_t RowFormatAttr::getRowBytes() const {
  return llvm::divideCeilSigned(getUsedBytes(), getAlign()) * getAlign();
}

int64_t RowFormatAttr::getShift(int64_t slot) const {
  int64_t position = getHighFirst() ? getCodesPerByte() - 1 - slot : slot;
  return position * getBitWidth(getCode());
}

int64_t RowFormatAttr::getCodeExcess() const {
  return getCodesPerByte() > 1 ? -getRange(getCode()).min : 0;
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

static bool hasRecipe(CodeType code, FloatType paramType) {
  if (paramType.isF32())
    return code == CodeType::U8 || isFp8(code);
  return paramType.isF16() && isUnsigned(code) && getBitWidth(code) <= 8;
}

LogicalResult
RowFormatAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      CodeType code, int64_t columns, FloatType paramType,
                      bool paramsFirst, bool highFirst, int64_t align) {
  StringRef name = stringifyCodeType(code);
  if (columns < 1 || columns > kMaxColumns)
    return emitError() << "expected 1 to " << kMaxColumns << " columns, found "
                       << columns;
  if (align < 1 || align > kMaxAlign || !llvm::isPowerOf2_64(align))
    return emitError() << "expected 'align' to be a power of two up to "
                       << kMaxAlign << ", found " << align;
  if (isInteger(code) && getBitWidth(code) > 8)
    return emitError() << "expected integer codes of at most 8 bits, found "
                       << name;
  if (paramType && !hasRecipe(code, paramType))
    return emitError() << "expected f32 parameters with u8, e4m3 or e5m2, or "
                          "f16 parameters with u8, u4 or u2, found "
                       << paramType << " with " << name;
  if (paramsFirst && !paramType)
    return emitError() << "expected 'params' with 'params_first'";
  if (highFirst && getBitWidth(code) >= 8)
    return emitError()
           << "expected codes of 2 or 4 bits with 'high_first', found " << name;
  return success();
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

namespace {
/// A name for everything in a format but its columns and alignment.
struct Preset {
  StringLiteral name;
  CodeType code;
  std::optional<CodeType> params = std::nullopt;
  bool paramsFirst = false;
  bool highFirst = false;

  FloatType getParamType(MLIRContext *context) const {
    return params ? cast<FloatType>(getStorageType(context, *params)) : nullptr;
  }
};
} // namespace

static constexpr Preset kPresets[] = {
    {"int8", CodeType::U8, CodeType::F32},
    {"int4", CodeType::U4, CodeType::F16},
    {"int2", CodeType::U2, CodeType::F16},
    {"tbe_int8", CodeType::U8, CodeType::F16, /*paramsFirst=*/true},
    {"tbe_int4", CodeType::U4, CodeType::F16, /*paramsFirst=*/true},
    {"tbe_int2", CodeType::U2, CodeType::F16, /*paramsFirst=*/true},
    {"fp8", CodeType::E4M3, CodeType::F32},
    {"et_int4", CodeType::I4, std::nullopt, /*paramsFirst=*/false,
     /*highFirst=*/true},
    {"et_int2", CodeType::I2},
    {"float32", CodeType::F32},
    {"float16", CodeType::F16},
    {"bfloat16", CodeType::BF16},
};

/// layout ::= preset | `code` `=` code-type
static FailureOr<Preset> parseLayout(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  for (const Preset &preset : kPresets)
    if (preset.name == name)
      return preset;
  if (name != "code") {
    InFlightDiagnostic error = parser.emitError(loc, "expected ");
    for (const Preset &preset : kPresets)
      error << preset.name << ", ";
    return error << "or 'code =', found '" << name << "'";
  }
  if (parser.parseEqual())
    return failure();
  FailureOr<CodeType> code = FieldParser<CodeType>::parse(parser);
  if (failed(code))
    return failure();
  return Preset{"", *code};
}

Attribute RowFormatAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  FailureOr<Preset> layout = parseLayout(parser);
  if (failed(layout))
    return {};

  FloatType paramType = layout->getParamType(parser.getContext());
  bool isPreset = !layout->name.empty();
  int64_t columns = 0;
  int64_t align = 1;
  llvm::StringSet<> seen;
  auto parseField = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    StringRef key;
    if (parser.parseKeyword(&key))
      return failure();
    if (!seen.insert(key).second)
      return parser.emitError(loc) << "'" << key << "' is given twice";
    if (key == "columns" || key == "align")
      return failure(parser.parseEqual() ||
                     parser.parseInteger(key == "align" ? align : columns));
    if (isPreset)
      return parser.emitError(loc)
             << "expected 'columns' or 'align' after a preset, found '" << key
             << "'";
    if (key == "params")
      return failure(parser.parseEqual() || parser.parseType(paramType));
    if (key == "params_first" || key == "high_first")
      return success();
    return parser.emitError(loc)
           << "expected 'columns', 'align', 'params', 'params_first' or "
              "'high_first', found '"
           << key << "'";
  };
  while (succeeded(parser.parseOptionalComma()))
    if (parseField())
      return {};
  if (parser.parseGreater())
    return {};
  if (!seen.contains("columns")) {
    parser.emitError(start, "expected 'columns' in the row format");
    return {};
  }
  return parser.getChecked<RowFormatAttr>(
      start, parser.getContext(), layout->code, columns, paramType,
      layout->paramsFirst || seen.contains("params_first"),
      layout->highFirst || seen.contains("high_first"), align);
}

void RowFormatAttr::print(AsmPrinter &printer) const {
  const Preset *preset = llvm::find_if(kPresets, [&](const Preset &preset) {
    return preset.code == getCode() &&
           preset.getParamType(getContext()) == getParamType() &&
           preset.paramsFirst == getParamsFirst() &&
           preset.highFirst == getHighFirst();
  });
  if (preset != std::end(kPresets)) {
    printer << '<' << preset->name << ", columns = " << getColumns();
  } else {
    printer << "<code = " << stringifyCodeType(getCode())
            << ", columns = " << getColumns();
    if (hasScale())
      printer << ", params = " << getParamType();
    if (getParamsFirst())
      printer << ", params_first";
    if (getHighFirst())
      printer << ", high_first";
  }
  if (getAlign() != 1)
    printer << ", align = " << getAlign();
  printer << '>';
}
