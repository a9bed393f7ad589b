//===- GuardArithmetic.cpp - Integer ops for any operands -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream leaves some operands undefined, and a CPU traps on them or loops
// forever. Each such op reports them, and then takes harmless ones:
//
//   %isZero = arith.cmpi eq, %y, %c0
//   scf.if %isZero { rowq_kernel.report 13() }
//   %safe = arith.select %isZero, %c1, %y
//   %z = arith.divui %x, %safe
//
// The builder folds, so safe constants leave the op as it was.
//
//===----------------------------------------------------------------------===//

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Fault.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_GUARDARITHMETICPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static unsigned getWidth(Value x) {
  Type type = getElementTypeOrSelf(x);
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

static bool isDivision(Operation *op) {
  return isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::DivSIOp,
             arith::DivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
             arith::RemUIOp>(op);
}

namespace {
/// Guards one op.
class Guard {
public:
  explicit Guard(Operation *op) : op(op), b(op), previous(op->getPrevNode()) {}

  void guardDivision();
  void guardAffineDivision();
  void guardShift();
  void guardLoop(MutableOperandRange steps);
  void guardCounter(scf::ForOp loop);
  /// Erases what folding left unused, and says whether anything else is new.
  bool finish();

private:
  /// Reports `fault` if any element of `isBad` holds.
  void report(Value isBad, Fault fault, ArrayRef<Term> details);
  /// `n` in the type of the first operand, which may have more than 64 bits.
  Value number(int64_t n) {
    Type type = op->getOperand(0).getType();
    if (getWidth(op->getOperand(0)) <= 64)
      return b.constant(type, n);
    return b.convert(b.constant(withElementType(type, b.getI64Type()), n),
                     getElementTypeOrSelf(type));
  }
  /// Makes `operand` 1 where `isBad` holds.
  void replace(OpOperand &operand, Value isBad) {
    operand.set(b.select(isBad, number(1), operand.get()));
  }

  Operation *op;
  ScalarBuilder b;
  Operation *previous;
};
} // namespace

void Guard::report(Value isBad, Fault fault, ArrayRef<Term> details) {
  if (matchPattern(isBad, m_Zero()))
    return;
  if (auto type = dyn_cast<VectorType>(isBad.getType())) {
    isBad = b.createOrFold<vector::ShapeCastOp>(
        VectorType::get(type.getNumElements(), b.getI1Type()), isBad);
    isBad = vector::ReductionOp::create(b, vector::CombiningKind::OR, isBad);
  }
  // With their constants inside, equal reports have equal regions.
  b.when(isBad, [&] {
    Values wide = llvm::map_to_vector(details, [&](Term detail) {
      return b.convert(b.constant(b.getI64Type(), detail), b.getI64Type());
    });
    kernel::ReportOp::create(b, static_cast<uint32_t>(fault), wide);
  });
}

void Guard::guardDivision() {
  Value x = op->getOperand(0), y = op->getOperand(1);
  Value isBad = b.eq(y, number(0));
  report(isBad, Fault::DivisionByZero, {});
  bool isSigned = !isa<arith::CeilDivUIOp, arith::DivUIOp, arith::RemUIOp>(op);
  if (Value isMinusOne = b.eq(y, number(-1));
      isSigned && !matchPattern(isMinusOne, m_Zero())) {
    Value least = b.shl(number(1), number(getWidth(x) - 1));
    Value overflows = b.bitAnd(b.eq(x, least), isMinusOne);
    // The remainder is 0, as it is for a divisor of 1.
    if (!isa<arith::RemSIOp>(op))
      report(overflows, Fault::DivisionOverflow, {getWidth(x)});
    isBad = b.bitOr(isBad, overflows);
  }
  replace(op->getOpOperand(1), isBad);
}

void Guard::guardAffineDivision() {
  Value isBad = b.lt(op->getOperand(1), 1);
  report(isBad, Fault::AffineDivisor, {op->getOperand(1)});
  replace(op->getOpOperand(1), isBad);
}

/// This is no fault, since front ends shift first and select afterwards.
void Guard::guardShift() {
  Value x = op->getOperand(0), count = op->getOperand(1);
  Value fits = b.below(count, number(getWidth(x)));
  if (matchPattern(fits, m_One()))
    return;
  op->setOperand(1, b.select(fits, count, number(getWidth(x) - 1)));
  if (!isa<arith::ShRSIOp>(op))
    op->setOperand(0, b.select(fits, x, number(0)));
}

void Guard::guardLoop(MutableOperandRange steps) {
  for (OpOperand &step : steps) {
    Value isBad = b.lt(step.get(), 1);
    report(isBad, Fault::LoopStep, {step.get()});
    replace(step, isBad);
  }
}

/// The counter takes one more step after the last iteration, and a loop would
/// start over if that wrapped around.
void Guard::guardCounter(scf::ForOp loop) {
  Value begin = loop.getLowerBound(), end = loop.getUpperBound();
  Value step = loop.getStep();
  if (matchPattern(step, m_One()))
    return;
  auto isLess = [&](Value x, Value y) {
    return loop.getUnsignedCmp() ? b.below(x, y) : b.lt(x, y);
  };
  Value isBad = b.bitNot(isLess(number(0), step));
  report(isBad, Fault::LoopStep, {step});
  replace(loop.getStepMutable(), isBad);

  Value final = b.sub(end, number(1));
  Value last = b.sub(final, b.rem(b.sub(final, begin), loop.getStep()));
  Value wraps =
      b.bitAnd(isLess(begin, end), isLess(b.add(last, loop.getStep()), last));
  report(wraps, Fault::LoopOverflow, {end, step});
  loop.setUpperBound(b.select(b.bitOr(isBad, wraps), begin, end));
}

bool Guard::finish() {
  bool hasChanged = false;
  for (Operation *added = op->getPrevNode(); added != previous;) {
    Operation *current = std::exchange(added, added->getPrevNode());
    if (isOpTriviallyDead(current))
      current->erase();
    else
      hasChanged = true;
  }
  return hasChanged;
}

template <typename From, typename To>
static void respell(Operation *op) {
  if (!isa<From>(op))
    return;
  OpBuilder b(op);
  op->replaceAllUsesWith(
      To::create(b, op->getLoc(), op->getOperand(0), op->getOperand(1)));
}

/// Gives the ops that need guards one spelling. Upstream's own lowering of
/// `index.ceildivs` also overflows on valid operands.
static void respellIndexOps(Operation *root) {
  root->walk([](Operation *op) {
    if (!isa_and_present<index::IndexDialect>(op->getDialect()))
      return;
    respell<index::CeilDivSOp, arith::CeilDivSIOp>(op);
    respell<index::CeilDivUOp, arith::CeilDivUIOp>(op);
    respell<index::DivSOp, arith::DivSIOp>(op);
    respell<index::DivUOp, arith::DivUIOp>(op);
    respell<index::FloorDivSOp, arith::FloorDivSIOp>(op);
    respell<index::RemSOp, arith::RemSIOp>(op);
    respell<index::RemUOp, arith::RemUIOp>(op);
    respell<index::ShlOp, arith::ShLIOp>(op);
    respell<index::ShrSOp, arith::ShRSIOp>(op);
    respell<index::ShrUOp, arith::ShRUIOp>(op);
    if (op->use_empty())
      op->erase();
  });
}

/// This also keeps later passes from composing a chain of `affine.apply` ops,
/// which can double the expression at each link.
static LogicalResult lowerAffineOps(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa_and_present<affine::AffineDialect>(op->getDialect()))
      return WalkResult::advance();
    ops.push_back(op);
    return WalkResult::skip();
  });
  if (ops.empty())
    return success();
  RewritePatternSet patterns(root->getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  ConversionTarget target(*root->getContext());
  target.addIllegalDialect<affine::AffineDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  ConversionConfig config;
  // Folding would turn a division by zero into poison.
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(ops, target, std::move(patterns), config);
}

/// Gives a run of scalar arithmetic one branch for each kind of report. LLVM
/// takes quadratic time over thousands of them.
static void mergeReports(Block *block) {
  constexpr size_t kMaxKinds = 8;
  SmallVector<scf::IfOp, kMaxKinds> earlier;
  for (Operation &op : *block) {
    auto branch = dyn_cast<scf::IfOp>(op);
    if (!branch || branch.elseBlock() ||
        !isa_and_present<kernel::ReportOp>(
            branch.thenBlock()->back().getPrevNode())) {
      if (!isa_and_present<arith::ArithDialect>(op.getDialect()))
        earlier.clear();
      continue;
    }
    auto *same = llvm::find_if(earlier, [&](scf::IfOp other) {
      return OperationEquivalence::isRegionEquivalentTo(
          &other.getThenRegion(), &branch.getThenRegion(),
          OperationEquivalence::IgnoreLocations);
    });
    if (same != earlier.end()) {
      ScalarBuilder b(branch);
      branch.getConditionMutable().set(
          b.bitOr(same->getCondition(), branch.getCondition()));
      same->erase();
      *same = branch;
    } else if (earlier.size() < kMaxKinds) {
      earlier.push_back(branch);
    }
  }
}

static LogicalResult checkStaticSteps(scf::ForallOp loop) {
  for (int64_t step : loop.getStaticStep())
    if (ShapedType::isStatic(step) && step <= 0)
      return loop.emitOpError("has the step ")
             << step << ", expected a positive number";
  return success();
}

namespace {
struct GuardArithmetic : rowq::impl::GuardArithmeticPassBase<GuardArithmetic> {
  void runOnOperation() override {
    Operation *root = getOperation();
    respellIndexOps(root);
    DenseSet<Operation *> plainDivisions;
    WalkResult walk = root->walk([&](Operation *op) -> WalkResult {
      if (isDivision(op))
        plainDivisions.insert(op);
      auto loop = dyn_cast<scf::ForallOp>(op);
      return loop ? checkStaticSteps(loop) : success();
    });
    if (walk.wasInterrupted() || failed(lowerAffineOps(root)))
      return signalPassFailure();

    SetVector<Operation *> changed;
    root->walk([&](Operation *op) {
      if (op == root)
        return;
      Guard guard(op);
      if (auto loop = dyn_cast<scf::ForOp>(op))
        guard.guardCounter(loop);
      else if (auto loop = dyn_cast<scf::ForallOp>(op))
        guard.guardLoop(loop.getDynamicStepMutable());
      else if (auto loop = dyn_cast<scf::ParallelOp>(op))
        guard.guardLoop(loop.getStepMutable());
      else if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>))
        return;
      else if (plainDivisions.contains(op))
        guard.guardDivision();
      else if (isDivision(op))
        guard.guardAffineDivision();
      else if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
        guard.guardShift();
      if (guard.finish())
        changed.insert(op->getParentOp());
    });

    for (Operation *op : changed) {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          mergeReports(&block);
      // A named op, such as `linalg.div`, does not print its body.
      if (auto named = dyn_cast<linalg::LinalgOp>(op)) {
        IRRewriter rewriter(op);
        (void)linalg::generalizeNamedOp(rewriter, named);
      }
    }
  }
};
} // namespace
