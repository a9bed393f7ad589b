//===- Formulas.h - Between floats and codes --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_FORMULAS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_FORMULAS_H

#include "TileBuilder.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq {

/// Whether `zeroPoint`, a tensor or an element of one, is read as unsigned.
bool isUnsignedZeroPoint(Value zeroPoint, CodeType code);

/// Whether `zeroPoints`, which may be null, need a check against `code`'s
/// range.
bool mayBeOutOfRange(Value zeroPoints, CodeType code);
/// One stored zero point as an i64.
Value widenZeroPoint(ScalarBuilder &b, Value stored, CodeType code);
/// Whether the i64 `zero` is outside the range of `code`.
Value isOutOfRange(ScalarBuilder &b, Value zero, CodeType code);

/// Builds a kernel that reports any element of `zeroPoints`, which may be null,
/// outside the range of `code`; or nothing, if there can be none.
void checkZeroPoints(TileBuilder &b, Value zeroPoints, CodeType code);

/// Rounds `x`, which is less than 2^22 in magnitude, to nearest even. The low
/// 16 bits of the i32 result are that integer's.
Value roundToLowBits(ScalarBuilder &b, Value x);

/// The arithmetic of `rowq.quantize`. A null zero point is 0.
struct Quantizer {
  CodeType code;
  CodeRange range;
  Formula formula = Formula::Reciprocal;
  /// If not, integer codes are spared a test.
  bool maySeeNaN = true;
  /// Whether a scaled value may be 2^31 or more. If not, bytes are spared one.
  bool maySeeHuge = true;

  /// What `quantize` takes for `scale`: its reciprocal, or itself as an f32.
  Value getFactor(TileBuilder &b, Value scale) const;
  /// Works on tiles.
  Value quantize(TileBuilder &b, Value x, Value factor, Value zeroPoint) const;
  /// The code for the scalar `scaled`, which has had the scale applied.
  Value round(TileBuilder &b, Value scaled, Value zeroPoint) const;
};

/// The e5m2 that equals the e2m1 in the i8 `code`, which is below 16.
Value widenE2M1(ScalarBuilder &b, Value code);

/// The f32 that an entry of the float `field` stands for. `stored` is of a type
/// that converts to it, or for a kind that has no such type an i8.
Value widenFloat(ScalarBuilder &b, const Field &field, Value stored);

/// The arithmetic of `rowq.dequantize`, on scalars. The zero point may be null.
Value dequantize(ScalarBuilder &b, CodeType code, Value stored, Value scale,
                 Value zeroPoint);

/// The value of the f32 `x`, a code less its zero point, in a table with this
/// `layout`. The scale, the bias and the type to round to may be null.
Value applyParams(ScalarBuilder &b, const Layout &layout, Value x, Value scale,
                  Value bias, Type roundTo);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_FORMULAS_H
