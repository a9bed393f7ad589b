//===- SpecializeAlignment.cpp - Kernels for aligned buffers --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_SPECIALIZEALIGNMENTPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static constexpr int64_t kAlignment = 16;

static void annotatePointers(LLVM::LLVMFuncOp kernel, StringRef name,
                             Attribute value) {
  for (auto [i, type] : llvm::enumerate(kernel.getArgumentTypes()))
    if (isa<LLVM::LLVMPointerType>(type))
      kernel.setArgAttr(i, name, value);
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
  ScalarBuilder b(launch);
  Values buffers =
      llvm::filter_to_vector(launch.getKernelOperands(), [](Value v) {
        return isa<MemRefType>(v.getType());
      });
  // This lets loads pass stores, and use the read-only cache.
  if (areDistinct(buffers))
    annotatePointers(kernel, LLVM::LLVMDialect::getNoAliasAttrName(),
                     b.getUnitAttr());

  LLVM::LLVMFuncOp aligned = kernel.clone();
  aligned.setName((kernel.getName() + "_aligned").str());
  kernels.insert(aligned);
  annotatePointers(aligned, LLVM::LLVMDialect::getAlignAttrName(),
                   b.getI64IntegerAttr(kAlignment));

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
