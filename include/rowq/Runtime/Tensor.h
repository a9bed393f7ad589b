//===- Tensor.h - Tensors at run time ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_TENSOR_H
#define ROWQ_RUNTIME_TENSOR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlir::rowq {

enum class ElementType : int32_t {
  Bool,
  I8,
  U8,
  I16,
  U16,
  I32,
  U32,
  I64,
  U64,
  F8E4M3FN,
  F8E5M2,
  F16,
  BF16,
  F32,
  F64,
};

int64_t getByteWidth(ElementType type);

/// The NumPy name of `type`, such as "uint8" or "float8_e4m3fn".
llvm::StringRef getName(ElementType type);
std::optional<ElementType> parseElementType(llvm::StringRef name);

/// A dense row-major tensor in memory that someone else owns.
struct TensorRef {
  static constexpr int32_t kMaxRank = 8;

  void *data = nullptr;
  ElementType type = ElementType::F32;
  int32_t rank = 0;
  int64_t sizes[kMaxRank] = {};

  llvm::ArrayRef<int64_t> getShape() const {
    return {sizes, static_cast<size_t>(rank)};
  }
  int64_t getNumBytes() const;
};

/// What a function takes or returns in one position. A scalar has rank 0.
struct TensorSpec {
  static constexpr int64_t kDynamic = -1;

  ElementType type = ElementType::F32;
  llvm::SmallVector<int64_t, 4> shape;
  /// A scalar argument, unlike a tensor, is in host memory on every target.
  bool isScalar = false;
  /// Each format in which an argument is read, as `getLayoutName` spells it.
  std::vector<std::string> rowFormats = {};

  /// Whether `tensor` fits. Integers in the IR are signless, so either
  /// signedness does.
  bool accepts(const TensorRef &tensor) const;
};

/// Prints as in "float32[?, 128]".
std::string toString(ElementType type, llvm::ArrayRef<int64_t> shape);

struct Signature {
  std::string name;
  llvm::SmallVector<TensorSpec, 4> arguments;
  llvm::SmallVector<TensorSpec, 1> results;
};

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_TENSOR_H
