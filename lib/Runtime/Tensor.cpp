//===- Tensor.cpp - Tensors at run time -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Runtime/Tensor.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <array>

using namespace mlir::rowq;

namespace {
struct TypeInfo {
  llvm::StringLiteral name;
  int64_t byteWidth;
  /// The type that stands for both signednesses.
  ElementType signless;
};
} // namespace

/// In the order of `ElementType`.
static constexpr std::array<TypeInfo, 15> kTypes = {{
    {"bool", 1, ElementType::Bool},
    {"int8", 1, ElementType::I8},
    {"uint8", 1, ElementType::I8},
    {"int16", 2, ElementType::I16},
    {"uint16", 2, ElementType::I16},
    {"int32", 4, ElementType::I32},
    {"uint32", 4, ElementType::I32},
    {"int64", 8, ElementType::I64},
    {"uint64", 8, ElementType::I64},
    {"float8_e4m3fn", 1, ElementType::F8E4M3FN},
    {"float8_e5m2", 1, ElementType::F8E5M2},
    {"float16", 2, ElementType::F16},
    {"bfloat16", 2, ElementType::BF16},
    {"float32", 4, ElementType::F32},
    {"float64", 8, ElementType::F64},
}};
static_assert(kTypes.size() == static_cast<size_t>(ElementType::F64) + 1);

/// Tolerates a value outside the enumeration, which a C caller can pass.
static TypeInfo getInfo(ElementType type) {
  auto index = static_cast<size_t>(type);
  return index < kTypes.size() ? kTypes[index] : TypeInfo{"unknown", 1, type};
}

int64_t mlir::rowq::getByteWidth(ElementType type) {
  return getInfo(type).byteWidth;
}

llvm::StringRef mlir::rowq::getName(ElementType type) {
  return getInfo(type).name;
}

std::optional<ElementType> mlir::rowq::parseElementType(llvm::StringRef name) {
  for (auto [index, info] : llvm::enumerate(kTypes))
    if (info.name == name)
      return static_cast<ElementType>(index);
  return std::nullopt;
}

int64_t TensorRef::getNumBytes() const {
  // Unsigned, because the sizes before a 0 may multiply to anything.
  uint64_t bytes = getByteWidth(type);
  for (int64_t size : getShape())
    bytes *= size;
  return static_cast<int64_t>(bytes);
}

bool TensorSpec::accepts(const TensorRef &tensor) const {
  if (getInfo(tensor.type).signless != getInfo(type).signless ||
      tensor.rank != static_cast<int32_t>(shape.size()))
    return false;
  for (int32_t dim = 0; dim < tensor.rank; ++dim)
    if (shape[dim] != kDynamic && shape[dim] != tensor.sizes[dim])
      return false;
  return true;
}

std::string mlir::rowq::toString(ElementType type,
                                 llvm::ArrayRef<int64_t> shape) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << getName(type) << '[';
  llvm::interleaveComma(shape, os, [&](int64_t size) {
    if (size == TensorSpec::kDynamic)
      os << '?';
    else
      os << size;
  });
  os << ']';
  return text;
}
