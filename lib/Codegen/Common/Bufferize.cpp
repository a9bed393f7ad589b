//===- Bufferize.cpp - From tensors to buffers ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// To find the layout of a buffer that a loop carries, upstream follows every
// path back from the loop's yield, and remembers nothing. Each branch or loop
// on the way doubles the time. So once the copies are decided, this states the
// layout at the yield, where the search then ends:
//
//   %buffer = bufferization.to_buffer %next : tensor<4xf32> to memref<4xf32>
//   %same = bufferization.to_tensor %buffer
//   scf.yield %same
//
// The two ops fold away. Long chains of ops in place are also cut beforehand,
// and the analysis sees all of a kernel's reads of a tensor as one.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::rowq;

/// Up to this many branches and loops in a nest, upstream's search is quick,
/// and it knows more about the strides of slices.
static constexpr size_t kMaxSearchedJoins = 6;

/// Upstream's analysis of nested branches is worse than cubic.
static constexpr int64_t kMaxJoinDepth = 64;

/// The most ops in a row that may share one buffer.
static constexpr int64_t kMaxChainLength = 64;

/// Upstream compares each read of a buffer with each write, at each op that may
/// use it in place. A copy now and then keeps that from taking cubic time.
static void cutLongChains(ModuleOp module, const AnalysisState &state) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op, const WalkStage &stage) {
    if (kernel::getTasks(op))
      return WalkResult::skip();
    if (stage.isAfterAllRegions())
      ops.push_back(op);
    return WalkResult::advance();
  });
  DenseMap<Value, int64_t> lengths;
  for (Operation *op : ops) {
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isa<RankedTensorType>(operand.get().getType()) ||
          isa<CallOpInterface>(op))
        continue;
      int64_t length = lengths.lookup(operand.get()) + 1;
      for (AliasingValue alias : state.getAliasingValues(operand))
        lengths[alias.value] = std::max(lengths.lookup(alias.value), length);
    }
    for (Value result : op->getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      if (!type || lengths.lookup(result) < kMaxChainLength)
        continue;
      OpBuilder b(op->getBlock(), std::next(op->getIterator()));
      auto copy = AllocTensorOp::create(b, op->getLoc(), type,
                                        /*dynamicSizes=*/ValueRange(), result);
      result.replaceAllUsesExcept(copy, copy);
    }
  }
}

/// The tensor operand of an op that neither writes it nor makes a view of it.
static OpOperand *getInspectedTensor(Operation *op) {
  if (!isa<vector::TransferReadOp, vector::GatherOp, tensor::ExtractOp,
           tensor::DimOp, kernel::PrefetchOp>(op))
    return nullptr;
  OpOperand &source = op->getOpOperand(0);
  return isa<RankedTensorType>(source.get().getType()) ? &source : nullptr;
}

/// For each use of a tensor, upstream's analysis visits all of its other uses,
/// and a kernel has hundreds of a table. While it runs, one read at the end of
/// the kernel stands for them all:
///
///   scf.forall {
///     vector.transfer_read %placeholder0   // was %table
///     vector.transfer_read %placeholder1   // was %table
///     bufferization.to_buffer %table read_only
///   }
///
/// A write that comes before any of those reads comes before that one too, so
/// no conflict is lost. Uses that read no element need nothing in their place.
static LogicalResult insertCopies(ModuleOp module,
                                  const OneShotBufferizationOptions &options,
                                  const BufferizationState &state) {
  SmallVector<std::pair<OpOperand *, Value>> hidden;
  SmallVector<Operation *> standIns;
  auto hide = [&](OpOperand &use) {
    OpBuilder b(use.getOwner());
    auto placeholder = UnrealizedConversionCastOp::create(
        b, use.getOwner()->getLoc(), use.get().getType(), ValueRange());
    standIns.push_back(placeholder);
    hidden.emplace_back(&use, use.get());
    use.set(placeholder.getResult(0));
  };

  AnalysisState effects(options);
  module.walk([&](Operation *op) {
    OpOperand *use = getInspectedTensor(op);
    if (use && !effects.bufferizesToMemoryRead(*use))
      hide(*use);
  });
  for (Operation *kernel : kernel::getKernels(module)) {
    Region &body = kernel->getRegion(0);
    SetVector<Value> inputs;
    body.walk([&](Operation *op) {
      OpOperand *use = getInspectedTensor(op);
      if (!use || body.isAncestor(use->get().getParentRegion()))
        return;
      inputs.insert(use->get());
      hide(*use);
    });
    OpBuilder b(body.front().getTerminator());
    for (Value input : inputs)
      standIns.push_back(
          ToBufferOp::create(b, kernel->getLoc(),
                             getMemRefTypeWithFullyDynamicLayout(
                                 cast<TensorType>(input.getType())),
                             input, /*read_only=*/true));
  }

  OneShotAnalysisState analysis(module, options);
  LogicalResult result = analyzeModuleOp(module, analysis);
  for (auto [use, tensor] : hidden)
    use->set(tensor);
  if (succeeded(result))
    result = insertTensorCopies(module, analysis, state);
  for (Operation *op : standIns)
    op->erase();
  return result;
}

static bool isLoop(Operation *op) { return isa<scf::ForOp, scf::WhileOp>(op); }

static bool isJoin(Operation *op) {
  return isa<RegionBranchOpInterface, SelectLikeOpInterface>(op) &&
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

static LogicalResult checkJoinDepth(ModuleOp module) {
  DenseMap<Operation *, int64_t> depths;
  WalkResult walk =
      module.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (kernel::getTasks(op))
          return WalkResult::skip();
        if (op->getNumRegions() == 0)
          return WalkResult::advance();
        int64_t depth = depths.lookup(op->getParentOp()) + (isJoin(op) ? 1 : 0);
        depths[op] = depth;
        if (depth <= kMaxJoinDepth)
          return WalkResult::advance();
        return op->emitOpError("takes the nesting of loops and branches that "
                               "give tensors past the limit of ")
               << kMaxJoinDepth;
      });
  return failure(walk.wasInterrupted());
}

/// The loops in nests that are too large to search, apart from kernels' own.
static SmallVector<Operation *> findCostlyLoops(ModuleOp module) {
  SmallVector<Operation *> loops;
  module.walk<WalkOrder::PreOrder>([&](Operation *outer) {
    if (kernel::getTasks(outer))
      return WalkResult::skip();
    if (!isLoop(outer))
      return WalkResult::advance();
    SmallVector<Operation *> joins;
    outer->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (kernel::getTasks(op))
        return WalkResult::skip();
      if (isJoin(op))
        joins.push_back(op);
      return WalkResult::advance();
    });
    if (joins.size() > kMaxSearchedJoins)
      llvm::append_range(loops, llvm::make_filter_range(joins, isLoop));
    return WalkResult::skip();
  });
  return loops;
}

/// The tensors whose buffers may not be dense.
static SetVector<Value> findViews(ModuleOp module, const AnalysisState &state) {
  SetVector<Value> views;
  module.walk([&](Operation *op) {
    if (isa<tensor::ExtractSliceOp, ToTensorOp>(op))
      views.insert(op->getResult(0));
  });
  for (size_t i = 0; i < views.size(); ++i) {
    for (OpOperand &use : views[i].getUses()) {
      Operation *op = use.getOwner();
      if (op->hasTrait<OpTrait::IsTerminator>())
        op = op->getParentOp();
      if (!isa<RegionBranchOpInterface, LoopLikeOpInterface>(op)) {
        for (AliasingValue alias : state.getAliasingValues(use))
          views.insert(alias.value);
        continue;
      }
      auto add = [&](ValueRange values) {
        for (Value value : values)
          if (value.getType() == use.get().getType())
            views.insert(value);
      };
      add(op->getResults());
      for (Region &region : op->getRegions())
        add(region.getArguments());
    }
  }
  return views;
}

static void stateLayout(OpOperand &yielded, bool isDense) {
  auto type = dyn_cast<RankedTensorType>(yielded.get().getType());
  if (!type)
    return;
  ImplicitLocOpBuilder b(yielded.getOwner()->getLoc(), yielded.getOwner());
  Value buffer =
      ToBufferOp::create(b,
                         isDense ? getMemRefTypeWithStaticIdentityLayout(type)
                                 : getMemRefTypeWithFullyDynamicLayout(type),
                         yielded.get());
  yielded.set(ToTensorOp::create(b, type, buffer));
}

namespace {
struct Bufferize : rowq::impl::BufferizePassBase<Bufferize> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkJoinDepth(module)))
      return signalPassFailure();
    OneShotBufferizationOptions options;
    options.bufferizeFunctionBoundaries = true;
    options.allowReturnAllocsFromLoops = true;
    options.setFunctionBoundaryTypeConversion(
        LayoutMapOption::IdentityLayoutMap);
    cutLongChains(module, AnalysisState(options));
    BufferizationState state;
    if (failed(insertCopies(module, options, state)))
      return signalPassFailure();

    if (SmallVector<Operation *> loops = findCostlyLoops(module);
        !loops.empty()) {
      SetVector<Value> views = findViews(module, AnalysisState(options));
      for (Operation *loop : loops)
        for (Region &region : loop->getRegions())
          for (OpOperand &yielded : region.front().back().getOpOperands())
            stateLayout(yielded, !views.contains(yielded.get()));
    }
    if (failed(bufferizeModuleOp(module, options, state)))
      signalPassFailure();
  }
};
} // namespace
