//===- OptimizeForCPU.cpp - Instructions that LLVM would not find ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Common/Conversions.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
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
struct ConvertByPermute : RewritePattern {
  ConvertByPermute(MLIRContext *context, int64_t width)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        width(width) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    std::optional<Conversion> conversion = Conversion::match(op);
    if (!conversion || conversion->isSigned)
      return rewriter.notifyMatchFailure(op, "does not convert unsigned codes");
    auto type = VectorType::get({width}, rewriter.getF32Type());
    auto field = conversion->source.getDefiningOp<arith::AndIOp>();
    APInt mask;
    if (op->getResult(0).getType() != type || !field ||
        !matchPattern(field.getRhs(), m_ConstantInt(&mask)) ||
        mask.getBitWidth() != 32 || mask.uge(width))
      return rewriter.notifyMatchFailure(op, "not a register of small fields");

    auto values = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
      return static_cast<float>((i & mask.getSExtValue()) - conversion->excess);
    });
    Value table = arith::ConstantOp::create(
        rewriter, op->getLoc(), DenseElementsAttr::get(type, ArrayRef(values)));
    rewriter.replaceOpWithNewOp<LLVM::CallIntrinsicOp>(
        op, type,
        rewriter.getStringAttr(width == 16 ? "llvm.x86.avx512.permvar.sf.512"
                                           : "llvm.x86.avx2.permps"),
        ValueRange{table, field.getLhs()});
    return success();
  }

  int64_t width;
};

/// Looks 16 bytes up at once, with the list in a register.
struct LookUpByShuffle : OpRewritePattern<kernel::LookupOp> {
  LookUpByShuffle(MLIRContext *context, StringRef intrinsic)
      : OpRewritePattern(context), intrinsic(intrinsic) {}

  LogicalResult matchAndRewrite(kernel::LookupOp op,
                                PatternRewriter &rewriter) const override {
    constexpr int64_t kBytes = 16;
    auto type = dyn_cast<VectorType>(op.getType());
    if (!type || type.getRank() != 1)
      return rewriter.notifyMatchFailure(op, "not a vector of rank 1");
    ScalarBuilder b(op, rewriter.getListener());
    auto whole = VectorType::get({kBytes}, b.getI8Type());
    Value list = arith::ConstantOp::create(
        b, DenseElementsAttr::get(whole, op.getValues()));
    int64_t count = type.getNumElements();
    Value result = op.getSource();
    for (int64_t first = 0; first < count; first += kBytes) {
      // The elements from `first` on go into a register, and come back to their
      // places among the others.
      SmallVector<int64_t> taken(kBytes, vector::ShuffleOp::kPoisonIndex);
      auto merged = llvm::to_vector(llvm::seq(count));
      for (int64_t i : llvm::seq(std::min(kBytes, count - first))) {
        taken[i] = first + i;
        merged[first + i] = count + i;
      }
      Value indices =
          vector::ShuffleOp::create(b, op.getSource(), op.getSource(), taken);
      Value found =
          LLVM::CallIntrinsicOp::create(b, whole, b.getStringAttr(intrinsic),
                                        ValueRange{list, indices})
              .getResult(0);
      result = vector::ShuffleOp::create(b, result, found, merged);
    }
    rewriter.replaceOp(op, result);
    return success();
  }

  StringRef intrinsic;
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
    if (cpu->hasFeature("ssse3"))
      patterns.add<LookUpByShuffle>(&getContext(),
                                    "llvm.x86.ssse3.pshuf.b.128");
    if (cpu->hasFeature("neon"))
      patterns.add<LookUpByShuffle>(&getContext(), "llvm.aarch64.neon.tbl1");
    populateExpandLookupPatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
