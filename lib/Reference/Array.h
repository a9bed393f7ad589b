//===- Array.h - Values in the interpreter ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_REFERENCE_ARRAY_H
#define ROWQ_LIB_REFERENCE_ARRAY_H

#include "mlir/IR/BuiltinTypes.h"

#include <memory>

namespace mlir::rowq::reference {

using Shape = SmallVector<int64_t, 4>;

/// The width of an integer, index or float type.
unsigned getWidthInBits(Type type);

/// Converts between the bits of a float type and the number they stand for.
/// Encoding rounds to nearest even.
double decodeFloat(Type type, uint64_t bits);
uint64_t encodeFloat(Type type, double value);

inline double roundTo(Type type, double value) {
  return decodeFloat(type, encodeFloat(type, value));
}

/// Calls `visit` on each index of `shape` in row-major order, with its flat
/// position.
void forEachIndex(ArrayRef<int64_t> shape,
                  function_ref<void(ArrayRef<int64_t>, int64_t)> visit);

/// A handle on a row-major tensor, or on a scalar as rank 0. Copies share their
/// elements. A null array stands for an absent operand.
class Array {
public:
  Array() = default;
  /// Borrows `data`. Without it, there are no elements until `allocate`.
  Array(Type elementType, ArrayRef<int64_t> shape, void *data = nullptr);

  /// Gives the array elements whose bits are all zero.
  LogicalResult allocate();

  explicit operator bool() const { return static_cast<bool>(elementType); }
  Type getElementType() const { return elementType; }
  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getRank() const { return static_cast<int64_t>(shape.size()); }
  int64_t getSize(int64_t dim) const { return shape[dim]; }
  int64_t getNumElements() const { return numElements; }
  int64_t getPosition(ArrayRef<int64_t> index) const;

  uint64_t getBits(int64_t position) const;
  int64_t getSigned(int64_t position) const;
  double getDouble(int64_t position) const;
  float getFloat(int64_t position) const;

  /// Keeps as many low bits as an element has.
  void setBits(int64_t position, uint64_t bits);
  void setFloat(int64_t position, double value);

  /// Copies all elements to `destination`.
  void copyTo(void *destination) const;
  void *getData() const { return data; }

private:
  char *getAddress(int64_t position) const;

  Type elementType;
  Shape shape;
  unsigned bitWidth = 0;
  unsigned byteWidth = 0;
  int64_t numElements = 0;
  char *data = nullptr;
  std::shared_ptr<void> owner;
};

} // namespace mlir::rowq::reference

#endif // ROWQ_LIB_REFERENCE_ARRAY_H
