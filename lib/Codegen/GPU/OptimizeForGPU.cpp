//===- OptimizeForGPU.cpp - Conversions and math for GPUs -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_OPTIMIZEFORGPUPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

/// Applies `convert` to each pair of elements of `source`, and gathers the two
/// values that it gives into one of type `type`. A lone element pairs with
/// itself.
static Value mapPairs(ScalarBuilder &b, Value source, Type type,
                      function_ref<Value(Value)> convert) {
  Values elements = {source}, results;
  if (isa<VectorType>(source.getType()))
    elements = vector::ToElementsOp::create(b, source).getElements();
  auto pairType = VectorType::get({2}, getElementTypeOrSelf(source));
  for (size_t i = 0; i < elements.size(); i += 2) {
    Value second = elements[std::min(i + 1, elements.size() - 1)];
    Value pair = vector::FromElementsOp::create(
        b, pairType, ValueRange{elements[i], second});
    llvm::append_range(
        results, vector::ToElementsOp::create(b, convert(pair)).getElements());
  }
  results.resize(elements.size());
  if (isa<VectorType>(type))
    return vector::FromElementsOp::create(b, type, results);
  return results.front();
}

/// The name of a pair of `value`'s elements in NVVM's intrinsics, if it has
/// one.
static StringRef getPairName(Value value) {
  Type type = getElementTypeOrSelf(value);
  return isa<Float8E4M3FNType>(type) ? "e4m3x2"
         : isa<Float8E5M2Type>(type) ? "e5m2x2"
                                     : "";
}

static Value callNVVM(ScalarBuilder &b, const Twine &name, Type type,
                      ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(
             b, type, b.getStringAttr("llvm.nvvm." + name), operands)
      .getResult(0);
}

namespace {
struct EncodeFp8InHardware : OpRewritePattern<kernel::ToFp8Op> {
  using Base::Base;
  LogicalResult matchAndRewrite(kernel::ToFp8Op op,
                                PatternRewriter &rewriter) const override {
    ScalarBuilder b(op, rewriter.getListener());
    auto encode = [&](Value pair) -> Value {
      ValueRange x = vector::ToElementsOp::create(b, pair).getElements();
      Value word = callNVVM(b, "ff.to." + getPairName(op) + ".rn",
                            b.getI16Type(), {x[1], x[0]});
      return LLVM::BitcastOp::create(b, VectorType::get({2}, b.getI8Type()),
                                     word);
    };
    Value bytes =
        mapPairs(b, op.getSource(),
                 withElementType(op.getType(), b.getI8Type()), encode);
    rewriter.replaceOp(op,
                       b.bitcast(bytes, getElementTypeOrSelf(op.getType())));
    return success();
  }
};

struct DecodeFp8InHardware : OpRewritePattern<arith::ExtFOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(arith::ExtFOp op,
                                PatternRewriter &rewriter) const override {
    StringRef name = getPairName(op.getIn());
    if (name.empty())
      return rewriter.notifyMatchFailure(op, "not from fp8");
    ScalarBuilder b(op, rewriter.getListener());
    auto decode = [&](Value pair) {
      Value word = LLVM::BitcastOp::create(b, b.getI16Type(), pair);
      return callNVVM(b, name + ".to.f16x2.rn",
                      VectorType::get({2}, b.getF16Type()), word);
    };
    Value halves =
        mapPairs(b, b.bits(op.getIn()),
                 withElementType(op.getType(), b.getF16Type()), decode);
    rewriter.replaceOp(op,
                       b.convert(halves, getElementTypeOrSelf(op.getType())));
    return success();
  }
};

/// Converts a small integer by placing it in the significand of 2^23 and
/// subtracting that, since the conversion unit is several times slower.
template <typename Op>
struct ConvertBySubtraction : OpRewritePattern<Op> {
  using OpRewritePattern<Op>::OpRewritePattern;
  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    constexpr bool kIsSigned = std::is_same_v<Op, arith::SIToFPOp>;
    Value source = op.getIn();
    unsigned bits = getElementTypeOrSelf(source).getIntOrFloatBitWidth();
    APInt mask;
    if (!kIsSigned &&
        matchPattern(source, m_Op<arith::AndIOp>(matchers::m_Any(),
                                                 m_ConstantInt(&mask))))
      bits = mask.getActiveBits();
    if (bits > 16 || !getElementTypeOrSelf(op.getType()).isF32())
      return rewriter.notifyMatchFailure(op, "not from a small integer to f32");

    ScalarBuilder b(op, rewriter.getListener());
    int64_t excess = kIsSigned ? int64_t{1} << (bits - 1) : 0;
    Value word = b.convert(b.bitXor(source, excess), b.getI32Type(),
                           /*isUnsigned=*/true);
    Value biased = b.bitcast(b.bitOr(word, 0x4b000000), b.getF32Type());
    rewriter.replaceOp(op, b.sub(biased, 0x1p23 + static_cast<double>(excess)));
    return success();
  }
};

struct OptimizeForGPU : rowq::impl::OptimizeForGPUPassBase<OptimizeForGPU> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> gpu = parseTarget(getOperation(), target);
    if (failed(gpu))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    if (gpu->kind != Target::Kind::ROCm)
      patterns.add<ConvertBySubtraction<arith::UIToFPOp>,
                   ConvertBySubtraction<arith::SIToFPOp>>(&getContext());
    if (gpu->kind == Target::Kind::CUDA && gpu->generation >= 89)
      patterns.add<EncodeFp8InHardware, DecodeFp8InHardware>(&getContext());
    // No vendor's math library is linked.
    populateMathPolynomialApproximationPatterns(patterns);
    math::populateExpansionPatterns(patterns, {"rsqrt", "powf", "fpowi"});
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));

    WalkResult walk = getOperation()->walk([](Operation *op) -> WalkResult {
      bool needsLibrary =
          isa<arith::RemFOp>(op) ||
          (isa<math::MathDialect>(op->getDialect()) &&
           !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
                math::CountLeadingZerosOp, math::CtPopOp, math::FloorOp,
                math::FmaOp, math::RoundEvenOp, math::RoundOp, math::SqrtOp,
                math::TruncOp>(op));
      if (needsLibrary)
        return op->emitOpError("is not available on GPUs for ")
               << op->getResult(0).getType();
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
