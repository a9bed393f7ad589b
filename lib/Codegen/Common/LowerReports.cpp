//===- LowerReports.cpp - How bad input reaches the caller ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Bad input must not end the caller's process, and neither a thread of a team
// nor a GPU kernel can return an error. So each entry point takes a record,
// which the first report claims and fills in. The work goes on, and the caller
// reads the record afterwards:
//
//   rowq_kernel.report 5(%row)
// ->
//   %wasClaimed = memref.atomic_rmw assign 1, %record[0]
//   scf.if (%wasClaimed == 0) { %record[1] = 5; %record[2, 3] = %row }
//
// Any other function has no record, and asserts instead.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Fault.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_LOWERREPORTSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

void rowq::convertReportsToAsserts(Operation *root) {
  root->walk([](kernel::ReportOp op) {
    ScalarBuilder b(op);
    std::string message(getMessageTemplate(static_cast<Fault>(op.getFault())));
    cf::AssertOp::create(
        b, b.truth(false),
        llvm::formatv(/*Validate=*/false, message.c_str(), "?", "?", "?")
            .str());
    op.erase();
  });
}

/// A front end asserts that an index or a size compares well with another, and
/// the report gives both.
static void convertAssertToReport(cf::AssertOp op) {
  ScalarBuilder b(op);
  Values details;
  if (auto test = op.getArg().getDefiningOp<arith::CmpIOp>()) {
    Type type = test.getLhs().getType();
    if (type.isIndex() || type.isInteger(32) || type.isInteger(64))
      details = {b.index(1), test.getLhs(), test.getRhs()};
  }
  b.reportIf(b.bitNot(op.getArg()), Fault::Assertion, details);
  op.erase();
}

/// Fills in `record`, a `FaultRecord` in words of 32 bits, which every target
/// has, unless another report came first.
static void recordFault(kernel::ReportOp op, Value record) {
  ScalarBuilder b(op);
  Type word = b.getI32Type();
  Value wasClaimed = memref::AtomicRMWOp::create(
      b, arith::AtomicRMWKind::assign, b.constant(word, 1), record, b.index(0));
  auto fill = [&] {
    int64_t position = 1;
    auto store = [&](Value value) {
      memref::StoreOp::create(b, b.convert(value, word), record,
                              b.index(position++));
    };
    store(b.constant(word, op.getFault()));
    for (Value detail : op.getDetails()) {
      store(detail);
      store(b.shr(detail, 32));
    }
    return Values();
  };
  b.branch(b.eq(wasClaimed, 0), fill, [] { return Values(); });
  op.erase();
}

static LogicalResult lowerKernelAsserts(Operation *root, Target::Kind kind) {
  if (kind != Target::Kind::ROCm && kind != Target::Kind::Vulkan)
    return success();
  SmallVector<cf::AssertOp> asserts;
  for (Operation *kernel : kernel::getKernels(root))
    kernel->walk([&](cf::AssertOp op) { asserts.push_back(op); });
  for (cf::AssertOp op : asserts) {
    if (kind == Target::Kind::Vulkan)
      return emitError(op.getLoc(),
                       "a Vulkan kernel can report a fault only through an "
                       "entry point: add the option 'entry-points' to "
                       "rowq-lower-to-gpu");
    ScalarBuilder b(op);
    b.when(b.bitNot(op.getArg()), [&] { LLVM::Trap::create(b); });
    op.erase();
  }
  return success();
}

namespace {
struct LowerReports : rowq::impl::LowerReportsPassBase<LowerReports> {
  using Base::Base;
  void runOnOperation() override {
    FailureOr<Target> parsed = parseTarget(getOperation(), target);
    if (failed(parsed))
      return signalPassFailure();
    auto recordType = MemRefType::get({sizeof(FaultRecord) / 4},
                                      IntegerType::get(&getContext(), 32));
    for (auto func : getOperation().getOps<func::FuncOp>()) {
      if (!func->hasAttr(kEntryAttr))
        continue;
      func.walk(convertAssertToReport);
      if (failed(func.insertArgument(func.getNumArguments(), recordType, {},
                                     func.getLoc())))
        return signalPassFailure();
      func.walk([&](kernel::ReportOp op) {
        recordFault(op, func.getArguments().back());
      });
    }
    convertReportsToAsserts(getOperation());
    if (failed(lowerKernelAsserts(getOperation(), parsed->kind)))
      signalPassFailure();
  }
};
} // namespace
