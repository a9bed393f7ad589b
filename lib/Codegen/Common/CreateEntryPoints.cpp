//===- CreateEntryPoints.cpp - Shapes apart from work ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The caller allocates the results, so it needs their sizes before the work
// starts. Bad sizes should be refused by then too. So each public function is
// cloned, and one copy is cut down to its checks and its results' sizes:
//
//   func.func @f(%x: tensor<?xf32>) -> tensor<?xf32>
// ->
//   func.func @rowq_shapes_f(%x: tensor<?xf32>, %sizes: memref<1xi64>)
//   func.func @rowq_run_f(%x: tensor<?xf32>) -> tensor<?xf32>
//
// No op is removed for what it is. Each size of a result is rewritten in terms
// of the operands' sizes, until the ops that compute tensors are dead. If one
// is still alive then, a size depends on data, and the function is refused.
//
//===----------------------------------------------------------------------===//

#include "Sizes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Fault.h"
#include "rowq/Support/Symbols.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CREATEENTRYPOINTSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

/// Each such op becomes a loop nest, and upstream's bufferization and LLVM's
/// loop passes take more than linear time in the number that one function has.
static constexpr int64_t kMaxKernels = 4096;

static bool touchesContents(Operation *op) {
  return !isa<tensor::DimOp>(op) &&
         llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
}

/// The ops that read tensors, hold such an op, or use the result of one.
static DenseSet<Operation *> findOpsOnContents(func::FuncOp func) {
  DenseSet<Operation *> found;
  auto isFound = [&](Value x) { return found.contains(x.getDefiningOp()); };
  // The walk meets an op after its operands' ops and after those inside it.
  func.walk([&](Operation *op) {
    if (touchesContents(op) || found.contains(op) ||
        (!isa<tensor::DimOp>(op) && llvm::any_of(op->getOperands(), isFound))) {
      found.insert(op);
      found.insert(op->getParentOp());
    }
  });
  return found;
}

/// Leaves to the run function each check that needs elements, and each report
/// or assertion that would keep a loop or a branch alive. Then checks the sizes
/// of new tensors, on the same terms.
static void keepChecksOfScalars(func::FuncOp func) {
  DenseSet<Operation *> onContents = findOpsOnContents(func);
  auto isOnContents = [&](Value x) {
    return onContents.contains(x.getDefiningOp());
  };
  func.walk([&](Operation *op) {
    Operation *parent = op->getParentOp();
    bool isTopLevelCheck = isa<scf::IfOp>(parent) &&
                           parent->getParentOp() == func &&
                           !onContents.contains(parent);
    if ((isa<cf::AssertOp>(op) &&
         (onContents.contains(op) || (parent != func && !isTopLevelCheck))) ||
        (isa<kernel::ReportOp>(op) && !isTopLevelCheck))
      op->erase();
  });
  for (Operation &op : func.front())
    if (llvm::none_of(op.getOperands(), isOnContents))
      insertNewTensorChecks(&op);
}

/// Makes `func` take a buffer, store all its results' sizes there in order, and
/// return nothing.
static void storeResultSizes(func::FuncOp func) {
  int64_t count = 0;
  for (Type type : func.getResultTypes())
    count += cast<RankedTensorType>(type).getRank();
  Block &body = func.front();
  ScalarBuilder b(body.getTerminator());
  Value sizes =
      body.addArgument(MemRefType::get({count}, b.getI64Type()), func.getLoc());
  int64_t position = 0;
  for (Value result : body.getTerminator()->getOperands())
    for (OpFoldResult size : tensor::getMixedSizes(b, b.getLoc(), result))
      memref::StoreOp::create(b, b.convert(b.index(size), b.getI64Type()),
                              sizes, b.index(position++));
  body.getTerminator()->setOperands({});
  func.setType(b.getFunctionType(body.getArgumentTypes(), {}));
}

/// Works out the sizes of each op's results from those of its operands, in
/// program order. Patterns would follow each size back through all of a chain.
static void resolveSizesInOrder(func::FuncOp func) {
  DenseMap<std::pair<Value, int64_t>, Value> sizes;
  auto getKnown = [&](Value size) {
    auto dim = size.getDefiningOp<tensor::DimOp>();
    std::optional<int64_t> index = dim ? dim.getConstantIndex() : std::nullopt;
    return index ? sizes.lookup_or({dim.getSource(), *index}, size) : size;
  };
  auto resolve = [&](Operation &op) {
    if (auto dim = dyn_cast<tensor::DimOp>(op); dim && getKnown(dim) != dim)
      dim.replaceAllUsesWith(getKnown(dim));
  };
  for (Operation &op : llvm::make_early_inc_range(func.front())) {
    resolve(op);
    if (!isa<ShapeRelationOpInterface, linalg::LinalgOp, tensor::ConcatOp>(op))
      continue;
    ScalarBuilder b(&op);
    Operation *before = op.getPrevNode();
    ReifiedRankedShapedTypeDims shapes;
    if (failed(reifyResultShapes(b, &op, shapes)))
      continue;
    // The new ops ask for the sizes of the operands, which are known by now.
    for (Operation *added = op.getPrevNode(); added != before;
         added = added->getPrevNode())
      resolve(*added);
    for (auto [result, shape] : llvm::zip(op.getResults(), shapes))
      for (auto [i, size] : llvm::enumerate(shape)) {
        Value known = getKnown(b.index(size));
        sizes[{result, i}] = known;
      }
  }
}

/// A loop that updates a tensor in place keeps its sizes. So an empty tensor
/// can stand for it, and the loop is left with its checks.
static void forgetCarriedTensors(func::FuncOp func) {
  auto getDestination = [](Value value) {
    auto op = value.getDefiningOp<DestinationStyleOpInterface>();
    return op ? op.getTiedOpOperand(cast<OpResult>(value))->get() : Value();
  };
  // What the stand-in for an inner loop's result started as.
  DenseMap<Value, Value> starts;
  func.walk([&](scf::ForOp loop) {
    for (auto [start, carried, yielded, result] :
         llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs(),
                         loop.getYieldedValues(), loop.getResults())) {
      auto type = dyn_cast<RankedTensorType>(start.getType());
      Value source = yielded;
      while (type && source && source != carried)
        source = starts.lookup_or(source, getDestination(source));
      if (!type || !source)
        continue;
      OpBuilder b(loop);
      Value empty = tensor::EmptyOp::create(
          b, loop.getLoc(), type,
          tensor::createDynamicDimValues(b, loop.getLoc(), start));
      starts[empty] = start;
      carried.replaceAllUsesWith(empty);
      result.replaceAllUsesWith(empty);
    }
  });
}

/// Reduces `func` to its checks and the sizes of its results.
static LogicalResult keepOnlyShapes(func::FuncOp func,
                                    const FrozenRewritePatternSet &patterns) {
  keepChecksOfScalars(func);
  forgetCarriedTensors(func);
  insertSizeChecks(func, /*foreignOps=*/true);
  forgetContentsOfLoops(func);
  storeResultSizes(func);
  resolveSizesInOrder(func);
  (void)applyPatternsGreedily(func, patterns);
  WalkResult walk = func.walk([](Operation *op) -> WalkResult {
    if (touchesContents(op))
      return op->emitOpError("is needed to work out a size, but a compiled "
                             "function's sizes must follow from its arguments' "
                             "sizes and scalars alone");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

/// Makes `op` run only if `indices` are inside `tensor`. They may come from
/// other tensors, so the function of shapes cannot check them. Otherwise the
/// result is `fallback`.
static void guardAccess(Operation *op, Value tensor, ValueRange indices,
                        Term fallback) {
  ScalarBuilder b(op);
  Value isInside = b.truth(true);
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Value size = b.createOrFold<tensor::DimOp>(tensor, dim);
    Value fits = b.below(index, size);
    if (isConstantIntValue(fits, -1))
      continue;
    b.reportIf(b.bitNot(fits), Fault::SliceBounds,
               {b.index(static_cast<int64_t>(dim)), index, size});
    isInside = b.bitAnd(isInside, fits);
  }
  if (isConstantIntValue(isInside, -1))
    return;
  Type type = op->getResult(0).getType();
  op->replaceAllUsesWith(b.branch(
      isInside, [&] { return Values{b.clone(*op)->getResult(0)}; },
      [&] { return Values{b.constant(type, fallback)}; }));
  op->erase();
}

static void guardAccesses(func::FuncOp func) {
  func.walk([](Operation *op) {
    if (auto write = dyn_cast<tensor::InsertOp>(op))
      guardAccess(op, write.getDest(), write.getIndices(),
                  Value(write.getDest()));
    else if (auto read = dyn_cast<tensor::ExtractOp>(op);
             read && read.getType().isIntOrIndexOrFloat())
      guardAccess(op, read.getTensor(), read.getIndices(), 0);
  });
}

/// Returns scalars as tensors of rank 0.
static void boxResults(func::FuncOp func) {
  Operation *terminator = func.front().getTerminator();
  ScalarBuilder b(terminator);
  for (OpOperand &result : terminator->getOpOperands()) {
    Type type = result.get().getType();
    if (!isa<TensorType>(type))
      result.set(tensor::FromElementsOp::create(
          b, RankedTensorType::get({}, type), result.get()));
  }
  func.setType(b.getFunctionType(func.getArgumentTypes(),
                                 terminator->getOperandTypes()));
}

static LogicalResult checkIsSelfContained(func::FuncOp func) {
  if (!func.getBody().hasOneBlock())
    return func.emitOpError("has several blocks; use scf ops for control flow");
  if (!llvm::all_of(func.getResultTypes(), [](Type type) {
        return isa<RankedTensorType>(type) || type.isIntOrIndexOrFloat();
      }))
    return func.emitOpError("must return ranked tensors or scalars");
  int64_t numOps = 0;
  func.walk([&](Operation *op) {
    numOps += isa<ShapeRelationOpInterface, linalg::LinalgOp>(op) ? 1 : 0;
  });
  if (numOps > kMaxKernels)
    return func.emitOpError() << "has " << numOps
                              << " ops that compute tensors, with its calls "
                                 "inlined, which is past the limit of "
                              << kMaxKernels;
  WalkResult walk = func.walk([](CallOpInterface call) -> WalkResult {
    return call.emitOpError("could not be inlined: its callee is recursive or "
                            "has no body");
  });
  return failure(walk.wasInterrupted());
}

namespace {
struct CreateEntryPoints
    : rowq::impl::CreateEntryPointsPassBase<CreateEntryPoints> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    memref::populateResolveRankedShapedTypeResultDimsPatterns(set);
    tensor::DimOp::getCanonicalizationPatterns(set, context);
    tensor::EmptyOp::getCanonicalizationPatterns(set, context);
    scf::ForOp::getCanonicalizationPatterns(set, context);
    scf::ForallOp::getCanonicalizationPatterns(set, context);
    scf::IfOp::getCanonicalizationPatterns(set, context);
    patterns = std::move(set);
    return success();
  }

  LogicalResult split(func::FuncOp run) {
    if (failed(checkIsSelfContained(run)))
      return failure();
    OpBuilder b(run);
    run.removeArgAttrsAttr();
    run.removeResAttrsAttr();
    run->setDiscardableAttrs(b.getNamedAttr(kEntryAttr, b.getUnitAttr()));
    boxResults(run);

    auto shapes = cast<func::FuncOp>(b.clone(*run));
    shapes.setName(getShapesSymbol(run.getName()));
    run.setName(getRunSymbol(run.getName()));
    for (auto [i, type] : llvm::enumerate(run.getArgumentTypes()))
      if (isa<TensorType>(type))
        run.setArgAttr(i,
                       bufferization::BufferizationDialect::kWritableAttrName,
                       b.getBoolAttr(false));
    guardAccesses(run);
    return keepOnlyShapes(shapes, patterns);
  }

  void runOnOperation() override {
    for (func::FuncOp func :
         llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>())) {
      if (!func.isPublic() || func.isExternal())
        func.erase();
      else if (failed(split(func)))
        return signalPassFailure();
    }
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
