//===- FuseMul.cpp - Fuses a float product of codes into rowq.mul ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Frameworks multiply quantized tensors by way of floats. `rowq.mul` goes from
// codes to codes, and builds none of the three tensors of floats:
//
//   %p = arith.mulf (rowq.dequantize %a), (rowq.dequantize %b)
//   %y = rowq.quantize (relu %p)
// ->
//   %y = rowq.mul <u8> %a(...), %b(...) to (...) relu
//
// It rounds differently, so it is used only where the result stays within one
// code of the chain's.
//
//===----------------------------------------------------------------------===//

#include "Activation.h"
#include "Dequantization.h"
#include "Remarks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// `rowq.mul` applies ReLU to codes, which is ReLU of the values only if their
/// scale is positive.
static bool isPositiveScale(Value scale) {
  auto constant = dyn_cast_if_present<FloatAttr>(Element(scale).getConstant());
  return constant ? constant.getValueAsDouble() > 0
                  : isa_and_present<ChooseQParamsOp>(scale.getDefiningOp());
}

template <typename AffineOp>
static LogicalResult checkParams(AffineOp op, Refuse refuse) {
  if (op.getBlock())
    return refuse("a tensor is not quantized per tensor");
  if (!isa<Float32Type, Float64Type>(getElementTypeOrSelf(op.getScale())))
    return refuse("a scale is narrower than f32");
  return success();
}

static FailureOr<DequantizeOp> matchFactor(const Element &factor, CodeType code,
                                           Refuse refuse) {
  Value source = factor.getSource();
  auto op = source ? source.getDefiningOp<DequantizeOp>() : nullptr;
  if (!op || !factor.isTrailingBroadcast())
    return refuse("a factor is not a dequantize, broadcast as in NumPy");
  if (op.getCode() != code)
    return refuse("the tensors have different code types");
  if (failed(checkParams(op, refuse)))
    return failure();
  if (!hasZeroPointInRange(op))
    return refuse("a zero point may lie outside the range of the codes");
  return op;
}

/// Whether `rowq.mul` gives `result` from these operands. It stretches only
/// static sizes of 1, so a dynamic size beside a static one is that size.
static bool broadcastsTo(RankedTensorType lhs, RankedTensorType rhs,
                         RankedTensorType result) {
  SmallVector<int64_t> shape;
  for (auto [left, right] : llvm::zip_longest(llvm::reverse(lhs.getShape()),
                                              llvm::reverse(rhs.getShape()))) {
    int64_t size = left.value_or(1);
    int64_t other = right.value_or(1);
    if (size == 1 || (ShapedType::isDynamic(size) && other != 1))
      size = other;
    else if (other != 1 && other != size && ShapedType::isStatic(other))
      return false;
    shape.push_back(size);
  }
  return llvm::equal(llvm::reverse(shape), result.getShape());
}

namespace {
struct Product {
  DequantizeOp lhs;
  DequantizeOp rhs;
  bool relu;
};
} // namespace

static FailureOr<Product> matchProduct(QuantizeOp op, Refuse refuse) {
  Element input(op.getInput());
  // How it treats NaN does not matter: NaN and 0 both give the zero point.
  std::optional<Relu> rectified = matchRelu(input);
  Element product = rectified ? rectified->input : input;
  if (!product.getOp<arith::MulFOp>() || !product.getType().isF32())
    return refuse("the input is not a product in f32");
  CodeType code = op.getCode();
  if (!isInteger(code) || getBitWidth(code) > 16)
    return refuse("only integer codes of up to 16 bits stay within one code");
  CodeRange range = getRange(code, op.getRange());
  if (range.min != getRange(code).min || range.max != getRange(code).max)
    return refuse("the result has a narrowed range");
  if (failed(checkParams(op, refuse)))
    return failure();
  if (rectified && !isPositiveScale(op.getScale()))
    return refuse("the scale after a ReLU may be negative");
  FailureOr<DequantizeOp> lhs =
      matchFactor(product.getOperand(0), code, refuse);
  if (failed(lhs))
    return failure();
  FailureOr<DequantizeOp> rhs =
      matchFactor(product.getOperand(1), code, refuse);
  if (failed(rhs))
    return failure();
  if (!broadcastsTo(lhs->getType(), rhs->getType(), op.getType()))
    return refuse("the factors do not determine the result's shape");
  return Product{*lhs, *rhs, rectified.has_value()};
}

void rowq::detail::explainMul(QuantizeOp op, Refuse refuse) {
  Element input(op.getInput());
  std::optional<Relu> rectified = matchRelu(input);
  if ((rectified ? rectified->input : input).getOp<arith::MulFOp>())
    (void)matchProduct(op, refuse);
}

static LogicalResult fuseMul(QuantizeOp op, PatternRewriter &rewriter) {
  FailureOr<Product> product = matchProduct(op, [&](const Twine &reason) {
    return rewriter.notifyMatchFailure(op, reason);
  });
  if (failed(product))
    return failure();
  auto [lhs, rhs, relu] = *product;
  auto orZero = [&](Value zeroPoint) {
    return zeroPoint ? zeroPoint
                     : createScalarConstant(rewriter, op.getLoc(),
                                            rewriter.getI32IntegerAttr(0));
  };
  Value lhsZero = orZero(lhs.getZeroPoint());
  Value rhsZero = orZero(rhs.getZeroPoint());
  Value outZero = orZero(op.getZeroPoint());
  Value fused =
      MulOp::create(rewriter, op.getLoc(), op.getType(), lhs.getInput(),
                    lhs.getScale(), lhsZero, rhs.getInput(), rhs.getScale(),
                    rhsZero, op.getScale(), outZero, op.getCode(), relu);
  replaceWithProducers(rewriter, op, fused);
  return success();
}

void rowq::populateFuseMulPatterns(RewritePatternSet &patterns) {
  patterns.add(fuseMul);
}
