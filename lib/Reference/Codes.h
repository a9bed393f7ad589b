//===- Codes.h - Codes and blocks -------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_REFERENCE_CODES_H
#define ROWQ_LIB_REFERENCE_CODES_H

#include "Frame.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq::reference {

using OptionalDims = std::optional<ArrayRef<int64_t>>;

/// What a code type means. This repeats facts that the dialect also knows, on
/// purpose: the lowering relies on those.
struct Code {
  Code(MLIRContext *context, CodeType type);

  bool isInteger() const { return !floatType; }
  /// Reads the bits of one `storage` element.
  int64_t toInteger(uint64_t bits) const;
  float toFloat(uint64_t bits) const;
  /// Rounds to fp8, saturating.
  uint64_t toFp8(float value) const;
  /// Rounds to fp4, saturating. NaN has no code, and becomes +0.
  uint64_t toFp4(float value) const;
  /// Reads an integer zero point; an absent one is 0.
  int64_t readZeroPoint(const Array &zeroPoints, int64_t position) const;
  /// Reports the first zero point outside this type's range.
  void checkZeroPoints(const Array &zeroPoints, Frame &frame) const;

  /// The element type of a tensor with one code per element.
  Type storage;
  /// What the low `width` bits of an element are, or null for an integer.
  FloatType floatType;
  unsigned width;
  bool isUnsigned = false;
  /// The finite values of an integer, fp8 or fp4 type.
  int64_t min = 0;
  int64_t max = 0;
};

/// The arithmetic of `rowq.quantize`.
class Quantizer {
public:
  Quantizer(Code code, OptionalDims range, Formula formula);

  /// Quantizes `x` with the parameters at position `block`.
  uint64_t operator()(float x, const Array &scales, const Array &zeroPoints,
                      int64_t block) const;

private:
  Code code;
  int64_t min;
  int64_t max;
  Formula formula;
};

/// Turns an f32 into an element of the result, as the `RowQ_OutputArguments` of
/// an op say.
class OutputEncoder {
public:
  /// Reports a zero point that is out of range.
  template <typename OpT>
  OutputEncoder(OpT op, Frame &frame)
      : scale(frame.get(op.getOutScale())),
        zeroPoint(frame.get(op.getOutZeroPoint())),
        roundType(op.getRoundResult().value_or(Type())),
        resultType(op.getType().getElementType()) {
    if (std::optional<CodeType> type = op.getOutCode()) {
      Code code(op.getContext(), *type);
      code.checkZeroPoints(zeroPoint, frame);
      quantizer.emplace(code, op.getOutRange(), op.getOutFormula());
    }
  }

  uint64_t operator()(float value) const;

private:
  Array scale, zeroPoint;
  Type roundType, resultType;
  std::optional<Quantizer> quantizer;
};

/// The arithmetic of `rowq.dequantize`.
float dequantize(const Code &code, uint64_t bits, const Array &scales,
                 const Array &zeroPoints, int64_t block);

/// The shape of the scales of a tensor, whose sizes must be multiples of
/// `block`, but for the last if a short group is allowed there.
Shape inferBlocks(ArrayRef<int64_t> shape, OptionalDims block, Frame &frame,
                  bool allowShortGroup = true);

/// The position, among `scales`, of the block that holds `index`.
int64_t getBlock(const Array &scales, OptionalDims block,
                 ArrayRef<int64_t> index);

} // namespace mlir::rowq::reference

#endif // ROWQ_LIB_REFERENCE_CODES_H
