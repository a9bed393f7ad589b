//===- Formulas.cpp - Between floats and codes ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formulas.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

bool rowq::isUnsignedZeroPoint(Value zeroPoint, CodeType code) {
  return isUnsigned(code) && getElementTypeOrSelf(zeroPoint) ==
                                 getStorageType(zeroPoint.getContext(), code);
}

bool rowq::mayBeOutOfRange(Value zeroPoints, CodeType code) {
  if (!zeroPoints)
    return false;
  bool isUnsigned = isUnsignedZeroPoint(zeroPoints, code);
  CodeRange range = getRange(code);
  int64_t bits = 8 * getElementBytes(zeroPoints);
  if (bits <= getBitWidth(code) && (isUnsigned || range.min < 0))
    return false;
  APInt splat;
  return !matchPattern(zeroPoints, m_ConstantInt(&splat)) || isUnsigned ||
         splat.getSExtValue() < range.min || splat.getSExtValue() > range.max;
}

Value rowq::widenZeroPoint(ScalarBuilder &b, Value stored, CodeType code) {
  return b.convert(stored, b.getI64Type(), isUnsignedZeroPoint(stored, code));
}

Value rowq::isOutOfRange(ScalarBuilder &b, Value zero, CodeType code) {
  CodeRange range = getRange(code);
  return b.bitOr(b.lt(zero, range.min), b.gt(zero, range.max));
}

Value rowq::roundToLowBits(ScalarBuilder &b, Value x) {
  // Floats near 1.5 * 2^23 are one apart, so the addition does the rounding.
  return b.bits(b.add(x, 0x1.8p23));
}

Value Quantizer::getFactor(TileBuilder &b, Value scale) const {
  return b.map(scale, [&](Value s) {
    if (formula == Formula::Divide)
      return b.toF32(s);
    // A quotient rounded to f32 and then to a 16-bit type is correctly rounded.
    Value wide = s.getType().isF64() ? s : b.toF32(s);
    Value reciprocal = b.div(b.constant(wide.getType(), 1), wide);
    return b.toF32(b.convert(reciprocal, s.getType()));
  });
}

Value Quantizer::quantize(TileBuilder &b, Value x, Value factor,
                          Value zeroPoint) const {
  return b.map({x, factor, zeroPoint}, [&](ArrayRef<Value> v) {
    Value wide = b.toF32(v[0]);
    return round(
        b, formula == Formula::Divide ? b.div(wide, v[1]) : b.mul(wide, v[1]),
        v[2]);
  });
}

/// `start` plus the whole number `x`, saturated to `range`. It is all done in
/// 32 bits, which many targets convert far faster than 64.
static Value addSaturating(ScalarBuilder &b, Value start, Value x,
                           CodeType code, CodeRange range) {
  auto least = [&](Value p, Value q) -> Value {
    return arith::MinUIOp::create(b, p, q);
  };
  Type i32 = b.getI32Type();
  Value size = math::AbsFOp::create(b, x);
  Value distance =
      b.select(b.lt(size, 0x1p32), arith::FPToUIOp::create(b, i32, size), -1);
  // Counted from the type's least value, every code is unsigned.
  int64_t origin = getRange(code).min;
  Value from = b.sub(start, origin);
  Value to = b.select(b.lt(x, 0), b.sub(from, least(distance, from)),
                      b.add(from, least(distance, b.bitNot(from))));
  to = b.createOrFold<arith::MaxUIOp>(to, b.constant(i32, range.min - origin));
  return b.add(least(to, b.constant(i32, range.max - origin)), origin);
}

/// The nearest e2m1 to `x`, as the low bits of an i32.
static Value roundToE2M1(ScalarBuilder &b, Value x) {
  x = b.select(b.bitNot(b.isNaN(x)), x, 0);
  Value size = b.clampNumber(math::AbsFOp::create(b, x), 0, 6);
  // Values are 1/2 apart up to 2, then 1 up to 4, then 2. So the code is the
  // least of three lines, whose offsets are even and leave ties as they are.
  auto line = [&](double slope, int offset) {
    return b.add(roundToLowBits(b, b.mul(size, slope)), offset);
  };
  Value code = line(2, 0);
  code = b.min(code, line(1, 2));
  code = b.min(code, line(0.5, 4));
  return b.bitOr(code, b.bitAnd(b.shr(b.bits(x), 28), 8));
}

/// `zero` plus the nearest integer to `x`, saturated to `range`.
static Value packToByte(ScalarBuilder &b, Value x, Value zero, CodeType code,
                        CodeRange range, bool takesAny) {
  bool isSigned = !isUnsigned(code);
  Value byte = kernel::ToByteOp::create(b, b.getI8Type(), x,
                                        b.convert(zero, b.getI16Type()),
                                        !isSigned, takesAny);
  // These fold away for the full range of a byte.
  if (isSigned)
    return b.clamp(byte, range.min, range.max);
  byte = b.createOrFold<arith::MaxUIOp>(byte,
                                        b.constant(byte.getType(), range.min));
  return b.createOrFold<arith::MinUIOp>(byte,
                                        b.constant(byte.getType(), range.max));
}

Value Quantizer::round(TileBuilder &b, Value scaled, Value zeroPoint) const {
  Type storage = getStorageType(b.getContext(), code);
  if (isFp8(code))
    return kernel::ToFp8Op::create(b, storage, scaled);
  if (code == CodeType::E2M1)
    return b.convert(roundToE2M1(b, scaled), storage);

  bool wide = getBitWidth(code) > 16;
  Type integer = b.getI32Type();
  Value zero = zeroPoint ? b.convert(zeroPoint, integer,
                                     isUnsignedZeroPoint(zeroPoint, code))
                         : b.constant(integer, 0);
  bool packs = b.getTiling().getPacks() && getBitWidth(code) <= 8;
  if (packs && maySeeNaN && formula != Formula::ZeroPointFirst)
    return packToByte(b, scaled, zero, code, range, /*takesAny=*/true);
  // What is left to add after rounding. NaN always ends up as the zero point.
  Value addend = zero;
  Value isNaN = maySeeNaN ? b.isNaN(scaled) : b.truth(false);
  Value y = b.select(b.bitNot(isNaN), scaled, 0);
  if (formula == Formula::ZeroPointFirst) {
    y = b.add(y, b.toF32(zero, wide && isUnsigned(code)));
    addend = b.constant(integer, 0);
    // A wide zero point is not exact as a float.
    if (wide) {
      y = b.select(b.bitNot(isNaN), y, 0);
      addend = b.select(isNaN, zero, addend);
    }
  }

  if (wide)
    return addSaturating(b, addend, math::RoundEvenOp::create(b, y), code,
                         range);
  if (packs) {
    if (maySeeHuge)
      y = b.select(b.lt(y, 512), y, 512);
    return packToByte(b, y, addend, code, range, /*takesAny=*/false);
  }
  // The bounds are integers, so clamping before rounding changes nothing.
  auto getBound = [&](int64_t bound) {
    return b.toF32(b.sub(b.constant(integer, bound), addend));
  };
  Value least = getBound(range.min), most = getBound(range.max);
  return b.convert(
      b.add(roundToLowBits(b, b.clampNumber(y, least, most)), addend), storage);
}

Value rowq::widenE2M1(ScalarBuilder &b, Value code) {
  SmallVector<int8_t, 16> values;
  for (int bits : llvm::seq(16)) {
    APFloat value(APFloat::Float4E2M1FN(), APInt(4, bits));
    bool losesInfo = false;
    value.convert(APFloat::Float8E5M2(), APFloat::rmTowardZero, &losesInfo);
    values.push_back(
        static_cast<int8_t>(value.bitcastToAPInt().getSExtValue()));
  }
  return b.bitcast(kernel::LookupOp::create(b, code, values),
                   b.getType<Float8E5M2Type>());
}

static Value widenHFP8(ScalarBuilder &b, const Field &field, Value stored) {
  auto bias = static_cast<int>(field.exponentBias);
  auto width = static_cast<int>(7 - field.exponentBits);
  // An exponent narrower than that of an f16 stays clear of its infinity.
  if (field.exponentBits < 5) {
    Value half = b.bitAnd(b.shl(b.convert(stored, b.getI16Type()), 10 - width),
                          INT16_MIN | 0x7f << (10 - width));
    return b.mul(b.toF32(b.bitcast(half, b.getF16Type())),
                 std::ldexp(1.0, 15 - bias));
  }
  Value bits = b.convert(stored, b.getI32Type());
  Value magnitude = b.bitAnd(bits, 0x7f);
  Value normal = b.add(b.shl(magnitude, 23 - width), (127 - bias) << 23);
  Value small = b.mul(b.toF32(magnitude), std::ldexp(1.0, 1 - bias - width));
  Value value = b.select(b.lt(magnitude, 1 << width), b.bits(small), normal);
  return b.bitcast(b.bitOr(value, b.bitAnd(bits, INT32_MIN)), b.getF32Type());
}

Value rowq::widenFloat(ScalarBuilder &b, const Field &field, Value stored) {
  if (isa<FloatType>(stored.getType()))
    return b.toF32(stored);
  Number number = field.number;
  if (number == Number::HFP8)
    return widenHFP8(b, field, stored);
  Type f32 = b.getF32Type();
  Value bits = b.convert(stored, b.getI32Type(), /*isUnsigned=*/true);
  // The least powers of two are subnormal, and so a bit of the significand.
  if (number == Number::E8M0)
    return b.select(b.lt(bits, 255),
                    b.bitcast(b.max(b.shl(bits, 23), 1 << 22), f32),
                    std::numeric_limits<double>::quiet_NaN());
  if (number == Number::HalfE8M0)
    return b.bitcast(
        b.max(b.shl(b.sub(bits, 1), 23), b.shl(b.add(bits, 1), 21)), f32);
  assert(number == Number::HalfUE4M3 && "the others have types");
  // Moved up by 7 bits, an e4m3 without its NaN is the f16 2^8 times smaller.
  Value half = b.convert(b.shl(b.bitAnd(bits, 0x7f), 7), b.getI16Type());
  return b.select(b.bitNot(b.eq(bits, 0x7f)),
                  b.mul(b.toF32(b.bitcast(half, b.getF16Type())), 128), 0);
}

Value rowq::dequantize(ScalarBuilder &b, CodeType code, Value stored,
                       Value scale, Value zeroPoint) {
  if (code == CodeType::E2M1)
    stored = widenE2M1(b, b.bitAnd(stored, 15));
  Value x = b.toF32(stored, isUnsigned(code));
  if (zeroPoint) {
    bool unsignedZero = isUnsignedZeroPoint(zeroPoint, code);
    if (stored.getType().isInteger(32) && zeroPoint.getType().isInteger()) {
      Value wide = b.convert(stored, b.getI64Type(), isUnsigned(code));
      x = b.toF32(
          b.sub(wide, b.convert(zeroPoint, b.getI64Type(), unsignedZero)));
    } else {
      x = b.sub(x, b.toF32(zeroPoint, unsignedZero));
    }
  }
  return b.mul(x, b.toF32(scale));
}

Value rowq::applyParams(ScalarBuilder &b, const Layout &layout, Value x,
                        Value scale, Value bias, Type roundTo) {
  auto round = [&](Value y, Type type) {
    return type ? b.toF32(b.convert(y, type)) : y;
  };
  if (layout.rounding) {
    Type type = Field{*layout.rounding}.getStorageType(b.getContext());
    x = round(b.add(round(b.mul(x, scale), type), bias), type);
  } else if (scale) {
    x = bias ? b.fma(x, scale, bias) : b.mul(x, scale);
  }
  return round(x, roundTo);
}
