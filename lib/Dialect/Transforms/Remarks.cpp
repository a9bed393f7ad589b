//===- Remarks.cpp - What fused, and why the rest did not -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Remarks.h"

#include "Bag.h"
#include "Element.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Says what stands between `op`, a bag, and its neighbours.
static void explainBag(Operation *op, bool isFused) {
  Bag bag = *Bag::get(op);
  StringRef subject;
  auto report = [&](const Twine &reason) {
    emitRemark(op->getLoc()) << subject << ": " << reason;
    return failure();
  };
  if (isFused)
    emitRemark(op->getLoc()) << "fused into " << op->getName();

  subject = "table not fused";
  Operation *producer = bag.table.data.getDefiningOp();
  bool isFloat = bag.table.code && !isInteger(*bag.table.code) &&
                 getBitWidth(*bag.table.code) > 8;
  if (!isFused || (isFloat && producer) ||
      isa_and_present<UnpackRowsOp>(producer))
    (void)absorbProducer(bag.table, report);

  subject = "result not fused";
  if (llvm::any_of(op->getUsers(), [](Operation *user) {
        return isa<QuantizeOp>(user) || isElementwise(user);
      }))
    (void)absorbUser(bag.output, op, report);

  subject = "not batched";
  if (llvm::any_of(op->getUsers(), llvm::IsaPred<tensor::ConcatOp>) &&
      succeeded(checkBatchable(op, report)))
    (void)report("no neighbour in the concatenation is a bag with the same "
                 "mode, options and operand types");
}

static void explainBatch(BatchedEmbeddingBagOp op) {
  Location loc = op.getLoc();
  auto fused = dyn_cast<FusedLoc>(loc);
  for (Location bag : fused ? fused.getLocations() : ArrayRef(loc))
    emitRemark(bag) << "fused into " << op->getName();
}

static void explainQuantize(QuantizeOp op) {
  StringRef subject;
  auto report = [&](const Twine &reason) {
    emitRemark(op.getLoc()) << subject << ": " << reason;
    return failure();
  };
  subject = "product not fused";
  explainMul(op, report);
  subject = "parameters not fused";
  explainDynamicQuantize(op, report);
}

void rowq::detail::emitRemarks(Operation *op, bool isNew) {
  if (isa<EmbeddingBagOp, ScaledEmbeddingBagOp>(op))
    explainBag(op, isNew && isa<ScaledEmbeddingBagOp>(op));
  else if (auto quantize = dyn_cast<QuantizeOp>(op))
    explainQuantize(quantize);
  else if (isNew && isa<BatchedEmbeddingBagOp>(op))
    explainBatch(cast<BatchedEmbeddingBagOp>(op));
  else if (isNew && isa<MulOp, DynamicQuantizeOp>(op))
    emitRemark(op->getLoc()) << "fused into " << op->getName();
}
