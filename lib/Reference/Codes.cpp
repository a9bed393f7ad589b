//===- Codes.cpp - Codes and blocks ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codes.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

//===----------------------------------------------------------------------===//
// Code
//===----------------------------------------------------------------------===//

static FloatType getFloatType(MLIRContext *context, CodeType type) {
  switch (type) {
  case CodeType::E2M1:
    return Float4E2M1FNType::get(context);
  case CodeType::E4M3:
    return Float8E4M3FNType::get(context);
  case CodeType::E5M2:
    return Float8E5M2Type::get(context);
  case CodeType::F16:
    return Float16Type::get(context);
  case CodeType::BF16:
    return BFloat16Type::get(context);
  case CodeType::F32:
    return Float32Type::get(context);
  default:
    return {};
  }
}

Code::Code(MLIRContext *context, CodeType type)
    : floatType(getFloatType(context, type)) {
  if (floatType) {
    width = floatType.getWidth();
    storage = width < 8 ? Type(IntegerType::get(context, 8)) : floatType;
    if (width <= 8) {
      max = static_cast<int64_t>(
          APFloat::getLargest(floatType.getFloatSemantics()).convertToDouble());
      min = -max;
    }
    return;
  }
  // An integer type's name, such as "u4", says all there is to it.
  StringRef name = stringifyCodeType(type);
  isUnsigned = name.front() == 'u';
  name.drop_front().getAsInteger(10, width);
  storage = IntegerType::get(context, std::max(width, 8U));
  min = isUnsigned ? 0 : llvm::minIntN(width);
  max = isUnsigned ? static_cast<int64_t>(llvm::maxUIntN(width))
                   : llvm::maxIntN(width);
}

int64_t Code::toInteger(uint64_t bits) const {
  return isUnsigned ? static_cast<int64_t>(bits)
                    : llvm::SignExtend64(bits, getWidthInBits(storage));
}

float Code::toFloat(uint64_t bits) const {
  return isInteger() ? static_cast<float>(toInteger(bits))
                     : static_cast<float>(decodeFloat(
                           floatType, bits & llvm::maxUIntN(width)));
}

uint64_t Code::toFp8(float value) const {
  if (std::isnan(value))
    return 0x7f;
  auto largest = static_cast<float>(max);
  return encodeFloat(storage, std::clamp(value, -largest, largest));
}

uint64_t Code::toFp4(float value) const {
  auto largest = static_cast<float>(max);
  return std::isnan(value)
             ? 0
             : encodeFloat(floatType, std::clamp(value, -largest, largest));
}

int64_t Code::readZeroPoint(const Array &zeroPoints, int64_t position) const {
  if (!zeroPoints)
    return 0;
  if (zeroPoints.getRank() == 0)
    position = 0;
  return zeroPoints.getElementType() == storage
             ? toInteger(zeroPoints.getBits(position))
             : zeroPoints.getSigned(position);
}

void Code::checkZeroPoints(const Array &zeroPoints, Frame &frame) const {
  for (int64_t i = 0; i < zeroPoints.getNumElements(); ++i)
    if (int64_t z = readZeroPoint(zeroPoints, i); z < min || z > max)
      return frame.report(Fault::ZeroPoint, {i, z});
}

//===----------------------------------------------------------------------===//
// Affine quantization
//===----------------------------------------------------------------------===//

Quantizer::Quantizer(Code code, OptionalDims range, Formula formula)
    : code(code), min(range ? range->front() : code.min),
      max(range ? range->back() : code.max), formula(formula) {}

uint64_t Quantizer::operator()(float x, const Array &scales,
                               const Array &zeroPoints, int64_t block) const {
  // A quotient rounded to f64 and then to a type of at most 24 digits is the
  // same as one rounded to that type at once.
  auto reciprocal = static_cast<float>(
      roundTo(scales.getElementType(), 1 / scales.getDouble(block)));
  float scaled =
      formula == Formula::Divide ? x / scales.getFloat(block) : x * reciprocal;
  if (!code.isInteger())
    return code.width == 4 ? code.toFp4(scaled) : code.toFp8(scaled);

  // f64 holds these sums exactly wherever they are not about to be clamped.
  int64_t z = code.readZeroPoint(zeroPoints, block);
  double rounded = formula == Formula::ZeroPointFirst
                       ? std::nearbyint(scaled + static_cast<float>(z))
                       : std::nearbyint(scaled) + static_cast<double>(z);
  if (std::isnan(rounded))
    return std::clamp(z, min, max);
  return static_cast<int64_t>(
      std::clamp(rounded, static_cast<double>(min), static_cast<double>(max)));
}

uint64_t OutputEncoder::operator()(float value) const {
  if (roundType)
    value = static_cast<float>(roundTo(roundType, value));
  return quantizer ? (*quantizer)(value, scale, zeroPoint, 0)
                   : encodeFloat(resultType, value);
}

float reference::dequantize(const Code &code, uint64_t bits,
                            const Array &scales, const Array &zeroPoints,
                            int64_t block) {
  float difference = code.toFloat(bits);
  if (zeroPoints && isa<FloatType>(zeroPoints.getElementType())) {
    difference -= zeroPoints.getFloat(zeroPoints.getRank() == 0 ? 0 : block);
  } else if (zeroPoints) {
    int64_t z = code.readZeroPoint(zeroPoints, block);
    if (code.isInteger() && code.width == 32)
      difference = static_cast<float>(static_cast<int64_t>(
          static_cast<uint64_t>(code.toInteger(bits)) - z));
    else
      difference -= static_cast<float>(z);
  }
  return difference * scales.getFloat(block);
}

Shape reference::inferBlocks(ArrayRef<int64_t> shape, OptionalDims block,
                             Frame &frame, bool allowShortGroup) {
  Shape blocks;
  if (!block)
    return blocks;
  for (auto [size, blockSize] : llvm::zip_equal(shape, *block)) {
    bool mayBeShort = allowShortGroup && blocks.size() + 1 == shape.size();
    if (blockSize != kWholeDim && size % blockSize != 0 && !mayBeShort)
      frame.report(Fault::SizeMultiple, {size, blockSize, 0});
    blocks.push_back(
        blockSize == kWholeDim ? 1 : llvm::divideCeilSigned(size, blockSize));
  }
  return blocks;
}

int64_t reference::getBlock(const Array &scales, OptionalDims block,
                            ArrayRef<int64_t> index) {
  if (!block)
    return 0;
  Shape blockIndex;
  for (auto [i, blockSize] : llvm::zip_equal(index, *block))
    blockIndex.push_back(blockSize == kWholeDim ? 0 : i / blockSize);
  return scales.getPosition(blockIndex);
}
