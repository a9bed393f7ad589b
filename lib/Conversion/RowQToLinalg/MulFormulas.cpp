//===- MulFormulas.cpp - The arithmetic of mul and mul_scalar -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MulFormulas.h"

#include "Formulas.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// One side of a product: a code less its zero point.
struct Factor {
  Value stored, zero;
};
} // namespace

/// The exact product, rounded once to f32.
static Value multiplyExactly(TileBuilder &b, CodeType code, Factor x,
                             Factor y) {
  if (getBitWidth(code) <= 16) {
    auto center = [&](Factor f) {
      return b.sub(b.toF32(f.stored, isUnsigned(code)),
                   b.toF32(f.zero, isUnsignedZeroPoint(f.zero, code)));
    };
    Value first = center(x);
    return b.mul(first, center(y));
  }
  // Each is below 2^32 in magnitude, so only the sign does not fit in 64 bits.
  auto split = [&](Factor f) -> std::pair<Value, Value> {
    Value zero =
        b.convert(f.zero, b.getI32Type(), isUnsignedZeroPoint(f.zero, code));
    Value isNegative =
        isUnsigned(code) ? b.below(f.stored, zero) : b.lt(f.stored, zero);
    Value size =
        b.select(isNegative, b.sub(zero, f.stored), b.sub(f.stored, zero));
    return {isNegative, b.convert(size, b.getI64Type(), /*isUnsigned=*/true)};
  };
  auto [xIsNegative, xSize] = split(x);
  auto [yIsNegative, ySize] = split(y);
  Value size = b.toF32(b.mul(xSize, ySize), /*isUnsigned=*/true);
  return b.select(b.bitXor(xIsNegative, yIsNegative), b.mul(size, -1), size);
}

/// The greater of a code and a zero point that is in range.
static Value applyRelu(TileBuilder &b, CodeType code, Value stored,
                       Value zero) {
  zero = b.convert(zero, stored.getType());
  return isUnsigned(code) ? arith::MaxUIOp::create(b, stored, zero)
                          : b.max(stored, zero);
}

Value rowq::multiplyCodes(TileBuilder &b, MulOp op, ArrayRef<Value> v) {
  CodeType code = op.getCode();
  enum { Lhs, LhsScale, LhsZero, Rhs, RhsScale, RhsZero, OutScale, OutZero };
  Value one = b.constant(b.getF32Type(), 1);
  Value multiplier = b.mul(b.mul(b.toF32(v[LhsScale]), b.toF32(v[RhsScale])),
                           b.div(one, b.toF32(v[OutScale])));
  // A finite multiplier gives the same codes, and no product is NaN.
  constexpr double kLargest = std::numeric_limits<float>::max();
  multiplier = b.select(b.bitNot(b.isNaN(multiplier)),
                        b.clamp(multiplier, -kLargest, kLargest), 0);
  Value product =
      multiplyExactly(b, code, {v[Lhs], v[LhsZero]}, {v[Rhs], v[RhsZero]});
  Quantizer quantizer{code, getRange(code)};
  quantizer.maySeeNaN = false;
  Value result = quantizer.round(b, b.mul(product, multiplier), v[OutZero]);
  return op.getRelu() ? applyRelu(b, code, result, v[OutZero]) : result;
}

Value ScalarProduct::reflect(Value value, Value factor) {
  CodeRange range = getRange(op.getCode());
  Type storage = getStorageType(b.getContext(), op.getCode());
  value = b.convert(value, storage);
  Value mirrored = b.sub(b.constant(storage, range.min + range.max), value);
  return b.select(b.bitNot(b.eq(factor, 0)),
                  b.select(b.lt(factor, 0), mirrored, value), 0);
}

Value ScalarProduct::getCode(Value stored, Value factor, Value zeroPoint) {
  Value result = reflect(stored, factor);
  return op.getRelu()
             ? applyRelu(b, op.getCode(), result, reflect(zeroPoint, factor))
             : result;
}

Value ScalarProduct::getScale(Value scale, Value factor) const {
  Value k = b.convert(factor, b.getF64Type());
  Value magnitude = b.select(b.lt(k, 0), b.mul(k, -1), k);
  return b.select(b.bitNot(b.eq(k, 0)),
                  b.mul(magnitude, b.convert(scale, b.getF64Type())), 1);
}
