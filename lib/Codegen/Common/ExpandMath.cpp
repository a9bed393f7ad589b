//===- ExpandMath.cpp - Math that upstream's conversions miss -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's conversions miss some math ops, and get others wrong at the edges
// of their domains. The first kind become arithmetic or calls of libm:
//
//   %y = math.fpowi %x, 3   ->   %y = arith.mulf %x, (arith.mulf %x, %x)
//   %z = math.erf %y        ->   %z = func.call @erff(%y)
//
// The second kind matter only without libm, where a later pass turns them into
// polynomials. They keep their op, inside selects that deal with those edges.
//
//===----------------------------------------------------------------------===//

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static Value getMagnitude(ScalarBuilder &b, Value x) {
  return math::AbsFOp::create(b, x);
}

static Value copySign(ScalarBuilder &b, Value magnitude, Value sign) {
  return math::CopySignOp::create(b, magnitude, sign);
}

/// Multiplies the squares of `base` that the bits of abs(`exponent`) pick. For
/// a constant exponent, all but those products fold away.
static Value raise(ScalarBuilder &b, Value base, Value exponent) {
  Value zero = b.constant(exponent.getType(), 0);
  Value bits = b.select(b.lt(exponent, 0), b.sub(zero, exponent), exponent);
  Type type = getElementTypeOrSelf(exponent);
  Value result = b.constant(base.getType(), 1);
  for (unsigned bit :
       llvm::seq(type.isIndex() ? 64 : type.getIntOrFloatBitWidth())) {
    Value isClear = b.eq(b.bitAnd(b.shr(bits, bit), 1), 0);
    result = b.select(isClear, result, b.mul(result, base));
    base = b.mul(base, base);
  }
  return result;
}

// Each of these gets the operands of its op, with narrow floats as f32.

static Values expand(math::IsNaNOp, ScalarBuilder &b, ValueRange x) {
  return {b.isNaN(x[0])};
}

static Values expand(math::IsFiniteOp, ScalarBuilder &b, ValueRange x) {
  return {b.isFinite(x[0])};
}

static Values expand(math::IsInfOp, ScalarBuilder &b, ValueRange x) {
  return {b.eq(getMagnitude(b, x[0]), std::numeric_limits<double>::infinity())};
}

static Values expand(math::IsNormalOp op, ScalarBuilder &b, ValueRange x) {
  auto type = cast<FloatType>(getElementTypeOrSelf(op.getOperand()));
  double least =
      std::ldexp(1.0, APFloat::semanticsMinExponent(type.getFloatSemantics()));
  Value isSmall = b.lt(getMagnitude(b, x[0]), least);
  return {b.bitAnd(b.isFinite(x[0]), b.bitNot(isSmall))};
}

static Values expand(math::SincosOp, ScalarBuilder &b, ValueRange x) {
  return {math::SinOp::create(b, x[0]), math::CosOp::create(b, x[0])};
}

static Values expand(math::FPowIOp, ScalarBuilder &b, ValueRange x) {
  Value power = raise(b, x[0], x[1]);
  Value inverse = b.div(b.constant(power.getType(), 1), power);
  return {b.select(b.lt(x[1], 0), inverse, power)};
}

static Values expand(math::IPowIOp, ScalarBuilder &b, ValueRange x) {
  Value isUnit = b.bitOr(b.eq(x[0], 1), b.eq(x[0], -1));
  return {b.select(b.bitOr(b.gt(x[1], -1), isUnit), raise(b, x[0], x[1]), 0)};
}

// These keep their op, but for operands that upstream's expansion gets right.

/// It gives NaN for every negative base.
static Values expand(math::PowFOp, ScalarBuilder &b, ValueRange operands) {
  Value x = operands[0], y = operands[1];
  auto isWhole = [&](Value value) {
    return b.eq(b.createOrFold<math::FloorOp>(value), value);
  };
  Value base = getMagnitude(b, x);
  Value power = b.select(b.bitNot(b.bitOr(b.eq(base, 1), b.eq(y, 0))),
                         math::PowFOp::create(b, base, y), 1);
  Value isOdd = b.bitAnd(isWhole(y), b.bitNot(isWhole(b.mul(y, 0.5))));
  Value isReal =
      b.bitOr(isWhole(y), b.bitNot(b.bitAnd(b.lt(x, 0), b.isFinite(x))));
  return {b.select(isReal, b.select(isOdd, copySign(b, power, x), power),
                   std::numeric_limits<double>::quiet_NaN())};
}

/// It gives NaN for two zeros or two infinities, and can lose the sign.
static Values expand(math::Atan2Op, ScalarBuilder &b, ValueRange operands) {
  Value y = getMagnitude(b, operands[0]), x = operands[1];
  Value one = b.constant(x.getType(), 1);
  Value isDiagonal = b.eq(y, getMagnitude(b, x));
  x = b.select(isDiagonal, copySign(b, one, x), x);
  y = b.select(b.bitAnd(isDiagonal, b.gt(y, 0)), one, y);
  return {copySign(b, math::Atan2Op::create(b, y, x), operands[0])};
}

/// It gives NaN for infinities.
static Values expand(math::CbrtOp, ScalarBuilder &b, ValueRange x) {
  return {b.select(b.isFinite(x[0]), math::CbrtOp::create(b, x[0]), x[0])};
}

namespace {
template <typename Op>
struct Expand : OpRewritePattern<Op> {
  using OpRewritePattern<Op>::OpRewritePattern;
  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    if (isa<TensorType>(op->getOperand(0).getType()))
      return rewriter.notifyMatchFailure(op, "not on scalars or vectors");
    ScalarBuilder b(op, rewriter.getListener());
    Values operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
      auto type = dyn_cast<FloatType>(getElementTypeOrSelf(x));
      return type && type.getWidth() < 32 ? b.toF32(x) : x;
    });
    Values results = expand(op, b, operands);
    for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
      result = b.convert(result, getElementTypeOrSelf(type));
    rewriter.replaceOp(op, results);
    return success();
  }
};
} // namespace

/// LLVM has no intrinsic for these. Upstream would spell the last two with
/// `exp` and `log`, which loses every digit near 0.
static LogicalResult callLibm(Operation *root) {
  ConversionTarget target(*root->getContext());
  target
      .addIllegalOp<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
                    math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>();
  target.addLegalDialect<arith::ArithDialect, func::FuncDialect,
                         vector::VectorDialect>();
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (target.isIllegal(op))
      ops.push_back(op);
  });
  RewritePatternSet patterns(root->getContext());
  populateMathToLibmConversionPatterns(patterns);
  return applyPartialConversion(ops, target, std::move(patterns));
}

namespace {
struct ExpandMath : rowq::impl::ExpandMathPassBase<ExpandMath> {
  using Base::Base;
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add<Expand<math::FPowIOp>, Expand<math::IPowIOp>,
                 Expand<math::IsFiniteOp>, Expand<math::IsInfOp>,
                 Expand<math::IsNaNOp>, Expand<math::IsNormalOp>,
                 Expand<math::SincosOp>>(&getContext());
    math::populateExpansionPatterns(patterns, {"clampf"});
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    if (!libm)
      patterns.add<Expand<math::Atan2Op>, Expand<math::CbrtOp>,
                   Expand<math::PowFOp>>(&getContext());
    walkAndApplyPatterns(getOperation(), std::move(patterns));
    if (libm && failed(callLibm(getOperation())))
      signalPassFailure();
  }
};
} // namespace
