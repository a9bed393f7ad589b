//===- FuseQuantize.cpp - Fuses the steps of a quantization ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each of these pairs becomes one op, which spares a pass over memory:
//
//   unpack_rows; dequantize_rowwise   ->   dequantize_rowwise of packed rows
//   unpack_rows; pack_rows            ->   repack_rows
//   quantize_rowwise; pack_rows       ->   quantize_rowwise to packed rows
//   choose_qparams; quantize          ->   dynamic_quantize
//
// The last pays only if a block is one run of memory, and is one of many: a
// task then quantizes the block that it has just searched.
//
//===----------------------------------------------------------------------===//

#include "Remarks.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// The `Producer` whose results are exactly the codes and parameters that `op`
/// takes, if both read them as the same code type.
template <typename Producer, typename Consumer>
static Producer getRowsProducer(Consumer op) {
  auto producer = op->getOperand(0).template getDefiningOp<Producer>();
  if (producer && llvm::equal(producer->getResults(), op->getOperands()) &&
      producer.getFormat().getPlain() && op.getFormat().getPlain() &&
      producer.getFormat().getCode() == op.getFormat().getCode())
    return producer;
  return nullptr;
}

static LogicalResult fuseUnpackAndDequantize(DequantizeRowwiseOp op,
                                             PatternRewriter &rewriter) {
  auto unpack = getRowsProducer<UnpackRowsOp>(op);
  if (!unpack || op.isPacked())
    return rewriter.notifyMatchFailure(op, "the rows are not just unpacked");
  Value fused = DequantizeRowwiseOp::create(rewriter, op.getLoc(), op.getType(),
                                            unpack.getRows(), ValueRange(),
                                            unpack.getFormat());
  replaceWithProducers(rewriter, op, fused);
  return success();
}

static LogicalResult fuseUnpackAndPack(PackRowsOp op,
                                       PatternRewriter &rewriter) {
  auto unpack = getRowsProducer<UnpackRowsOp>(op);
  if (!unpack)
    return rewriter.notifyMatchFailure(op, "the rows are not just unpacked");
  Value fused = RepackRowsOp::create(rewriter, op.getLoc(), op.getType(),
                                     unpack.getRows(), unpack.getFormat(),
                                     op.getFormat(), /*check=*/false);
  replaceWithProducers(rewriter, op, fused);
  return success();
}

static LogicalResult fuseQuantizeAndPack(PackRowsOp op,
                                         PatternRewriter &rewriter) {
  auto quantize = getRowsProducer<QuantizeRowwiseOp>(op);
  if (!quantize || quantize.isPacked())
    return rewriter.notifyMatchFailure(op, "the rows are not just quantized");
  if (!llvm::all_of(quantize->getResults(), std::mem_fn(&Value::hasOneUse)))
    return rewriter.notifyMatchFailure(op, "the codes are needed unpacked too");
  // Here, and not at `op`, which might be in a loop or a branch.
  rewriter.setInsertionPoint(quantize);
  auto fused = QuantizeRowwiseOp::create(
      rewriter, quantize.getLoc(), op.getType(), TypeRange(),
      quantize.getInput(), quantize.getLimits(), quantize.getValidRows(),
      op.getFormat(), quantize.getCheck());
  replaceWithProducers(rewriter, op, fused.getData());
  return success();
}

/// Whether each block is one run of memory, and there can be more than one.
static bool isOneOfManyRuns(ArrayRef<int64_t> block) {
  auto isWhole = [](int64_t size) { return size == kWholeDim; };
  ArrayRef<int64_t> inner =
      block.drop_while([](int64_t size) { return size == 1; });
  return !llvm::all_of(block, isWhole) &&
         (inner.empty() || llvm::all_of(inner.drop_front(), isWhole));
}

static bool hasZeroZeroPoint(ChooseQParamsOp op) {
  return !isUnsigned(op.getCode()) && (op.getScheme() == Scheme::Symmetric ||
                                       op.getScheme() == Scheme::AbsMax);
}

static FailureOr<ChooseQParamsOp> matchChoice(QuantizeOp op, Refuse refuse) {
  auto choose = op.getScale().getDefiningOp<ChooseQParamsOp>();
  if (!choose || choose.getInput() != op.getInput())
    return refuse("the scale is not chosen from the input");
  if (op.getZeroPoint() ? op.getZeroPoint() != choose.getZeroPoint()
                        : !hasZeroZeroPoint(choose))
    return refuse("the zero point is not the chosen one");
  if (choose.getCode() != op.getCode() || choose.getRange() != op.getRange() ||
      choose.getBlock() != op.getBlock())
    return refuse(
        "the parameters are chosen for another code type, range or block");
  if (!op.getBlock() || !isOneOfManyRuns(*op.getBlock()))
    return refuse("a block is strided or is the whole tensor");
  if (choose->getBlock() != op->getBlock())
    return refuse("the ops are in different blocks");
  return choose;
}

void rowq::detail::explainDynamicQuantize(QuantizeOp op, Refuse refuse) {
  if (op.getScale().getDefiningOp<ChooseQParamsOp>())
    (void)matchChoice(op, refuse);
}

static LogicalResult fuseChooseAndQuantize(QuantizeOp op,
                                           PatternRewriter &rewriter) {
  FailureOr<ChooseQParamsOp> choice = matchChoice(op, [&](const Twine &reason) {
    return rewriter.notifyMatchFailure(op, reason);
  });
  if (failed(choice))
    return failure();
  ChooseQParamsOp choose = *choice;
  rewriter.setInsertionPoint(choose);
  auto fused = DynamicQuantizeOp::create(
      rewriter, op.getLoc(), op.getType(), choose.getScale().getType(),
      choose.getZeroPoint().getType(), op.getInput(), op.getCodeAttr(),
      choose.getSchemeAttr(), op.getBlockAttr(), op.getRangeAttr(),
      choose.getEpsAttr(), op.getFormulaAttr());
  rewriter.replaceOp(op, fused.getCodes());
  rewriter.replaceOp(choose, {fused.getScale(), fused.getZeroPoint()});
  return success();
}

void rowq::populateFuseQuantizePatterns(RewritePatternSet &patterns) {
  patterns.add(fuseUnpackAndDequantize);
  patterns.add(fuseUnpackAndPack);
  patterns.add(fuseQuantizeAndPack);
  patterns.add(fuseChooseAndQuantize);
}
