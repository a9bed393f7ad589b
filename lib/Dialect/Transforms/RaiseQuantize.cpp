//===- RaiseQuantize.cpp - Finds quantize in linalg and arith -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Front ends spell a quantize as elementwise arithmetic, and the choice of its
// scale as a reduction:
//
//   %s = max(amax(abs(%x)), eps) / 127
//   fptosi(clamp(roundeven(%x / %s) + %z, -128, 127))
//
// The second becomes `rowq.quantize`, and then the first `rowq.choose_qparams`.

#include "Dequantization.h"
#include "Reduction.h"
#include "Reshapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/Transforms/Passes.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

namespace {
/// The constants that a value is clamped between.
struct Clamp {
  /// Takes in the steps at the end of `element` that clamp, and gives the rest.
  Element peel(Element element);

  double least = -INFINITY, most = INFINITY;

private:
  std::optional<Element> peelOne(const Element &element);
};

struct Quantization {
  Value input;
  /// Without one, `factor` is the reciprocal of the scale.
  std::optional<Element> scale = std::nullopt;
  double factor = 0;
  std::optional<Element> zeroPoint = std::nullopt;
  Formula formula = Formula::Divide;
  Clamp clamp = {};
};
} // namespace

/// It leaves out `maxnumf` and `minnumf`, which are there to replace NaN.
std::optional<Element> Clamp::peelOne(const Element &element) {
  auto take = [&](const Element &x, double bound,
                  bool isLeast) -> std::optional<Element> {
    if (std::isnan(bound) || (isLeast ? bound > most : bound < least))
      return std::nullopt;
    if (isLeast)
      least = std::max(least, bound);
    else
      most = std::min(most, bound);
    return x;
  };
  if (element.getOp<arith::MaximumFOp, arith::MinimumFOp>())
    for (unsigned side : {0, 1})
      if (std::optional<double> bound = getNumber(element.getOperand(1 - side)))
        return take(element.getOperand(side), *bound,
                    element.getOp<arith::MaximumFOp>() != nullptr);
  if (!element.getOp<arith::SelectOp>())
    return std::nullopt;

  // x < bound ? bound : x, or its mirror image.
  Element test = element.getOperand(0), x = element.getOperand(2);
  auto compare = cast_if_present<arith::CmpFOp>(test.getOp<arith::CmpFOp>());
  std::optional<double> bound = getNumber(element.getOperand(1));
  if (!compare || !bound || !(test.getOperand(0) == x) ||
      getNumber(test.getOperand(1)) != bound)
    return std::nullopt;
  using P = arith::CmpFPredicate;
  P predicate = compare.getPredicate();
  bool isLeast =
      llvm::is_contained({P::OLT, P::OLE, P::ULT, P::ULE}, predicate);
  if (!isLeast &&
      !llvm::is_contained({P::OGT, P::OGE, P::UGT, P::UGE}, predicate))
    return std::nullopt;
  return take(x, *bound, isLeast);
}

Element Clamp::peel(Element element) {
  // IREE clamps once more before it converts.
  constexpr int kMaxBounds = 4;
  for (int step = 0; step < kMaxBounds; ++step) {
    std::optional<Element> inner = peelOne(element.skipUnitReshapes());
    if (!inner)
      break;
    element = *inner;
  }
  return element;
}

/// Takes in a zero point that is added last in `element`, and gives the rest.
static Element peelZeroPoint(Quantization &found, const Element &element) {
  if (!element.getOp<arith::AddFOp>() || found.zeroPoint)
    return element;
  for (unsigned side : {0, 1}) {
    Element zero = element.getOperand(1 - side);
    if (getNumber(zero) ||
        zero.skipUnitReshapes().getOp<arith::SIToFPOp, arith::UIToFPOp>()) {
      found.zeroPoint = zero;
      return element.getOperand(side);
    }
  }
  return element;
}

/// Matches x / scale, or x * (1 / scale).
static LogicalResult matchScaling(Quantization &found, const Element &scaled,
                                  Value root) {
  if (!scaled.getType().isF32())
    return failure();
  if (scaled.getOp<arith::DivFOp>()) {
    found.input = skipWidening(scaled.getOperand(0)).getSourceLike(root);
    found.scale = scaled.getOperand(1);
    // The op rounds its scale to f32 itself.
    if (isDefaultTruncation(*found.scale) &&
        found.scale->getOperand(0).getType().isF64())
      found.scale = found.scale->getOperand(0);
    return success(found.input && found.formula == Formula::Divide);
  }
  if (!scaled.getOp<arith::MulFOp>())
    return failure();
  if (found.formula == Formula::Divide)
    found.formula = Formula::Reciprocal;
  for (unsigned side : {0, 1}) {
    found.input = skipWidening(scaled.getOperand(side)).getSourceLike(root);
    Element factor = scaled.getOperand(1 - side).skipUnitReshapes();
    if (!found.input)
      continue;
    found.factor = static_cast<float>(getNumber(factor).value_or(0));
    if (std::isnormal(found.factor))
      return success();
    if (factor.getOp<arith::DivFOp>() &&
        getNumber(factor.getOperand(0)) == 1.0) {
      found.scale = factor.getOperand(1);
      return success();
    }
  }
  return failure();
}

static FailureOr<CodeType> matchSteps(Quantization &found, Value codes) {
  Element last(codes);
  std::optional<CodeType> code = getCodeType(last.getType());
  if (!code)
    return failure();
  Clamp &clamp = found.clamp;
  if (isFp8(*code)) {
    auto top = static_cast<double>(getRange(*code).max);
    if (!isDefaultTruncation(last) ||
        failed(matchScaling(found, clamp.peel(last.getOperand(0)), codes)) ||
        clamp.least != -top || clamp.most != top)
      return failure();
    return *code;
  }
  if (!last.getOp<arith::FPToSIOp, arith::FPToUIOp>() ||
      getBitWidth(*code) > 16)
    return failure();

  Element rounded = peelZeroPoint(found, clamp.peel(last.getOperand(0)));
  if (!rounded.getOp<math::RoundEvenOp>())
    return failure();
  Element scaled = rounded.getOperand(0);
  if (!found.zeroPoint) {
    // Whole bounds may as well apply before the rounding.
    scaled = peelZeroPoint(found, clamp.peel(scaled));
    if (found.zeroPoint)
      found.formula = Formula::ZeroPointFirst;
  }
  if (failed(matchScaling(found, scaled, codes)))
    return failure();
  // torch-mlir converts to unsigned codes as if they were signed.
  if (last.getOp<arith::FPToUIOp>() ||
      (clamp.least >= 0 && std::isfinite(clamp.most) &&
       clamp.most > static_cast<double>(getRange(*code).max)))
    code = code == CodeType::I8 ? CodeType::U8 : CodeType::U16;
  return *code;
}

/// The op reports a zero point outside the range of its codes.
static bool isInRange(const Element &zeroPoint, CodeType code) {
  CodeRange range = getRange(code);
  if (std::optional<double> number = getNumber(zeroPoint))
    return std::floor(*number) == *number &&
           *number >= static_cast<double>(range.min) &&
           *number <= static_cast<double>(range.max);
  Element cast = zeroPoint.skipUnitReshapes();
  return cast.getOperand(0).getType().isInteger(getBitWidth(code)) &&
         isUnsigned(code) == (cast.getOp<arith::UIToFPOp>() != nullptr);
}

static LogicalResult raiseQuantize(Operation *op, PatternRewriter &rewriter,
                                   Refuse refuse) {
  Quantization found;
  FailureOr<CodeType> code = matchSteps(found, op->getResult(0));
  if (failed(code))
    return refuse("the op does not end the steps of a quantize");

  // To convert what is out of range is undefined, so that may saturate.
  CodeRange all = getRange(*code);
  double least = std::max(found.clamp.least, static_cast<double>(all.min));
  double most = std::min(found.clamp.most, static_cast<double>(all.max));
  if (least >= most || std::floor(least) != least || std::floor(most) != most)
    return refuse("the bounds are not two codes");
  std::array range = {static_cast<int64_t>(least), static_cast<int64_t>(most)};

  ArrayRef<int64_t> shape = getShape(found.input);
  FailureOr<SmallVector<int64_t>> block =
      found.scale ? found.scale->getBlock()
                  : SmallVector<int64_t>(shape.size(), kWholeDim);
  if (failed(block) ||
      (found.scale && !coversInBlocks(*found.scale, *block, shape)) ||
      (!shape.empty() &&
       llvm::all_of(*block, [](int64_t size) { return size == 1; })))
    return refuse("the scale is not shared by blocks of values");
  std::optional<Element> zeros;
  if (found.zeroPoint && !isInRange(*found.zeroPoint, *code))
    return refuse("the zero point may lie outside the range of the codes");
  if (found.zeroPoint && !getNumber(*found.zeroPoint)) {
    zeros = found.zeroPoint->skipUnitReshapes().getOperand(0);
    FailureOr<SmallVector<int64_t>> own = zeros->getBlock();
    if (failed(own) || !coversInBlocks(*zeros, *own, shape) ||
        (!zeros->isUniform() && *own != *block))
      return refuse("the zero point is not shared like the scale");
  }

  Location loc = op->getLoc();
  // In f64, the reciprocal of this scale rounds to the factor again.
  Value scale =
      found.scale
          ? found.scale->materialize(rewriter, loc)
          : createScalarConstant(rewriter, loc,
                                 rewriter.getF64FloatAttr(1 / found.factor));
  Value zeroPoint;
  if (zeros)
    zeroPoint = zeros->materialize(rewriter, loc);
  else if (found.zeroPoint)
    zeroPoint =
        createScalarConstant(rewriter, loc,
                             rewriter.getI32IntegerAttr(static_cast<int32_t>(
                                 *getNumber(*found.zeroPoint))));
  bool isNarrowed = range[0] != all.min || range[1] != all.max;
  Value raised = QuantizeOp::create(
      rewriter, loc, op->getResult(0).getType(), found.input, scale, zeroPoint,
      *code,
      getShape(scale).empty() ? nullptr : rewriter.getDenseI64ArrayAttr(*block),
      isNarrowed ? rewriter.getDenseI64ArrayAttr(range) : nullptr,
      found.formula);
  replaceWithProducers(rewriter, op, raised);
  return success();
}

/// Whether `element`, whose root is the scale of `op`, is the largest magnitude
/// in each of the blocks that `op` has.
static bool isLargestMagnitude(Element element, QuantizeOp op) {
  element = element.skipUnitReshapes();
  std::optional<Reduction> found = element.getSource()
                                       ? Reduction::match(element.getSource())
                                       : std::nullopt;
  if (!found || !isa<arith::MaximumFOp>(found->combiner) ||
      !(cast<FloatAttr>(found->start).getValueAsDouble() <= 0) ||
      !found->input.getOp<math::AbsFOp>())
    return false;
  Element x = skipWidening(found->input.getOperand(0));
  if (x.getSource() != op.getInput() || !x.getSourceMap().isPermutation())
    return false;
  // From the indices of the input to those of the reduction's result.
  AffineMap kept =
      found->getResultMap().compose(inversePermutation(x.getSourceMap()));
  for (auto [dim, size] : llvm::enumerate(getShape(op.getInput()))) {
    int64_t block = op.getBlock() ? (*op.getBlock())[dim] : kWholeDim;
    AffineExpr index = getAffineDimExpr(dim, op.getContext());
    std::optional<unsigned> position = kept.getResultPosition(index);
    if (size != 1 && (position ? block != 1 || element.getSourceMap().getResult(
                                                   *position) != index
                               : block != kWholeDim || size == 0))
      return false;
  }
  return true;
}

static LogicalResult raiseChoice(QuantizeOp op, PatternRewriter &rewriter) {
  if (op.getZeroPoint() || isUnsigned(op.getCode()) ||
      getBitWidth(op.getCode()) > 16 ||
      !op.getScale().getType().getElementType().isF32())
    return rewriter.notifyMatchFailure(op, "the codes are not symmetric");
  Clamp after, before;
  Element quotient = after.peel(Element(op.getScale())).skipUnitReshapes();
  if (!quotient.getOp<arith::DivFOp>() ||
      !isLargestMagnitude(before.peel(quotient.getOperand(0)), op) ||
      std::min(before.most, after.most) != INFINITY ||
      std::min(before.least, after.least) > 0)
    return rewriter.notifyMatchFailure(op, "the scale is not chosen");

  CodeRange range = getRange(op.getCode(), op.getRange());
  std::optional<double> divisor = getNumber(quotient.getOperand(1));
  bool isSymmetric = after.least > 0;
  // The least positive number leaves every scale as it is.
  auto eps = static_cast<float>(std::max(before.least, after.least));
  eps = std::max(eps, std::numeric_limits<float>::denorm_min());
  // No value is then as low as the extra negative code.
  if (isSymmetric && divisor == static_cast<double>(range.max) &&
      range.min < -range.max && std::isnormal(eps))
    range.min = -range.max;
  if (range.min > 0 || range.max < 1 || !std::isfinite(eps) ||
      divisor != (isSymmetric ? static_cast<double>(range.max - range.min) / 2
                              : static_cast<double>(range.max)))
    return rewriter.notifyMatchFailure(op, "no scheme has this divisor");

  DenseI64ArrayAttr narrowed;
  if (CodeRange all = getRange(op.getCode());
      range.min != all.min || range.max != all.max)
    narrowed = rewriter.getDenseI64ArrayAttr({range.min, range.max});
  Location loc = op.getLoc();
  Value stored = skipReshapes(op.getScale());
  rewriter.setInsertionPoint(stored.getDefiningOp());
  RankedTensorType type = op.getScale().getType();
  Value scale =
      ChooseQParamsOp::create(
          rewriter, loc, type, type.clone(rewriter.getI32Type()), op.getInput(),
          op.getCode(), isSymmetric ? Scheme::Symmetric : Scheme::AbsMax,
          op.getBlockAttr(), narrowed, rewriter.getF32FloatAttr(eps))
          .getScale();
  Value replaced = op.getScale();
  Value asStored = reshape(rewriter, loc, scale, getShape(stored));
  rewriter.modifyOpInPlace(op, [&] { op.setRangeAttr(narrowed); });
  if (replaced != stored)
    rewriter.replaceOp(replaced.getDefiningOp(), scale);
  replaceWithProducers(rewriter, stored.getDefiningOp(), asStored);
  return success();
}

void rowq::populateRaiseQuantizePatterns(RewritePatternSet &patterns) {
  addElementwisePattern(patterns, "RaiseQuantize", raiseQuantize);
  patterns.add(raiseChoice);
}
