//===- DistributeToThreads.cpp - Tasks on OpenMP threads ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each thread starts on a share of the tasks that is its own. It so touches the
// same memory in every call, and contends for no counter. But tasks differ in
// cost, as bags do in length, so it then helps with the shares that follow:
//
//   scf.forall (%task) in (%n) { ... }
// ->
//   omp.parallel num_threads(clamp(%n / per_thread, 1, omp_get_max_threads)) {
//     for each %share, from omp_get_thread_num on:
//       while ((%task = atomic %share.next++) < %share.end) { ... }
//   }
//
// OpenMP's nonmonotonic schedule does the same, but with a call for each task.
// LLVM spills constants around that call, and reloads them in the inner loops.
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
static constexpr StringLiteral kThreadSymbol = "omp_get_thread_num";

static Value ask(ScalarBuilder &b, StringRef symbol) {
  return b.toIndex(
      func::CallOp::create(b, symbol, b.getI32Type()).getResult(0));
}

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

namespace {
/// Equal shares of a kernel's tasks. Each has a cache line to itself, with its
/// next task and its end.
class TaskShares {
public:
  /// Makes room for the lines. The kernels of a function use it in turn.
  static Value allocate(func::FuncOp function);
  TaskShares(ScalarBuilder &b, Value lines, Value numTasks, Value threads);

  /// Has the calling thread take tasks until there are none left.
  void drain(function_ref<void(Value)> runTask) const;

private:
  /// Every thread passes all shares before it ends, so beyond this many they
  /// have shares in common.
  static constexpr int64_t kMost = 64;
  enum Word : uint8_t { Next, End, WordsInLine = 8 };

  Value locate(Value share, Word word) const {
    Value at = b.convert(b.add(b.mul(share, WordsInLine), word), i64);
    return LLVM::GEPOp::create(b, lines.getType(), i64, lines, at);
  }

  ScalarBuilder &b;
  Type i64;
  Value lines, count;
};
} // namespace

Value TaskShares::allocate(func::FuncOp function) {
  ScalarBuilder b(&function.front().front());
  Type i64 = b.getI64Type();
  return LLVM::AllocaOp::create(b, b.getType<LLVM::LLVMPointerType>(), i64,
                                b.constant(i64, kMost * WordsInLine),
                                /*alignment=*/64);
}

TaskShares::TaskShares(ScalarBuilder &b, Value lines, Value numTasks,
                       Value threads)
    : b(b), i64(b.getI64Type()), lines(lines), count(b.min(threads, kMost)) {
  b.loop(0, count, 1, {}, [&](Value share, ValueRange) {
    for (Word word : {Next, End}) {
      Value bound = b.div(b.mul(b.add(share, word), numTasks), count);
      LLVM::StoreOp::create(b, b.convert(bound, i64), locate(share, word));
    }
    return Values();
  });
}

void TaskShares::drain(function_ref<void(Value)> runTask) const {
  Value thread = ask(b, kThreadSymbol);
  b.loop(0, count, 1, {}, [&](Value turn, ValueRange) {
    Value share = b.rem(b.add(thread, turn), count);
    Value counter = locate(share, Next);
    Value end = LLVM::LoadOp::create(b, i64, locate(share, End));
    // Only reading an empty share leaves its line with all who pass by.
    auto seen = LLVM::LoadOp::create(b, i64, counter, /*alignment=*/8);
    seen.setOrdering(LLVM::AtomicOrdering::monotonic);
    b.when(b.lt(seen, end), [&] {
      auto loop = scf::WhileOp::create(b, b.getIndexType(), ValueRange());
      b.createBlock(&loop.getBefore());
      Value next = LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, counter,
                                             b.constant(i64, 1),
                                             LLVM::AtomicOrdering::monotonic);
      Value isLeft = b.lt(next, end);
      scf::ConditionOp::create(b, isLeft, b.toIndex(next));
      runTask(b.createBlock(&loop.getAfter(), {}, b.getIndexType(), b.getLoc())
                  ->getArgument(0));
      scf::YieldOp::create(b);
    });
    return Values();
  });
}

static void runInTeam(scf::ForallOp forall, Value lines) {
  ScalarBuilder b(forall);
  Value numTasks = b.index(forall.getMixedUpperBound()[0]);
  Value useful = b.div(numTasks, kernel::getTasks(forall).getPerThread());
  // Asking would take a noticeable part of a small call.
  Value threads = b.branch(
      b.gt(useful, 1),
      [&] { return Values{b.min(useful, ask(b, kMaxThreadsSymbol))}; },
      [&] { return Values{b.index(1)}; })[0];
  TaskShares shares(b, lines, numTasks, threads);

  omp::ParallelOperands clauses;
  clauses.numThreads = b.convert(threads, b.getI32Type());
  b.createBlock(&omp::ParallelOp::create(b, clauses).getRegion());
  shares.drain([&](Value task) { moveBody(b, forall, task); });
  omp::TerminatorOp::create(b);
}

namespace {
struct DistributeToThreads
    : rowq::impl::DistributeToThreadsPassBase<DistributeToThreads> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<Operation *, Value> linesOf;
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
        auto function = op->getParentOfType<func::FuncOp>();
        Value &lines = linesOf[function];
        lines = lines ? lines : TaskShares::allocate(function);
        runInTeam(forall, lines);
      }
      forall.erase();
    }

    auto b = OpBuilder::atBlockEnd(module.getBody());
    for (StringRef name : {kMaxThreadsSymbol, kThreadSymbol})
      if (!linesOf.empty() && !module.lookupSymbol(name))
        func::FuncOp::create(b, module.getLoc(), name,
                             b.getFunctionType({}, b.getI32Type()))
            .setPrivate();
  }
};
} // namespace
