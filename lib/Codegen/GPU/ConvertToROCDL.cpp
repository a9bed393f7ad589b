//===- ConvertToROCDL.cpp - Kernels to ROCDL, with no device library ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's pass turns math into calls of OCML, which comes only with ROCm.
// This one uses the same patterns, but prefers LLVM's intrinsics:
//
//   math.floor %x   ->   llvm.intr.floor(%x), not a call of @__ocml_floor_f32
//
//===----------------------------------------------------------------------===//

#include "mlir/Conversion/AMDGPUToROCDL/AMDGPUToROCDL.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/AMDGPU/Utils/Chipset.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CONVERTTOROCDLPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// LLVM 22 crashes on a select of two i32 whose sign bits were just masked. The
/// chip selects one register at a time anyway, so splitting costs nothing.
struct SplitSelect : OpRewritePattern<arith::SelectOp> {
  explicit SplitSelect(MLIRContext *context)
      : OpRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(arith::SelectOp op,
                                PatternRewriter &rewriter) const override {
    auto type = dyn_cast<VectorType>(op.getType());
    if (!type || type.getRank() != 1 || !type.getElementType().isIntOrFloat() ||
        type.getElementTypeBitWidth() != 32)
      return rewriter.notifyMatchFailure(op, "not of a vector of registers");
    ScalarBuilder b(op, rewriter.getListener());
    Values results;
    for (int64_t i : llvm::seq(type.getNumElements())) {
      Values own = llvm::map_to_vector(op.getOperands(), [&](Value x) -> Value {
        return isa<VectorType>(x.getType()) ? vector::ExtractOp::create(b, x, i)
                                            : x;
      });
      results.push_back(arith::SelectOp::create(b, own[0], own[1], own[2]));
    }
    rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, results);
    return success();
  }
};

struct ConvertToROCDL : rowq::impl::ConvertToROCDLPassBase<ConvertToROCDL> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<amdgpu::Chipset> chipset = amdgpu::Chipset::parse(chip);
    if (failed(chipset)) {
      getOperation()->emitError("expected an AMD chip such as gfx942, got '")
          << chip << "'";
      return signalPassFailure();
    }
    LLVMTypeConverter types(&getContext());
    amdgpu::populateCommonGPUTypeAndAttributeConversions(types);
    RewritePatternSet patterns(&getContext());
    populateGpuToROCDLConversionPatterns(types, patterns,
                                         gpu::amd::Runtime::HIP, *chipset);
    // With more benefit, LLVM's intrinsics win over calls to OCML.
    populateMathToLLVMConversionPatterns(types, patterns,
                                         /*approximateLog1p=*/true,
                                         /*benefit=*/2);
    patterns.add<SplitSelect>(&getContext());
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
    populateVectorToLLVMConversionPatterns(types, patterns);
    ub::populateUBToLLVMConversionPatterns(types, patterns);

    LLVMConversionTarget target(getContext());
    target.addLegalDialect<ROCDL::ROCDLDialect>();
    target.addLegalOp<gpu::GPUModuleOp>();
    if (failed(
            applyFullConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
