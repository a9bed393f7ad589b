//===- DistributeToThreads.cpp - Tasks on OpenMP threads ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Tasks differ in cost, as bags do in length, so no thread has a fixed share.
// Each draws the next task from one counter until none is left:
//
//   scf.forall (%task) in (%n) { ... }
// ->
//   omp.parallel num_threads(clamp(%n / per_thread, 1, omp_get_max_threads)) {
//     while ((%task = memref.atomic_rmw addi 1, %counter) < %n) { ... }
//   }
//
// A kernel that is known to be too small for two threads becomes a plain loop.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/OpenMP/OpenMPDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_DISTRIBUTETOTHREADSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static constexpr StringLiteral kMaxThreadsSymbol = "omp_get_max_threads";

/// Moves the body of `forall` to the insertion point, for the task `task`.
static void moveBody(ScalarBuilder &b, scf::ForallOp forall, Value task) {
  forall.getTerminator().erase();
  forall.getInductionVar(0).replaceAllUsesWith(task);
  Value stack;
  if (!forall.getOps<memref::AllocaOp>().empty())
    stack = LLVM::StackSaveOp::create(b, b.getType<LLVM::LLVMPointerType>());
  b.getInsertionBlock()->getOperations().splice(
      b.getInsertionPoint(), forall.getBody()->getOperations());
  if (stack)
    LLVM::StackRestoreOp::create(b, stack);
}

static void runInLoop(scf::ForallOp forall) {
  ScalarBuilder b(forall);
  b.loop(0, b.index(forall.getMixedUpperBound()[0]), 1, {},
         [&](Value task, ValueRange) {
           moveBody(b, forall, task);
           return Values();
         });
}

static void runInTeam(scf::ForallOp forall) {
  ScalarBuilder b(forall);
  Type i64 = b.getI64Type();
  b.setInsertionPointToStart(&forall->getParentOfType<func::FuncOp>().front());
  // The counter has a cache line to itself.
  Value counter = memref::AllocaOp::create(b, MemRefType::get({8}, i64),
                                           b.getI64IntegerAttr(64));
  b.setInsertionPoint(forall);
  memref::StoreOp::create(b, b.constant(i64, 0), counter, b.index(0));
  Value numTasks = b.index(forall.getMixedUpperBound()[0]);
  Value available =
      func::CallOp::create(b, kMaxThreadsSymbol, b.getI32Type()).getResult(0);
  Value useful = b.div(numTasks, kernel::getTasks(forall).getPerThread());

  omp::ParallelOperands clauses;
  clauses.numThreads =
      b.convert(b.clamp(useful, 1, b.toIndex(available)), b.getI32Type());
  b.createBlock(&omp::ParallelOp::create(b, clauses).getRegion());
  auto loop = scf::WhileOp::create(b, b.getIndexType(), ValueRange());
  omp::TerminatorOp::create(b);

  b.createBlock(&loop.getBefore());
  Value next = b.toIndex(memref::AtomicRMWOp::create(
      b, arith::AtomicRMWKind::addi, b.constant(i64, 1), counter, b.index(0)));
  scf::ConditionOp::create(b, b.lt(next, numTasks), next);
  Block *body =
      b.createBlock(&loop.getAfter(), {}, b.getIndexType(), b.getLoc());
  moveBody(b, forall, body->getArgument(0));
  scf::YieldOp::create(b);
}

namespace {
struct DistributeToThreads
    : rowq::impl::DistributeToThreadsPassBase<DistributeToThreads> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    bool usesTeam = false;
    for (Operation *op : kernel::getKernels(module)) {
      auto forall = cast<scf::ForallOp>(op);
      if (forall.getNumResults() > 0) {
        forall.emitOpError("must be bufferized first");
        return signalPassFailure();
      }
      std::optional<int64_t> numTasks =
          getConstantIntValue(forall.getMixedUpperBound()[0]);
      if (!threads ||
          (numTasks && *numTasks < 2 * kernel::getTasks(op).getPerThread())) {
        runInLoop(forall);
      } else {
        runInTeam(forall);
        usesTeam = true;
      }
      forall.erase();
    }

    if (!usesTeam || module.lookupSymbol(kMaxThreadsSymbol))
      return;
    auto b = OpBuilder::atBlockEnd(module.getBody());
    func::FuncOp::create(b, module.getLoc(), kMaxThreadsSymbol,
                         b.getFunctionType({}, b.getI32Type()))
        .setPrivate();
  }
};
} // namespace
