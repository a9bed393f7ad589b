//===- ExpandFloats.cpp - Conversions that targets lack -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM has no fp8 types, so a conversion that no instruction has taken by now
// is spelled on the bits. An e5m2, for one, is the high byte of an f16:
//
//   %y = arith.extf %x : f8E5M2 to f32
// ->
//   %half = arith.bitcast (arith.shli %bits, 8) : i16 to f16
//   %y = arith.extf %half : f16 to f32
//
// Narrowing lets an addition of floats do the rounding. Nothing branches, so
// the same ops serve scalars and vectors.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_EXPANDFLOATSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static bool isFp8(Value value) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(value));
}

/// Goes by way of f16, which every target widens in one instruction.
static Value decode(ScalarBuilder &b, Value fp8) {
  Value word = b.convert(b.bits(fp8), b.getI16Type());
  if (isa<Float8E5M2Type>(getElementTypeOrSelf(fp8)))
    return b.toF32(b.bitcast(b.shl(word, 8), b.getF16Type()));

  // With a zero above its exponent, e4m3 is the f16 that is 2^8 times smaller.
  // That bit starts as a copy of the sign, which adding one to the code flips
  // just when the code is NaN.
  constexpr int kTopExponentBit = 0x4000;
  Value half = b.shl(word, 7);
  half = b.bitXor(half, b.bitAnd(b.add(half, 0x80), kTopExponentBit));
  // The product is exact, so it may merge with a sum that allows that.
  Value small = b.toF32(b.bitcast(half, b.getF16Type()));
  return arith::MulFOp::create(b, small, b.constant(small.getType(), 256),
                               arith::FastMathFlags::contract);
}

/// Rounds the f32 `x` to `type`. What is too large either saturates or becomes
/// the code after the largest, which is NaN or infinity.
static Value encode(ScalarBuilder &b, Value x, FloatType type, bool saturate) {
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  int64_t mantissaBits = type.getFPMantissaWidth() - 1;
  int64_t dropped = 23 - mantissaBits;
  int64_t leastExponent =
      int64_t{127 + APFloat::semanticsMinExponent(semantics)} << 23;
  int64_t limit =
      llvm::bit_cast<int32_t>(APFloat::getLargest(semantics).convertToFloat()) +
      (saturate ? 0 : int64_t{1} << dropped);

  Value bits = b.bits(x);
  Value magnitude = b.min(b.bitAnd(bits, INT32_MAX), limit);
  Value exponent = b.max(b.bitAnd(magnitude, 0x7f800000), leastExponent);
  // Adding a power of two whose last place is the code's does the rounding, and
  // leaves the code's significand in the low bits of the sum.
  Value power = b.bitcast(b.add(exponent, dropped << 23), b.getF32Type());
  Value significand =
      b.bits(b.add(b.bitcast(magnitude, b.getF32Type()), power));
  Value code =
      b.add(significand, b.shr(b.sub(exponent, leastExponent), dropped));
  code = b.bitOr(code, b.bitAnd(b.shr(bits, 24), 0x80));
  code = b.select(b.bitNot(b.isNaN(x)), code, 0x7f);
  return b.bitcast(b.convert(code, b.getI8Type()), type);
}

static LogicalResult expandToByte(kernel::ToByteOp op,
                                  PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()))
    return rewriter.notifyMatchFailure(op, "not a scalar or vector");
  ScalarBuilder b(op, rewriter.getListener());
  Value zero = b.toF32(op.getZero());
  Value least =
      b.sub(b.constant(zero.getType(), op.getIsUnsigned() ? 0 : -128), zero);
  Value source = op.getSource();
  if (op.getTakesAny())
    source = b.select(b.bitNot(b.isNaN(source)), source, 0);
  // Floats near 1.5 * 2^23 are one apart, so the addition does the rounding.
  Value rounded =
      b.add(b.clampNumber(source, least, b.add(least, 255)), 0x1.8p23);
  Value byte = b.convert(b.bits(rounded), b.getI8Type());
  rewriter.replaceOp(op, b.add(byte, b.convert(op.getZero(), b.getI8Type())));
  return success();
}

namespace {
struct ExpandExtF : OpRewritePattern<arith::ExtFOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(arith::ExtFOp op,
                                PatternRewriter &rewriter) const override {
    if (!isFp8(op.getIn()) || isa<TensorType>(op.getType()))
      return rewriter.notifyMatchFailure(op, "not a scalar or vector of fp8");
    ScalarBuilder b(op, rewriter.getListener());
    rewriter.replaceOp(op, b.convert(decode(b, op.getIn()),
                                     getElementTypeOrSelf(op.getType())));
    return success();
  }
};

template <typename Op>
struct ExpandNarrowing : OpRewritePattern<Op> {
  using OpRewritePattern<Op>::OpRewritePattern;
  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    Value source = op->getOperand(0);
    if (!isFp8(op.getResult()) || isa<TensorType>(op.getType()))
      return rewriter.notifyMatchFailure(op, "not a scalar or vector of fp8");
    if (getElementTypeOrSelf(source).getIntOrFloatBitWidth() > 32)
      return rewriter.notifyMatchFailure(op, "would round twice");
    if constexpr (std::is_same_v<Op, arith::TruncFOp>)
      if (op.getRoundingmode())
        return rewriter.notifyMatchFailure(op, "has a rounding mode");
    ScalarBuilder b(op, rewriter.getListener());
    rewriter.replaceOp(
        op, encode(b, b.toF32(source),
                   cast<FloatType>(getElementTypeOrSelf(op.getType())),
                   /*saturate=*/std::is_same_v<Op, kernel::ToFp8Op>));
    return success();
  }
};

struct ExpandFloats : rowq::impl::ExpandFloatsPassBase<ExpandFloats> {
  using Base::Base;
  void runOnOperation() override {
    RewritePatternSet bytes(&getContext());
    populateExpandFp8Patterns(bytes);
    populateExpandToBytePatterns(bytes);
    walkAndApplyPatterns(getOperation(), std::move(bytes));
    if (!bf16)
      return;
    // x86 has an instruction that narrows to bf16, but it flushes subnormals.
    RewritePatternSet brain(&getContext());
    arith::populateExpandBFloat16Patterns(brain);
    walkAndApplyPatterns(getOperation(), std::move(brain));
  }
};
} // namespace

void rowq::populateExpandFp8Patterns(RewritePatternSet &patterns) {
  patterns.add<ExpandExtF, ExpandNarrowing<arith::TruncFOp>,
               ExpandNarrowing<kernel::ToFp8Op>>(patterns.getContext());
}

void rowq::populateExpandToBytePatterns(RewritePatternSet &patterns) {
  patterns.add(expandToByte);
}
