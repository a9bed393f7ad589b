//===- FormKernels.cpp - Kernels for the ops of other dialects ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Buffers are in device memory, so whatever touches one must run in a kernel.
// Rowq ops are kernels already. This makes the simplest correct kernel of each
// other op, with one task for each point of its parallel loops:
//
//   linalg.fill ins(%x) outs(%y : memref<4x8xf32>)
// ->
//   scf.forall (%task) in (32) { memref.store %x, %y[%task / 8, %task % 8] }
//
// A lone store or report becomes a kernel of one task. A load cannot, because
// the host would need its result.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Symbols.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_FORMKERNELSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

/// Creates a kernel of one lane per task, and moves `b` into it.
static scf::ForallOp enterKernel(ScalarBuilder &b, Value numTasks) {
  auto mapping = kernel::TasksAttr::get(b.getContext(), /*lanes=*/1,
                                        /*perThread=*/1);
  auto forall = scf::ForallOp::create(b, ArrayRef(getAsOpFoldResult(numTasks)),
                                      ValueRange(), b.getArrayAttr(mapping));
  b.setInsertionPointToStart(forall.getBody());
  return forall;
}

static void runAsOneTask(Operation *op) {
  ScalarBuilder b(op);
  op->moveBefore(enterKernel(b, b.index(1)).getTerminator());
}

/// `loop` starts at 0 and steps by 1, as those of linalg ops do.
static void runAsTasks(scf::ParallelOp loop) {
  ScalarBuilder b(loop);
  Value numTasks = b.index(1);
  for (Value size : loop.getUpperBound())
    numTasks = b.mul(numTasks, size);
  scf::ForallOp forall = enterKernel(b, numTasks);
  Value rest = forall.getInductionVar(0);
  for (unsigned dim : llvm::reverse(llvm::seq(loop.getNumLoops()))) {
    Value size = loop.getUpperBound()[dim];
    loop.getBody()->getArgument(dim).replaceAllUsesWith(b.rem(rest, size));
    rest = b.div(rest, size);
  }
  loop.getBody()->getTerminator()->erase();
  forall.getBody()->getOperations().splice(b.getInsertionPoint(),
                                           loop.getBody()->getOperations());
  loop.erase();
}

/// Reorders the loops of `op` so that the parallel ones come first.
static linalg::LinalgOp hoistParallelLoops(RewriterBase &rewriter,
                                           linalg::LinalgOp op) {
  SmallVector<unsigned> order;
  op.getParallelDims(order);
  op.getReductionDims(order);
  if (llvm::is_sorted(order))
    return op;
  auto generic = dyn_cast<linalg::GenericOp>(op.getOperation());
  if (!generic)
    generic = linalg::generalizeNamedOp(rewriter, op).value_or(nullptr);
  if (!generic)
    return op;
  return linalg::interchangeGenericOp(rewriter, generic, order)
      .value_or(generic);
}

static LogicalResult formKernel(linalg::LinalgOp op) {
  IRRewriter rewriter(op);
  op = hoistParallelLoops(rewriter, op);
  bool isParallel = op.getNumLoops() > 0 &&
                    linalg::isParallelIterator(op.getIteratorTypesArray()[0]);
  if (!isParallel)
    runAsOneTask(op);
  rewriter.setInsertionPoint(op);
  FailureOr<linalg::LinalgLoops> loops =
      linalg::linalgOpToParallelLoops(rewriter, op);
  if (failed(loops))
    return op.emitOpError("could not be turned into loops");
  op.erase();
  if (isParallel)
    runAsTasks(cast<scf::ParallelOp>(loops->front()));
  return success();
}

static LogicalResult moveToDevice(Operation *op) {
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
    return formKernel(linalgOp);
  if (op->getNumResults() > 0)
    return op->emitOpError("reads a tensor outside any kernel, where device "
                           "memory is out of reach; read it in a linalg op");
  runAsOneTask(op);
  return success();
}

namespace {
struct FormKernels : rowq::impl::FormKernelsPassBase<FormKernels> {
  void runOnOperation() override {
    SmallVector<Operation *> accesses;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      // A function of shapes writes host memory only.
      auto func = dyn_cast<func::FuncOp>(op);
      if (kernel::getTasks(op) ||
          (func && func.getName().starts_with(getShapesSymbol(""))))
        return WalkResult::skip();
      if (isa<kernel::ReportOp>(op) ||
          (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>) &&
           (hasEffect<MemoryEffects::Read>(op) ||
            hasEffect<MemoryEffects::Write>(op)))) {
        accesses.push_back(op);
        return WalkResult::skip();
      }
      return WalkResult::advance();
    });
    for (Operation *op : accesses)
      if (failed(moveToDevice(op)))
        return signalPassFailure();
  }
};
} // namespace
