//===- CheckLimits.cpp - Refuses what is too large to compile -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A short text can ask for any amount of work:
//
//   arith.addf %a, %a : vector<1000000000xf32>
//
// This refuses such ops before a later pass spells them out.
//
//===----------------------------------------------------------------------===//

#include "Sizes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Limits/Limits.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CHECKLIMITSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static constexpr int64_t kMaxRank = 64;
static constexpr int64_t kMaxIntegerBits = 128;
static constexpr int64_t kMaxVectorElements = 4096;
static constexpr int64_t kMaxExpandedElements = 1 << 22;

static LogicalResult checkLimit(Operation *op, const Twine &what, int64_t found,
                                int64_t limit) {
  if (found <= limit)
    return success();
  return op->emitOpError("has ")
         << what << " " << found << ", which is past the limit of " << limit;
}

static LogicalResult checkType(Operation *op, Type type) {
  if (auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(type)))
    if (failed(checkLimit(op, "an integer of width", integer.getWidth(),
                          kMaxIntegerBits)))
      return failure();
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped || !shaped.hasRank())
    return success();
  if (failed(checkLimit(op, "a value of rank", shaped.getRank(), kMaxRank)))
    return failure();
  int64_t bytes = getElementBytes(shaped);
  for (int64_t size : shaped.getShape())
    if (size > 0 && llvm::MulOverflow(bytes, size, bytes))
      return op->emitOpError("has the type ")
             << type << ", which is too large: its bytes cannot be counted in "
             << "63 bits";
  if (auto vector = dyn_cast<VectorType>(type))
    return checkLimit(op, "a vector of length", vector.getNumElements(),
                      kMaxVectorElements);
  return checkType(op, shaped.getElementType());
}

static LogicalResult checkOp(Operation *op) {
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    llvm::append_range(types, region.getArgumentTypes());
  for (Type type : types)
    if (failed(checkType(op, type)))
      return failure();
  // Compiled code holds every element, unless a `linalg.fill` can make them.
  auto constant = dyn_cast<arith::ConstantOp>(op);
  auto elements =
      constant ? dyn_cast<ElementsAttr>(constant.getValue()) : nullptr;
  if (!elements)
    return success();
  Type element = elements.getElementType();
  bool isFilled = element.isSignlessIntOrIndexOrFloat();
  if (isa<SparseElementsAttr>(elements) ||
      (isa<SplatElementsAttr>(elements) && !isFilled))
    return checkLimit(op, "a sparse or repeated constant of size",
                      elements.getNumElements(), kMaxExpandedElements);
  return success();
}

namespace {
struct CheckLimits : rowq::impl::CheckLimitsPassBase<CheckLimits> {
  using Base::Base;
  void runOnOperation() override {
    markAllAnalysesPreserved();
    WalkResult walk = getOperation().walk<WalkOrder::PreOrder>(
        [](Operation *op) -> WalkResult { return checkOp(op); });
    if (walk.wasInterrupted() || (calls && failed(checkCalls(getOperation()))))
      signalPassFailure();
  }
};
} // namespace
