//===- MulFormulas.cpp - The arithmetic of mul and mul_scalar -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MulFormulas.h"

#include "Formulas.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// One side of a product: a code less its zero point.
struct Factor {
  Value stored, zero;
};

/// The operands of `rowq.mul`.
enum : uint8_t {
  Lhs,
  LhsScale,
  LhsZero,
  Rhs,
  RhsScale,
  RhsZero,
  OutScale,
  OutZero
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

/// The multiplier, within ±`most`. Any that saturates a product of 1 gives the
/// same codes as a greater one, and with a finite one no product is NaN.
static Value getMultiplier(TileBuilder &b, ArrayRef<Value> v, double most) {
  Value one = b.constant(b.getF32Type(), 1);
  Value multiplier = b.mul(b.mul(b.toF32(v[LhsScale]), b.toF32(v[RhsScale])),
                           b.div(one, b.toF32(v[OutScale])));
  return b.select(b.bitNot(b.isNaN(multiplier)),
                  b.clamp(multiplier, -most, most), 0);
}

static constexpr double kLargest = std::numeric_limits<float>::max();

Value rowq::multiplyCodes(TileBuilder &b, MulOp op, ArrayRef<Value> v) {
  CodeType code = op.getCode();
  bool isByte = getBitWidth(code) <= 8;
  Value multiplier = getMultiplier(b, v, isByte ? 512 : kLargest);
  Value product =
      multiplyExactly(b, code, {v[Lhs], v[LhsZero]}, {v[Rhs], v[RhsZero]});
  Quantizer quantizer{code, getRange(code)};
  quantizer.maySeeNaN = false;
  quantizer.maySeeHuge = !isByte;
  Value result = quantizer.round(b, b.mul(product, multiplier), v[OutZero]);
  return op.getRelu() ? applyRelu(b, code, result, v[OutZero]) : result;
}

/// The greatest k up to 24 such that factors within 2^k give a result within
/// 2^30. It is negative if there is none.
static Value getSmallBits(TileBuilder &b, Value multiplier) {
  // The multiplier is below 2^exponent.
  Value exponent = b.sub(b.bitAnd(b.shr(b.bits(multiplier), 23), 255), 126);
  return b.min(b.shrSigned(b.sub(b.constant(b.getI32Type(), 30), exponent), 1),
               24);
}

// Factors within 2^24 are exact as f32, so their product is rounded just once.
// That is far cheaper than 64-bit integers, which only AVX-512 converts as
// vectors. With zero points and a result within 2^30, nothing wraps either.
Value rowq::multiplyTiles(TileBuilder &b, MulOp op, ArrayRef<Value> tiles) {
  auto multiplyAny = [&] {
    return Values{b.map(
        tiles, [&](ArrayRef<Value> v) { return multiplyCodes(b, op, v); })};
  };
  if (op.getCode() != CodeType::I32 || !b.getTiling().getSmallFirst())
    return multiplyAny()[0];

  Type i32 = b.getI32Type();
  Value multiplier = getMultiplier(b, tiles, kLargest);
  Value bits = getSmallBits(b, multiplier);
  // Each term is negative if it rules the small way out.
  Value veto = bits;
  for (Value zero : {tiles[LhsZero], tiles[RhsZero], tiles[OutZero]})
    veto = b.bitOr(veto, b.add(b.convert(zero, i32), 1 << 30));
  Value limit = b.shl(b.constant(i32, 1), b.max(bits, 0));

  auto center = [&](Value tile, Value zero) {
    return b.map(tile, [&](Value x) { return b.sub(x, b.convert(zero, i32)); });
  };
  Value x = center(tiles[Lhs], tiles[LhsZero]);
  Value y = center(tiles[Rhs], tiles[RhsZero]);
  Value areSmall = b.map({x, y}, [&](ArrayRef<Value> v) {
    Value first = b.add(v[0], limit);
    Value both = b.bitOr(first, b.add(v[1], limit));
    return b.eq(b.bitAnd(both, b.mul(limit, -2)), 0);
  });
  Value isSmall = b.reduce(areSmall, b.gt(veto, -1),
                           [&](Value p, Value q) { return b.bitAnd(p, q); });
  auto multiplySmall = [&] {
    return Values{b.map({x, y}, [&](ArrayRef<Value> v) {
      Value first = b.toF32(v[0]);
      Value scaled = b.mul(b.mul(first, b.toF32(v[1])), multiplier);
      Value whole = b.convert(math::RoundEvenOp::create(b, scaled), i32);
      return b.add(op.getRelu() ? b.max(whole, 0) : whole,
                   b.convert(tiles[OutZero], i32));
    })};
  };
  return b.branch(isSmall, multiplySmall, multiplyAny)[0];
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
