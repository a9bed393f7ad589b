//===- FuseBags.cpp - Fuses the ops on either side of a bag ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bag.h"
#include "Element.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static bool isPooledFloat(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type>(type);
}

/// Records that values pass through `type`. A bag rounds once on each side.
static LogicalResult addRounding(Type &roundTo, Type type, Refuse refuse) {
  if (type.isF32())
    return success();
  if (roundTo && roundTo != type)
    return refuse("values are rounded to both f16 and bf16");
  roundTo = type;
  return success();
}

//===----------------------------------------------------------------------===//
// The table
//===----------------------------------------------------------------------===//

/// The vector that `column` is a reshape of.
static Value getVectorBehind(Value column) {
  auto expand = column.getDefiningOp<tensor::ExpandShapeOp>();
  return expand && expand.getSrcType().getRank() == 1 ? expand.getSrc()
                                                      : Value();
}

static void absorb(Bag::Table &table, DequantizeOp op) {
  table.data = op.getInput();
  table.code = op.getCode();
  table.scale = op.getScale();
  table.zeroPoint = op.getZeroPoint();
  table.block = op.getBlockAttr();

  // Per-row parameters can be read where they are, without their reshape.
  if (op.getBlock() != ArrayRef<int64_t>{1, kWholeDim})
    return;
  Value scale = getVectorBehind(table.scale);
  Value zeroPoint = table.zeroPoint;
  if (zeroPoint && op.getZeroPoint().getType().getRank() != 0)
    zeroPoint = getVectorBehind(zeroPoint);
  if (scale && (zeroPoint || !table.zeroPoint)) {
    table.scale = scale;
    table.zeroPoint = zeroPoint;
    table.block = nullptr;
  }
}

static void absorb(Bag::Table &table, DequantizeRowwiseOp op) {
  table.data = op.getData();
  if (op.isPacked()) {
    table.code.reset();
    table.format = op.getFormat();
    for (auto [field, tensor] : llvm::zip_equal(
             table.format.getLayout().getSeparate(), op.getParams()))
      (field->place == Place::ZeroPoint ? table.zeroPoint
       : field->place == Place::Bias    ? table.bias
       : table.scale                    ? table.secondScale
                                        : table.scale) = tensor;
    return;
  }
  table.code = op.getFormat().getCode();
  table.scale = op.getParams().front();
  if (op.getFormat().hasBias())
    table.bias = op.getParams().back();
}

static LogicalResult absorb(Bag::Table &table, UnpackRowsOp op, Refuse refuse) {
  RowFormatAttr format = op.getFormat();
  if (table.data != op.getCodes())
    return refuse("the table is a parameter of the unpacked rows");
  if (getNumber(*table.code) != getNumber(format.getCode()))
    return refuse("the codes are unpacked and read with different signs");
  if (format.hasScale()) {
    Value bias = format.hasBias() ? op.getParams().back() : Value();
    if (table.scale != op.getParams().front() || table.bias != bias ||
        table.zeroPoint || table.block)
      return refuse(
          "the unpacked codes are not read with their own parameters");
    table.scale = table.bias = nullptr;
  } else if (table.block &&
             cast<ShapedType>(table.scale.getType()).isDynamicDim(1)) {
    return refuse("the unpacked codes have a dynamic number of groups");
  }
  table.data = op.getRows();
  table.format = format;
  table.code.reset();
  return success();
}

static LogicalResult absorbCast(Bag::Table &table, Refuse refuse) {
  Element cast(table.data);
  if (!cast.getOp<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp,
                  arith::UIToFPOp>())
    return refuse("the table is not made by a dequantize or a cast");
  Element input = cast.getOperand(0);
  Value data = input.getSourceLike(table.data);
  std::optional<CodeType> code = getCodeType(input.getType());
  if (!data || !code || getBitWidth(*code) > (isInteger(*code) ? 16 : 32))
    return refuse(
        "the table is cast from a type or layout that bags do not read");
  if (cast.getOp<arith::TruncFOp>() && !isDefaultTruncation(cast))
    return refuse("the table is not rounded to nearest even");
  bool isExact = cast.getOp<arith::ExtFOp>() || getBitWidth(*code) == 8;
  if (!isExact && failed(addRounding(table.roundTo, cast.getType(), refuse)))
    return failure();
  if (cast.getOp<arith::UIToFPOp>())
    code = code == CodeType::I8 ? CodeType::U8 : CodeType::U16;
  table.data = data;
  table.code = code;
  return success();
}

LogicalResult rowq::detail::absorbProducer(Bag::Table &table, Refuse refuse) {
  if (table.format)
    return refuse("the table is packed already");
  Operation *producer = table.data.getDefiningOp();
  if (auto unpack = dyn_cast_if_present<UnpackRowsOp>(producer))
    return absorb(table, unpack, refuse);
  Type type = getElementTypeOrSelf(table.data);
  if (!isPooledFloat(type))
    return refuse("the table holds codes already");
  if (auto shapeCast = dyn_cast_if_present<tensor::CastOp>(producer);
      shapeCast && tensor::canFoldIntoConsumerOp(shapeCast))
    producer = shapeCast.getSource().getDefiningOp();
  if (!isa_and_present<DequantizeOp, DequantizeRowwiseOp>(producer))
    return absorbCast(table, refuse);

  auto affine = dyn_cast<DequantizeOp>(producer);
  if (affine && affine.getInput().getType().isDynamicDim(1))
    return refuse("the codes have a dynamic width");
  if (affine && affine.getBlock() &&
      affine.getScale().getType().isDynamicDim(1) &&
      affine.getInput().getType().getDimSize(1) % affine.getBlock()->back() !=
          0)
    return refuse("a short last group is one of a dynamic number");
  if (failed(addRounding(table.roundTo, type, refuse)))
    return failure();
  if (affine)
    absorb(table, affine);
  else
    absorb(table, cast<DequantizeRowwiseOp>(producer));
  return success();
}

//===----------------------------------------------------------------------===//
// The result
//===----------------------------------------------------------------------===//

static LogicalResult checkCastOf(Value pooled, Operation *user, Refuse refuse) {
  if (!isElementwise(user))
    return refuse("the result is not used by a quantize or a cast");
  Value result = user->getResult(0);
  Element cast(result);
  if (!cast.getOp<arith::ExtFOp, arith::TruncFOp>() ||
      cast.getOperand(0).getSourceLike(result) != pooled)
    return refuse("the result is not used by a quantize or a cast");
  if (!isPooledFloat(cast.getType()))
    return refuse("the result is cast to a type other than f32, f16 and bf16");
  if (cast.getOp<arith::TruncFOp>() && !isDefaultTruncation(cast))
    return refuse("the result is not rounded to nearest even");
  return success();
}

LogicalResult rowq::detail::absorbUser(Bag::Output &output, Operation *bag,
                                       Refuse refuse) {
  Value pooled = bag->getResult(0);
  if (output.code)
    return refuse("the result is quantized already");
  if (!pooled.hasOneUse())
    return refuse("the result does not have exactly one use");
  Operation *user = *pooled.user_begin();
  auto quantize = dyn_cast<QuantizeOp>(user);
  if (!quantize && failed(checkCastOf(pooled, user, refuse)))
    return failure();
  if (quantize && quantize.getBlock())
    return refuse("the result is not quantized per tensor");
  if (user->getBlock() != bag->getBlock())
    return refuse("the result is used in another block");
  if (failed(addRounding(output.roundTo, output.type.getElementType(), refuse)))
    return failure();

  output.type = cast<RankedTensorType>(user->getResult(0).getType());
  if (output.roundTo == output.type.getElementType())
    output.roundTo = nullptr;
  if (quantize) {
    output.scale = quantize.getScale();
    output.zeroPoint = quantize.getZeroPoint();
    output.code = quantize.getCodeAttr();
    output.range = quantize.getRangeAttr();
    output.formula = quantize.getFormula();
  }
  return success();
}

namespace {
/// Takes in one neighbour at a time; the driver comes back for the next.
template <typename BagOp>
struct FuseIntoBag final : OpRewritePattern<BagOp> {
  using OpRewritePattern<BagOp>::OpRewritePattern;

  LogicalResult matchAndRewrite(BagOp op,
                                PatternRewriter &rewriter) const override {
    auto refuse = [&](const Twine &reason) {
      return rewriter.notifyMatchFailure(op, reason);
    };
    Bag bag = *Bag::get(op);
    Operation *replaced = op;
    if (failed(absorbProducer(bag.table, refuse))) {
      if (failed(absorbUser(bag.output, op, refuse)))
        return failure();
      // The user's other operands may be defined after the bag.
      replaced = *op->user_begin();
      rewriter.setInsertionPoint(replaced);
    }
    replaceWithProducers(rewriter, replaced,
                         bag.create(rewriter, op.getLoc())->getResults());
    return success();
  }
};
} // namespace

void rowq::populateFuseBagPatterns(RewritePatternSet &patterns) {
  patterns.add<FuseIntoBag<EmbeddingBagOp>, FuseIntoBag<ScaledEmbeddingBagOp>>(
      patterns.getContext());
}
