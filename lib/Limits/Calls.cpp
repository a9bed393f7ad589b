//===- Calls.cpp - Measures a module as if it were inlined ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Forty functions that each call the next one twice are a trillion ops once
// inlined. Each function is measured once, from the sizes of its callees.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "rowq/Limits/Limits.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
class CallChecker {
public:
  LogicalResult check(ModuleOp module);

private:
  /// What an op comes to with its calls inlined.
  struct Size {
    int64_t ops = 0;
    int64_t callDepth = 0;
    int64_t regionDepth = 0;
  };

  Operation *findCallee(Operation *op);
  FailureOr<Size> measure(Operation *op);
  FailureOr<Size> measureCall(Operation *call, Operation *callee);

  SymbolTableCollection symbols;
  DenseMap<Operation *, Size> functions;
  SetVector<Operation *> callers;
  int64_t maxOps = kMaxInlinedOps;
};
} // namespace

Operation *CallChecker::findCallee(Operation *op) {
  if (auto call = dyn_cast<CallOpInterface>(op))
    if (auto name = dyn_cast<SymbolRefAttr>(call.getCallableForCallee()))
      return symbols.lookupNearestSymbolFrom(op, name);
  // A function whose address is taken may be called.
  if (auto address = dyn_cast<func::ConstantOp>(op))
    return symbols.lookupNearestSymbolFrom(op, address.getValueAttr());
  return nullptr;
}

FailureOr<CallChecker::Size> CallChecker::measureCall(Operation *call,
                                                      Operation *callee) {
  if (callers.contains(callee))
    return call->emitOpError("could not be inlined: its callee is recursive");
  auto depth = static_cast<int64_t>(callers.size());
  if (!functions.contains(callee) && depth < kMaxCallDepth) {
    callers.insert(callee);
    FailureOr<Size> size = measure(callee);
    if (failed(size))
      return failure();
    callers.pop_back();
    functions[callee] = *size;
  }
  Size size = functions.lookup(callee);
  if (depth + ++size.callDepth > kMaxCallDepth)
    return call->emitOpError("takes the nesting of calls past the limit of ")
           << kMaxCallDepth;
  // The callee's body becomes part of the caller's.
  --size.regionDepth;
  return size;
}

FailureOr<CallChecker::Size> CallChecker::measure(Operation *op) {
  if (Operation *callee = findCallee(op))
    return measureCall(op, callee);
  Size size{/*ops=*/1};
  for (Region &region : op->getRegions()) {
    for (Operation &inner : region.getOps()) {
      FailureOr<Size> part = measure(&inner);
      if (failed(part))
        return failure();
      size.ops += part->ops;
      size.callDepth = std::max(size.callDepth, part->callDepth);
      size.regionDepth = std::max(size.regionDepth, part->regionDepth + 1);
      if (size.ops > maxOps)
        return inner.emitOpError("takes the number of ops that inlining adds "
                                 "past the limit of ")
               << kMaxInlinedOps;
      if (size.regionDepth > kMaxRegionDepth)
        return inner.emitOpError("takes the nesting of regions, with calls "
                                 "inlined, past the limit of ")
               << kMaxRegionDepth;
    }
  }
  return size;
}

LogicalResult CallChecker::check(ModuleOp module) {
  module.walk([&](Operation *) { ++maxOps; });
  for (Operation &op : *module.getBody()) {
    auto symbol = dyn_cast<SymbolOpInterface>(op);
    if (symbol && symbol.isPrivate())
      continue;
    FailureOr<Size> size = measure(&op);
    if (failed(size))
      return failure();
    maxOps -= size->ops;
  }
  return success();
}

LogicalResult rowq::checkCalls(ModuleOp module) {
  return CallChecker().check(module);
}
