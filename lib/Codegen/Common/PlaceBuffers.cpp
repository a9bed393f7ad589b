//===- PlaceBuffers.cpp - Where results and temporaries live --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Bufferization allocates each result. The caller has a buffer for it already,
// which takes the allocation's place, so that the result is never copied:
//
//   func.func @f() -> memref<8xf32> {
//     %y = memref.alloc()
//     linalg.fill outs(%y)
//     return %y
//   }
// ->
//   func.func @f(%y: memref<8xf32>) { linalg.fill outs(%y) }
//
// Only a result that is no allocation of its own, such as an argument or a
// repeat of another result, needs a copy.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_PLACEBUFFERSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

/// The allocation in the entry block that `buffer` views whole, or null.
static memref::AllocOp findAllocation(Value buffer) {
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                         memref::ExpandShapeOp>(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  return alloc && alloc.getType().getLayout().isIdentity() ? alloc
                                                           : memref::AllocOp();
}

/// Views `buffer` in the shape of `alloc`, which has as many elements.
static Value viewLike(Value buffer, memref::AllocOp alloc) {
  if (buffer.getType() == alloc.getType() && alloc.getType().getRank() <= 1)
    return buffer;
  ScalarBuilder b(alloc);
  SmallVector<OpFoldResult> sizes = alloc.getMixedSizes(),
                            strides(sizes.size());
  SmallVector<int64_t> known = alloc.getType().getStridesAndOffset().first;
  Value stride = b.index(1);
  for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
    strides[dim] = ShapedType::isStatic(known[dim])
                       ? OpFoldResult(b.getIndexAttr(known[dim]))
                       : stride;
    stride = b.mul(stride, b.index(sizes[dim]));
  }
  return memref::ReinterpretCastOp::create(b, alloc.getType(), buffer,
                                           b.getIndexAttr(0), sizes, strides);
}

static void turnResultsIntoArguments(func::FuncOp func) {
  Block &body = func.front();
  Operation *terminator = body.getTerminator();
  OpBuilder b(terminator);
  for (OpOperand &result : terminator->getOpOperands()) {
    auto type = cast<MemRefType>(result.get().getType());
    Value buffer = body.addArgument(
        MemRefType::get(type.getShape(), type.getElementType()), func.getLoc());
    if (memref::AllocOp alloc = findAllocation(result.get())) {
      alloc.replaceAllUsesWith(viewLike(buffer, alloc));
      alloc.erase();
    } else {
      memref::CopyOp::create(b, terminator->getLoc(), result.get(), buffer);
    }
  }
  terminator->setOperands({});
  func.removeArgAttrsAttr();
  func.setType(b.getFunctionType(body.getArgumentTypes(), {}));
}

/// Gives each task one copy of each of its small temporaries, whatever loop
/// they are in.
static void moveToStack(Block &task) {
  constexpr int64_t kMostElements = 8192;
  task.walk([&](memref::AllocOp alloc) {
    if (!alloc.getType().hasStaticShape() ||
        alloc.getType().getNumElements() > kMostElements)
      return;
    auto b = OpBuilder::atBlockBegin(&task);
    alloc->replaceAllUsesWith(memref::AllocaOp::create(
        b, alloc.getLoc(), alloc.getType(), alloc.getAlignmentAttr()));
    alloc.erase();
  });
}

namespace {
struct PlaceBuffers : rowq::impl::PlaceBuffersPassBase<PlaceBuffers> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (auto func : module.getOps<func::FuncOp>())
      if (func->hasAttr(kEntryAttr))
        turnResultsIntoArguments(func);

    for (Operation *op : kernel::getKernels(module))
      moveToStack(op->getRegion(0).front());

    // Most modules allocate nothing now, and are spared the time.
    auto isTemporary = [](memref::AllocOp) { return WalkResult::interrupt(); };
    if (module.walk(isTemporary).wasInterrupted()) {
      OpPassManager pipeline(ModuleOp::getOperationName());
      bufferization::buildBufferDeallocationPipeline(pipeline, {});
      if (failed(runPipeline(pipeline, module)))
        return signalPassFailure();
    }

    // A strided `memref.copy` would call a library, and on the host.
    module.walk([](memref::CopyOp copy) {
      OpBuilder b(copy);
      linalg::CopyOp::create(b, copy.getLoc(), Value(copy.getSource()),
                             Value(copy.getTarget()));
      copy.erase();
    });
  }
};
} // namespace
