//===- OptimizeForCPU.cpp - Instructions that LLVM would not find ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_OPTIMIZEFORCPUPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// Converts a masked field to f32 by indexing a register of all its values. The
/// permute ignores high bits, so one instruction does the work of two.
struct ConvertByPermute : OpRewritePattern<arith::UIToFPOp> {
  ConvertByPermute(MLIRContext *context, int64_t width)
      : OpRewritePattern(context), width(width) {}

  LogicalResult matchAndRewrite(arith::UIToFPOp op,
                                PatternRewriter &rewriter) const override {
    auto type = VectorType::get({width}, rewriter.getF32Type());
    auto field = op.getIn().getDefiningOp<arith::AndIOp>();
    APInt mask;
    if (op.getType() != type || !field ||
        !matchPattern(field.getRhs(), m_ConstantInt(&mask)) ||
        mask.getBitWidth() != 32 || mask.uge(width))
      return rewriter.notifyMatchFailure(op, "not a register of small fields");

    auto values = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
      return static_cast<float>(i & mask.getSExtValue());
    });
    Value table = arith::ConstantOp::create(
        rewriter, op.getLoc(), DenseElementsAttr::get(type, ArrayRef(values)));
    rewriter.replaceOpWithNewOp<LLVM::CallIntrinsicOp>(
        op, type,
        rewriter.getStringAttr(width == 16 ? "llvm.x86.avx512.permvar.sf.512"
                                           : "llvm.x86.avx2.permps"),
        ValueRange{table, field.getLhs()});
    return success();
  }

  int64_t width;
};

/// A branch that carries vectors skips a bag's row. Saying that this is rare
/// keeps the loop over rows in a straight line.
struct ExpectValidRows : OpRewritePattern<scf::IfOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(scf::IfOp op,
                                PatternRewriter &rewriter) const override {
    if (llvm::none_of(op.getResultTypes(), llvm::IsaPred<VectorType>))
      return rewriter.notifyMatchFailure(op, "carries no vector");
    ScalarBuilder b(op, rewriter.getListener());
    Value expected = LLVM::ExpectOp::create(b, op.getCondition(),
                                            b.constant(b.getI1Type(), 1));
    rewriter.modifyOpInPlace(op,
                             [&] { op.getConditionMutable().set(expected); });
    return success();
  }
};

struct OptimizeForCPU : rowq::impl::OptimizeForCPUPassBase<OptimizeForCPU> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> cpu = parseTarget(getOperation(), target);
    if (failed(cpu))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    patterns.add<ExpectValidRows>(&getContext());
    if (cpu->hasFeature("avx512f"))
      patterns.add<ConvertByPermute>(&getContext(), 16);
    if (cpu->hasFeature("avx2"))
      patterns.add<ConvertByPermute>(&getContext(), 8);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
