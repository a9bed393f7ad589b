//===- TensorCores.cpp - NVVM for products on tensor cores ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "rowq/Kernel/KernelOps.h"

using namespace mlir;
using namespace mlir::rowq;

static Value getPosition(ImplicitLocOpBuilder &b, int64_t at) {
  return LLVM::ConstantOp::create(b, b.getI32Type(), at);
}

static SmallVector<Value> getElements(ImplicitLocOpBuilder &b, Value vector) {
  int64_t count = cast<VectorType>(vector.getType()).getNumElements();
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t at) -> Value {
    return LLVM::ExtractElementOp::create(b, vector, getPosition(b, at));
  });
}

namespace {
struct ConvertMma : ConvertOpToLLVMPattern<kernel::MmaOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(kernel::MmaOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!isa<VectorType>(op.getType()))
      return rewriter.notifyMatchFailure(op, "not on vectors");
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    auto getWords = [&](Value halves) {
      return getElements(
          b, LLVM::BitcastOp::create(b, VectorType::get({2}, b.getI32Type()),
                                     halves));
    };
    SmallVector<Value> upper = getWords(adaptor.getUpper()),
                       lower = getWords(adaptor.getLower());
    SmallVector<Value> query = getWords(adaptor.getQuery()),
                       sums = getElements(b, adaptor.getSums());
    Type fields = LLVM::LLVMStructType::getLiteral(
        getContext(), llvm::to_vector(ValueRange(sums).getTypes()));
    Value product = NVVM::MmaOp::create(
        b, fields, ValueRange{upper[0], lower[0], upper[1], lower[1]}, query,
        sums, ArrayRef<int64_t>{16, 8, 16}, std::nullopt, std::nullopt,
        std::array{NVVM::MMATypes::bf16, NVVM::MMATypes::bf16},
        std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
    Value result = adaptor.getSums();
    for (int64_t at : llvm::seq<int64_t>(llvm::range_size(sums))) {
      Value sum = LLVM::ExtractValueOp::create(b, product, at);
      result =
          LLVM::InsertElementOp::create(b, result, sum, getPosition(b, at));
    }
    rewriter.replaceOp(op, result);
    return success();
  }
};

struct ConvertFetch : ConvertOpToLLVMPattern<kernel::FetchOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(kernel::FetchOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Value target =
        getStridedElementPtr(rewriter, op.getLoc(), op.getTarget().getType(),
                             adaptor.getTarget(), adaptor.getAt());
    target = LLVM::PtrToIntOp::create(rewriter, op.getLoc(),
                                      rewriter.getI32Type(), target);
    // A table is read once, so it leaves the first-level cache to the queries.
    // The rest of a line is needed next, and is cheaper to bring in with it.
    // NVVM's own op cannot ask for that.
    rewriter.replaceOpWithNewOp<LLVM::InlineAsmOp>(
        op, TypeRange(),
        ValueRange{target, adaptor.getAddress(), adaptor.getCount()},
        "cp.async.cg.shared.global.L2::128B [$0], [$1], 16, $2;",
        "r,l,r,~{memory}", /*has_side_effects=*/true, /*is_align_stack=*/false,
        LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
    return success();
  }
};

struct ConvertAwait : ConvertOpToLLVMPattern<kernel::AwaitOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(kernel::AwaitOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    NVVM::CpAsyncCommitGroupOp::create(rewriter, op.getLoc());
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncWaitGroupOp>(op, op.getPending());
    return success();
  }
};
} // namespace

void rowq::populateTensorCorePatterns(const LLVMTypeConverter &types,
                                      RewritePatternSet &patterns) {
  patterns.add<ConvertAwait, ConvertFetch, ConvertMma>(types);
}
