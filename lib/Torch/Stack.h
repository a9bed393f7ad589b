//===- Stack.h - Values to and from libtorch --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Failures are exceptions here, since that is how libtorch takes them.

#ifndef ROWQ_LIB_TORCH_STACK_H
#define ROWQ_LIB_TORCH_STACK_H

#include "Shim.h"
#include "rowq-c/RowQ.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Twine.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rowq::torch {

/// Throws `std::invalid_argument`.
[[noreturn]] void refuse(const llvm::Twine &reason);

/// A reference to a tensor of libtorch.
class Tensor {
public:
  explicit Tensor(TensorImpl *impl) : impl(impl) {}
  static Tensor allocate(RowqElementType type, llvm::ArrayRef<int64_t> sizes);

  /// The elements in row-major order, which may take a copy. They live as long
  /// as this object.
  RowqTensor view();
  /// Hands the reference over.
  Boxed box() &&;

private:
  struct Delete {
    void operator()(TensorImpl *impl) const {
      aoti_torch_delete_tensor_object(impl);
    }
  };
  std::unique_ptr<TensorImpl, Delete> impl;
};

using Tensors = std::vector<Tensor>;
using OptionalTensor = std::optional<Tensor>;

/// A `ScalarType` of a schema.
struct DType {
  int32_t code;
  RowqElementType get() const;
};

// Each of these takes over what `boxed` holds.
void unbox(Boxed boxed, bool &value);
void unbox(Boxed boxed, int64_t &value);
void unbox(Boxed boxed, DType &value);
void unbox(Boxed boxed, std::string &value);
std::vector<Boxed> unboxList(Boxed boxed);
std::optional<Boxed> unboxOptional(Boxed boxed);
Tensor unboxTensor(Boxed boxed);

/// The arguments of a call, to be read in their order. Read them all before
/// anything can throw, or the rest will leak.
class Stack {
public:
  explicit Stack(Boxed *stack) : cursor(stack) {}

  template <typename T>
  T pop() {
    return read(*cursor++, static_cast<T *>(nullptr));
  }

private:
  template <typename T>
  static T read(Boxed boxed, T *) {
    T value;
    unbox(boxed, value);
    return value;
  }
  static Tensor read(Boxed boxed, Tensor *) { return unboxTensor(boxed); }
  template <typename T>
  static std::optional<T> read(Boxed boxed, std::optional<T> *) {
    if (std::optional<Boxed> inner = unboxOptional(boxed))
      return read(*inner, static_cast<T *>(nullptr));
    return std::nullopt;
  }
  template <typename T>
  static std::vector<T> read(Boxed boxed, std::vector<T> *) {
    std::vector<T> values;
    for (Boxed item : unboxList(boxed))
      values.push_back(read(item, static_cast<T *>(nullptr)));
    return values;
  }

  Boxed *cursor;
};

Boxed boxList(Tensors tensors);

} // namespace rowq::torch

#endif // ROWQ_LIB_TORCH_STACK_H
