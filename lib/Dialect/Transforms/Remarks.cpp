//===- Remarks.cpp - What fused, and why the rest did not -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Remarks.h"

#include "Bag.h"
#include "Gather.h"
#include "Product.h"
#include "SpelledTable.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

namespace {
/// A `Refuse` that emits the reason.
struct Reporter {
  LogicalResult operator()(const Twine &reason) const {
    emitRemark(loc) << subject << ": " << reason;
    return failure();
  }

  Location loc;
  StringRef subject = {};
};
} // namespace

/// Whether a few steps lead to `tensor` from a matrix of codes.
static bool isMadeFromCodes(Value tensor) {
  constexpr size_t kMaxSteps = 32;
  SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t i = 0; i < reached.size() && i < kMaxSteps; ++i) {
    auto type = dyn_cast<RankedTensorType>(reached[i].getType());
    Operation *op = reached[i].getDefiningOp();
    if (!type || type.getRank() < 2)
      continue;
    if (isa_and_present<DequantizeOp, DequantizeRowwiseOp>(op) ||
        (isCodeOfTable(type.getElementType()) && type.getShape().back() != 1))
      return true;
    if (op && (isElementwise(op) ||
               isa_and_present<tensor::TensorDialect>(op->getDialect())))
      reached.insert_range(op->getOperands());
  }
  return false;
}

/// If `op` reads a table of floats that is made from codes, says why that is
/// built, and returns true.
static bool explainCopy(Operation *op) {
  Reporter report{op->getLoc(), "table not fused"};
  std::optional<Bag> bag = Bag::get(op);
  if (bag || isa<ScaledMatmulOp>(op)) {
    Table table = bag ? bag->table : Table::get(cast<ScaledMatmulOp>(op));
    if (!table.isPlain() || !isMadeFromCodes(table.data))
      return false;
    if (succeeded(
            SpelledTable::match(Element(table.data), table.roundTo, report)))
      (void)report("its rows are gathered or cast to another shape");
    return true;
  }
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic)
    return false;
  for (auto read : generic.getBody()->getOps<tensor::ExtractOp>()) {
    if (!isPlainFloat(read.getType()) || !isMadeFromCodes(read.getTensor()))
      continue;
    std::string reason = "the op is neither a gather of rows nor a bag";
    if (op->getNumResults() == 1)
      (void)Gather::match(op->getResult(0), [&](const Twine &found) {
        reason = found.str();
        return failure();
      });
    (void)report(reason);
    return true;
  }
  return false;
}

/// Says what stands between `op`, a bag, and its neighbours.
static void explainBag(Operation *op, bool isFused) {
  Bag bag = *Bag::get(op);
  Reporter report{op->getLoc()};
  if (isFused)
    emitRemark(op->getLoc()) << "fused into " << op->getName();

  report.subject = "table not fused";
  Operation *producer = bag.table.data.getDefiningOp();
  if (!explainCopy(op) && (!isFused || (bag.table.isPlain() && producer) ||
                           isa_and_present<UnpackRowsOp>(producer)))
    (void)absorbProducer(bag.table, report);

  report.subject = "result not fused";
  if (llvm::any_of(op->getUsers(), [](Operation *user) {
        return isa<QuantizeOp>(user) || isElementwise(user);
      }))
    (void)absorbUser(bag.output, op, report);

  report.subject = "not batched";
  if (llvm::any_of(op->getUsers(), llvm::IsaPred<tensor::ConcatOp>) &&
      succeeded(checkBatchable(op, report)))
    (void)report("no neighbour in the concatenation is a bag with the same "
                 "mode, options and operand types");
}

static void explainProduct(ScaledMatmulOp op, bool isFused) {
  Product product = Product::get(op);
  Reporter report{op.getLoc()};
  if (isFused)
    emitRemark(op.getLoc()) << "fused into " << op->getName();

  report.subject = "table not fused";
  Table &table = product.table;
  if (!explainCopy(op) &&
      (table.isPlain() || table.data.getDefiningOp<UnpackRowsOp>()))
    (void)absorbProducer(table, report);

  report.subject = "query not fused";
  if (product.query.data.getDefiningOp<DequantizeOp>())
    (void)absorbProducer(product.query, table, report);

  report.subject = "result not fused";
  explainScores(op, report);
  if (llvm::any_of(op->getUsers(), llvm::IsaPred<QuantizeOp>))
    (void)absorbUser(product.output, op, report);
}

static void explainBatch(BatchedEmbeddingBagOp op) {
  Location loc = op.getLoc();
  auto fused = dyn_cast<FusedLoc>(loc);
  for (Location bag : fused ? fused.getLocations() : ArrayRef(loc))
    emitRemark(bag) << "fused into " << op->getName();
}

static void explainQuantize(QuantizeOp op) {
  Reporter report{op.getLoc()};
  report.subject = "product not fused";
  explainMul(op, report);
  report.subject = "parameters not fused";
  explainDynamicQuantize(op, report);
}

void rowq::detail::emitRemarks(Operation *op, bool isNew) {
  if (isa<EmbeddingBagOp, ScaledEmbeddingBagOp>(op))
    explainBag(op, isNew && isa<ScaledEmbeddingBagOp>(op));
  else if (auto product = dyn_cast<ScaledMatmulOp>(op))
    explainProduct(product, isNew);
  else if (auto quantize = dyn_cast<QuantizeOp>(op))
    explainQuantize(quantize);
  else if (isNew && isa<BatchedEmbeddingBagOp>(op))
    explainBatch(cast<BatchedEmbeddingBagOp>(op));
  else if (isNew && isa<MulOp, DynamicQuantizeOp>(op))
    emitRemark(op->getLoc()) << "fused into " << op->getName();
  else if (auto dequantize = dyn_cast<DequantizeOp>(op))
    explainGatheredCodes(dequantize,
                         Reporter{op->getLoc(), "gather not fused"});
  else {
    emitRemarksOnCopies(op);
    explainPooling(op, Reporter{op->getLoc(), "pooling not fused"});
  }
}

void rowq::detail::emitRemarksOnCopies(Operation *op) {
  if (!explainCopy(op))
    explainContraction(op, Reporter{op->getLoc(), "product not fused"});
}
