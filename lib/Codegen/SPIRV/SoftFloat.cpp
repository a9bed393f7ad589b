//===- SoftFloat.cpp - Correctly rounded f32 ops, in integers -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Division and fma share one plan. Each operand is taken apart into a sign, an
// exponent and a significand, in which a subnormal is like any other number.
// The result's significand is worked out in integers, to 24 bits and two more:
//
//   1 fffffffffffffffffffffff h s
//
// `h` is worth half of the last place, and `s` is set if any bit below it was.
// That is all that rounding to nearest even needs, so it is done once, at the
// end. Zeros, infinities and NaN are selected afterwards, so no thread
// branches.
//
//===----------------------------------------------------------------------===//

#include "SoftFloat.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::rowq;

static constexpr int kFractionBits = 23, kBias = 127;
static constexpr int kLeadingOne = 1 << kFractionBits;
static constexpr int kInfinity = 0x7f800000, kNaN = 0x7fc00000;

static Value countLeadingZeros(ScalarBuilder &b, Value word) {
  return math::CountLeadingZerosOp::create(b, word);
}

static Value toBit(ScalarBuilder &b, Value condition, Type type) {
  return b.convert(condition, type, /*isUnsigned=*/true);
}

namespace {
/// An f32 in i32 fields. The last two hold if it is finite and not zero.
struct Fields {
  Fields(ScalarBuilder &b, Value x) {
    sign = b.bitAnd(b.bits(x), INT32_MIN);
    magnitude = b.bitAnd(b.bits(x), INT32_MAX);
    Value shift = b.max(b.sub(countLeadingZeros(b, magnitude), 8), 0);
    significand = b.bitOr(b.bitAnd(b.shl(magnitude, shift), kLeadingOne - 1),
                          kLeadingOne);
    exponent = b.sub(b.max(b.shr(magnitude, kFractionBits), 1), shift);
  }

  Value sign, magnitude;
  /// At least 2^23 and below 2^24, even for a subnormal.
  Value significand;
  /// With its bias.
  Value exponent;
};
} // namespace

/// The bits of a magnitude. `significand` has 26 bits, and is odd if any lower
/// ones were not zero.
static Value round(ScalarBuilder &b, Value significand, Value exponent) {
  Value one = b.constant(b.getI32Type(), 1);
  Value dropped =
      b.clamp(b.sub(b.constant(b.getI32Type(), 3), exponent), 2, 31);
  Value isOdd = b.bitAnd(b.shr(significand, dropped), 1);
  Value nudge = b.add(b.sub(b.shl(one, b.sub(dropped, 1)), 1), isOdd);
  // The leading one, and any carry, add to the exponent.
  Value bits = b.add(b.shl(b.sub(b.clamp(exponent, 1, 255), 1), kFractionBits),
                     b.shr(b.add(significand, nudge), dropped));
  return b.select(b.below(bits, kInfinity), bits, kInfinity);
}

Value rowq::buildExactDivision(ScalarBuilder &b, Value x, Value y) {
  Type word = b.getI32Type();
  Fields top(b, x), bottom(b, y);
  Value divisor = bottom.significand;
  Value extra = toBit(b, b.lt(top.significand, divisor), word);
  Value dividend = b.shl(top.significand, extra);
  Value exponent =
      b.add(b.sub(b.sub(top.exponent, bottom.exponent), extra), kBias);

  // Vulkan's division is within 2.5 ulp, or 5 in a quotient of 25 bits. From
  // below that, the remainder fits a word, and long division finds the rest.
  Value estimate = b.mul(b.div(b.toF32(dividend), b.toF32(divisor)), 0x1p24);
  Value quotient = b.sub(b.convert(estimate, word), 8);
  Value remainder = b.sub(b.shl(dividend, 24), b.mul(quotient, divisor));
  for (int step : {8, 4, 2, 1}) {
    Value less = b.sub(remainder, b.mul(divisor, step));
    Value isTooFar = b.lt(less, 0);
    remainder = b.select(isTooFar, remainder, less);
    quotient = b.select(isTooFar, quotient, b.add(quotient, step));
  }
  Value bits =
      round(b, b.bitOr(b.shl(quotient, 1), b.min(remainder, 1)), exponent);

  Value isZero =
      b.bitOr(b.eq(top.magnitude, 0), b.eq(bottom.magnitude, kInfinity));
  Value isInfinite =
      b.bitOr(b.eq(top.magnitude, kInfinity), b.eq(bottom.magnitude, 0));
  Value isNaN =
      b.bitOr(b.bitAnd(isZero, isInfinite),
              b.gt(b.max(top.magnitude, bottom.magnitude), kInfinity));
  bits = b.select(isZero, b.constant(word, 0), bits);
  bits = b.select(isInfinite, b.constant(word, kInfinity), bits);
  bits = b.bitOr(bits, b.bitXor(top.sign, bottom.sign));
  return b.bitcast(b.select(isNaN, b.constant(word, kNaN), bits),
                   b.getF32Type());
}

/// Shifts the i64 `x` right, and makes it odd if that loses any ones.
static Value shiftSticky(ScalarBuilder &b, Value x, Value count) {
  count = b.convert(b.min(count, 63), x.getType());
  Value kept = b.shr(x, count);
  return b.bitOr(kept,
                 toBit(b, b.bitNot(b.eq(b.shl(kept, count), x)), x.getType()));
}

Value rowq::buildExactFma(ScalarBuilder &b, Value x, Value y, Value z) {
  // Each term is an i64 in which this bit stands for 2 to its exponent.
  constexpr int kUnit = 60, kExponentOfZero = -1000;
  Type word = b.getI32Type(), wide = b.getI64Type();
  Fields left(b, x), right(b, y), addend(b, z);
  struct Summand {
    Value isZero, sign, significand, exponent;
  };
  std::array<Summand, 2> terms = {
      Summand{b.eq(b.min(left.magnitude, right.magnitude), 0),
              b.bitXor(left.sign, right.sign),
              b.shl(b.mul(b.convert(left.significand, wide),
                          b.convert(right.significand, wide)),
                    kUnit - (2 * kFractionBits)),
              b.sub(b.add(left.exponent, right.exponent), kBias)},
      Summand{b.eq(addend.magnitude, 0), addend.sign,
              b.shl(b.convert(addend.significand, wide), kUnit - kFractionBits),
              addend.exponent}};
  for (Summand &term : terms)
    term.exponent =
        b.select(term.isZero, b.constant(word, kExponentOfZero), term.exponent);
  Value exponent = b.max(terms[0].exponent, terms[1].exponent);

  Value zero = b.constant(wide, 0), sum = zero;
  for (const Summand &term : terms) {
    Value aligned =
        shiftSticky(b, b.select(term.isZero, zero, term.significand),
                    b.sub(exponent, term.exponent));
    sum =
        b.select(b.lt(term.sign, 0), b.sub(sum, aligned), b.add(sum, aligned));
  }
  Value size = b.select(b.lt(sum, 0), b.sub(zero, sum), sum);
  Value high = b.convert(b.shr(size, 32), word);
  Value zeros = b.select(b.eq(high, 0),
                         b.add(countLeadingZeros(b, b.convert(size, word)), 32),
                         countLeadingZeros(b, high));
  Value normal = b.shl(size, b.convert(b.min(zeros, 63), wide));
  Value bits = round(
      b, b.convert(shiftSticky(b, normal, b.constant(word, 64 - 26)), word),
      b.add(b.sub(exponent, zeros), 63 - kUnit));
  bits = b.bitOr(bits, b.bitAnd(b.convert(b.shr(sum, 32), word), INT32_MIN));
  bits = b.select(b.eq(sum, 0), b.bitAnd(terms[0].sign, terms[1].sign), bits);

  Value result = b.select(b.lt(addend.magnitude, kInfinity),
                          b.bitcast(bits, b.getF32Type()), z);
  return b.select(b.lt(b.max(left.magnitude, right.magnitude), kInfinity),
                  result, b.add(b.mul(x, y), z));
}

Value rowq::buildHalfBits(ScalarBuilder &b, Value x) {
  constexpr int kDropped = kFractionBits - 10;
  constexpr int kLeastNormal = (kBias - 14) << kFractionBits;
  constexpr int kOverflow = (kBias + 16) << kFractionBits;
  Type f32 = b.getF32Type();
  Value magnitude = b.bitAnd(b.bits(x), INT32_MAX);
  Value bounded = b.min(magnitude, kOverflow);
  Value exponent = b.max(b.bitAnd(bounded, kInfinity), kLeastNormal);
  // Adding a power of two whose last place is the f16's does the rounding.
  Value power = b.bitcast(b.add(exponent, kDropped << kFractionBits), f32);
  Value bits = b.add(b.bits(b.add(b.bitcast(bounded, f32), power)),
                     b.shr(b.sub(exponent, kLeastNormal), kDropped));
  bits = b.select(b.lt(magnitude, kInfinity + 1), bits, 0x7e00);
  return b.convert(b.bitOr(bits, b.bitAnd(b.shr(b.bits(x), 16), 0x8000)),
                   b.getI16Type());
}

Value rowq::buildHalfValue(ScalarBuilder &b, Value half) {
  // The distance that takes the exponent of f16's infinity to that of f32's.
  constexpr int kRaised = (255 - 31) << kFractionBits;
  Type f32 = b.getF32Type();
  Value word = b.convert(half, b.getI32Type(), /*isUnsigned=*/true);
  Value raised =
      b.add(b.shl(b.bitAnd(word, 0x7fff), kFractionBits - 10), kRaised);
  Value normal = b.mul(b.bitcast(raised, f32), 0x1p-112);
  // A subnormal has gained a leading one, and is half its size. No step here
  // has an f32 subnormal.
  Value subnormal = b.sub(b.add(normal, normal), 0x1p-14);
  Value size = b.select(b.lt(normal, 0x1p-14), subnormal, normal);
  return b.bitcast(b.bitOr(b.bits(size), b.shl(b.bitAnd(word, 0x8000), 16)),
                   f32);
}
