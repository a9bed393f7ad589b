//===- Array.cpp - Values in the interpreter ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"

#include <cstdlib>
#include <cstring>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

static_assert(llvm::endianness::native == llvm::endianness::little,
              "elements are read as the low bytes of a uint64_t");

unsigned reference::getWidthInBits(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

double reference::decodeFloat(Type type, uint64_t bits) {
  if (type.isF32())
    return llvm::bit_cast<float>(static_cast<uint32_t>(bits));
  auto floatType = cast<FloatType>(type);
  return APFloat(floatType.getFloatSemantics(),
                 APInt(floatType.getWidth(), bits))
      .convertToDouble();
}

uint64_t reference::encodeFloat(Type type, double value) {
  if (type.isF32())
    return llvm::bit_cast<uint32_t>(static_cast<float>(value));
  APFloat result(value);
  bool losesInfo = false;
  result.convert(cast<FloatType>(type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &losesInfo);
  return result.bitcastToAPInt().getZExtValue();
}

void reference::forEachIndex(
    ArrayRef<int64_t> shape,
    function_ref<void(ArrayRef<int64_t>, int64_t)> visit) {
  if (llvm::is_contained(shape, 0))
    return;
  Shape index(shape.size(), 0);
  for (int64_t position = 0;; ++position) {
    visit(index, position);
    size_t dim = shape.size();
    for (; dim > 0 && ++index[dim - 1] == shape[dim - 1]; --dim)
      index[dim - 1] = 0;
    if (dim == 0)
      return;
  }
}

Array::Array(Type elementType, ArrayRef<int64_t> shape, void *data)
    : elementType(elementType), shape(shape),
      bitWidth(getWidthInBits(elementType)),
      byteWidth(llvm::PowerOf2Ceil(llvm::divideCeil(bitWidth, 8))),
      data(static_cast<char *>(data)) {
  // A count that saturates can never be allocated.
  uint64_t count = 1;
  for (int64_t size : shape)
    count = llvm::SaturatingMultiply<uint64_t>(count, size);
  numElements = static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX));
}

LogicalResult Array::allocate() {
  owner.reset(std::calloc(std::max<int64_t>(numElements, 1), byteWidth),
              std::free);
  data = static_cast<char *>(owner.get());
  return success(data != nullptr);
}

int64_t Array::getPosition(ArrayRef<int64_t> index) const {
  int64_t position = 0;
  for (auto [i, size] : llvm::zip_equal(index, shape))
    position = position * size + i;
  return position;
}

char *Array::getAddress(int64_t position) const {
  // Checked in every build: the judge of other code must not read garbage.
  if (!data || position < 0 || position >= numElements)
    llvm::reportFatalInternalError("the interpreter left an array's bounds");
  return data + position * byteWidth;
}

uint64_t Array::getBits(int64_t position) const {
  uint64_t bits = 0;
  std::memcpy(&bits, getAddress(position), byteWidth);
  return bits & llvm::maskTrailingOnes<uint64_t>(bitWidth);
}

int64_t Array::getSigned(int64_t position) const {
  return llvm::SignExtend64(getBits(position), bitWidth);
}

double Array::getDouble(int64_t position) const {
  return decodeFloat(elementType, getBits(position));
}

float Array::getFloat(int64_t position) const {
  return static_cast<float>(getDouble(position));
}

void Array::setBits(int64_t position, uint64_t bits) {
  bits &= llvm::maskTrailingOnes<uint64_t>(bitWidth);
  std::memcpy(getAddress(position), &bits, byteWidth);
}

void Array::setFloat(int64_t position, double value) {
  setBits(position, encodeFloat(elementType, value));
}

void Array::copyTo(void *destination) const {
  if (numElements != 0)
    std::memcpy(destination, data, numElements * byteWidth);
}
