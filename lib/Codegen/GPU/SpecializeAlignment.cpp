//===- SpecializeAlignment.cpp - Kernels for aligned buffers --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A GPU loads 16 bytes at once only from an address that is a multiple of 16,
// and LLVM emits such a load only if it can prove that. A fresh tensor is
// aligned but a user's slice may not be, so there are two versions of each
// kernel:
//
//   gpu.launch_func @k args(%x, %y)
// ->
//   scf.if ((address(%x) | address(%y)) % 16 == 0) {
//     gpu.launch_func @k_aligned args(%x, %y)
//   } else {
//     gpu.launch_func @k args(%x, %y)
//   }
//
// They differ only in the `llvm.align` of their arguments.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

#include <numeric>

namespace mlir::rowq {
#define GEN_PASS_DEF_SPECIALIZEALIGNMENTPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static constexpr int64_t kAlignment = 16;

static void annotateNoAlias(LLVM::LLVMFuncOp kernel) {
  for (auto [i, type] : llvm::enumerate(kernel.getArgumentTypes()))
    if (isa<LLVM::LLVMPointerType>(type))
      kernel.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(),
                        UnitAttr::get(kernel.getContext()));
}

/// A buffer's descriptor is two pointers, an offset, the sizes and the strides.
static unsigned countArguments(Type operand) {
  auto type = dyn_cast<MemRefType>(operand);
  return type ? 3 + (2 * type.getRank()) : 1;
}

/// Says that the buffers among `operands` are aligned. LLVM may widen a load to
/// a whole aligned word, so a static buffer claims only what divides its size.
static void annotateAlignment(LLVM::LLVMFuncOp kernel, TypeRange operands) {
  unsigned position = 0;
  for (Type operand : operands) {
    if (auto type = dyn_cast<MemRefType>(operand)) {
      int64_t alignment = kAlignment;
      if (type.hasStaticShape() && type.getElementType().isIntOrFloat()) {
        int64_t bytes = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
        alignment = std::gcd(alignment, bytes * type.getNumElements());
      }
      kernel.setArgAttr(position + 1, LLVM::LLVMDialect::getAlignAttrName(),
                        Builder(kernel).getI64IntegerAttr(alignment));
    }
    position += countArguments(operand);
  }
}

/// Whether none of `buffers` that is written can overlap another. The runtime
/// checks that for the arguments of an entry point.
static bool areDistinct(ValueRange buffers) {
  SmallPtrSet<Value, 8> roots;
  return llvm::all_of(buffers, [&](Value root) {
    while (auto view = root.getDefiningOp<ViewLikeOpInterface>())
      root = view.getViewSource();
    return roots.insert(root).second &&
           (root.getDefiningOp<memref::AllocOp>() ||
            (isa<BlockArgument>(root) &&
             root.getParentBlock()->getParentOp()->hasAttr(kEntryAttr)));
  });
}

static void specialize(gpu::LaunchFuncOp launch, LLVM::LLVMFuncOp kernel,
                       SymbolTable &kernels) {
  unsigned numArguments = 0;
  for (Type operand : launch.getKernelOperands().getTypes())
    numArguments += countArguments(operand);
  // Another calling convention is left as it is.
  if (numArguments != kernel.getNumArguments())
    return;

  ScalarBuilder b(launch);
  Values buffers =
      llvm::filter_to_vector(launch.getKernelOperands(), [](Value v) {
        return isa<MemRefType>(v.getType());
      });
  // This lets loads pass stores, and use the read-only cache.
  if (areDistinct(buffers))
    annotateNoAlias(kernel);

  LLVM::LLVMFuncOp aligned = kernel.clone();
  aligned.setName((kernel.getName() + "_aligned").str());
  kernels.insert(aligned);
  annotateAlignment(aligned, launch.getKernelOperands().getTypes());

  Value bits = b.index(0);
  for (Value buffer : buffers)
    bits = b.bitOr(
        bits,
        memref::ExtractAlignedPointerAsIndexOp::create(b, buffer).getResult());
  auto launchOf = [&](LLVM::LLVMFuncOp version) {
    cast<gpu::LaunchFuncOp>(b.clone(*launch))
        .setKernelAttr(SymbolRefAttr::get(launch.getKernelModuleName(),
                                          SymbolRefAttr::get(version)));
    return Values();
  };
  b.branch(
      b.eq(b.rem(bits, kAlignment), 0), [&] { return launchOf(aligned); },
      [&] { return launchOf(kernel); });
  launch.erase();
}

namespace {
struct SpecializeAlignment
    : rowq::impl::SpecializeAlignmentPassBase<SpecializeAlignment> {
  void runOnOperation() override {
    SmallVector<gpu::LaunchFuncOp> launches;
    getOperation().walk([&](gpu::LaunchFuncOp op) { launches.push_back(op); });
    SymbolTableCollection tables;
    for (gpu::LaunchFuncOp launch : launches)
      if (auto kernel = tables.lookupSymbolIn<LLVM::LLVMFuncOp>(
              getOperation(), launch.getKernel()))
        specialize(launch, kernel,
                   tables.getSymbolTable(kernel->getParentOp()));
  }
};
} // namespace
