//===- CodeType.cpp - Facts about code types ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Dialect/IR/RowQAttrs.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::rowq;

unsigned rowq::getBitWidth(CodeType code) {
  switch (code) {
  case CodeType::I2:
  case CodeType::U2:
    return 2;
  case CodeType::I4:
  case CodeType::U4:
  case CodeType::E2M1:
    return 4;
  case CodeType::I8:
  case CodeType::U8:
  case CodeType::E4M3:
  case CodeType::E5M2:
    return 8;
  case CodeType::I16:
  case CodeType::U16:
  case CodeType::F16:
  case CodeType::BF16:
    return 16;
  case CodeType::I32:
  case CodeType::U32:
  case CodeType::F32:
    return 32;
  }
  llvm_unreachable("unknown code type");
}

bool rowq::isUnsigned(CodeType code) {
  return llvm::is_contained(
      {CodeType::U2, CodeType::U4, CodeType::U8, CodeType::U16, CodeType::U32},
      code);
}

bool rowq::isInteger(CodeType code) {
  return isUnsigned(code) ||
         llvm::is_contained({CodeType::I2, CodeType::I4, CodeType::I8,
                             CodeType::I16, CodeType::I32},
                            code);
}

bool rowq::isFp8(CodeType code) {
  return code == CodeType::E4M3 || code == CodeType::E5M2;
}

Number rowq::getNumber(CodeType code) {
  switch (code) {
  case CodeType::E2M1:
    return Number::E2M1;
  case CodeType::E4M3:
    return Number::E4M3;
  case CodeType::E5M2:
    return Number::E5M2;
  case CodeType::F16:
    return Number::F16;
  case CodeType::BF16:
    return Number::BF16;
  case CodeType::F32:
    return Number::F32;
  default:
    return isUnsigned(code) ? Number::Unsigned : Number::Signed;
  }
}

Type rowq::getStorageType(MLIRContext *context, CodeType code) {
  return Field::get(getNumber(code), getBitWidth(code)).getStorageType(context);
}

std::optional<CodeType> rowq::getCodeType(Type type) {
  for (CodeType code :
       {CodeType::I8, CodeType::I16, CodeType::I32, CodeType::E4M3,
        CodeType::E5M2, CodeType::F16, CodeType::BF16, CodeType::F32})
    if (getStorageType(type.getContext(), code) == type)
      return code;
  return std::nullopt;
}

CodeRange rowq::getRange(CodeType code,
                         std::optional<ArrayRef<int64_t>> narrowed) {
  if (narrowed)
    return {narrowed->front(), narrowed->back()};
  if (code == CodeType::E4M3)
    return {-448, 448};
  if (code == CodeType::E5M2)
    return {-57344, 57344};
  if (code == CodeType::E2M1)
    return {-6, 6};
  assert(isInteger(code) && "expected an integer, fp8 or fp4 code type");
  unsigned bits = getBitWidth(code);
  if (isUnsigned(code))
    return {0, static_cast<int64_t>(llvm::maxUIntN(bits))};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}
