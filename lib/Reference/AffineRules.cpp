//===- AffineRules.cpp - Interprets affine quantization -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "rowq/Dialect/IR/RowQOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

/// The shape of the parameters of `op`.
template <typename OpT>
static Shape countBlocks(OpT op, Frame &frame) {
  ArrayRef<int64_t> declared = op.getInput().getType().getShape();
  bool hasStaticWidth =
      !declared.empty() && ShapedType::isStatic(declared.back());
  return inferBlocks(frame.getShape(op.getInput()), op.getBlock(), frame,
                     /*allowShortGroup=*/hasStaticWidth);
}

template <typename OpT>
static void inferWithGivenParams(OpT op, Frame &frame) {
  Shape shape = frame.getShape(op.getInput());
  Shape blocks = countBlocks(op, frame);
  frame.expectShape(op.getScale(), blocks);
  frame.expectShape(op.getZeroPoint(), blocks);
  frame.define(op.getResult(), shape);
}

/// Fills `result` with the codes of the input of `op`.
template <typename OpT>
static void quantizeInto(Value result, OpT op, Frame &frame) {
  Code code(op.getContext(), op.getCode());
  Quantizer quantizer(code, op.getRange(), op.getFormula());
  Array input = frame.get(op.getInput()), scales = frame.get(op.getScale());
  Array zeroPoints = frame.get(op.getZeroPoint()), codes = frame.get(result);
  OptionalDims block = op.getBlock();

  code.checkZeroPoints(zeroPoints, frame);
  forEachIndex(input.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    codes.setBits(i, quantizer(input.getFloat(i), scales, zeroPoints,
                               getBlock(scales, block, index)));
  });
}

static void compute(QuantizeOp op, Frame &frame) {
  quantizeInto(op.getResult(), op, frame);
}

static void compute(DequantizeOp op, Frame &frame) {
  Code code(op.getContext(), op.getCode());
  Array codes = frame.get(op.getInput()), scales = frame.get(op.getScale());
  Array zeroPoints = frame.get(op.getZeroPoint());
  Array result = frame.get(op.getResult());
  OptionalDims block = op.getBlock();
  forEachIndex(codes.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    result.setFloat(i, dequantize(code, codes.getBits(i), scales, zeroPoints,
                                  getBlock(scales, block, index)));
  });
}

namespace {
/// What matters about the values of a block.
struct Extent {
  float lo = 0;
  float hi = 0;
  bool isFinite = true;
};

struct Params {
  float scale;
  float zeroPoint;
};
} // namespace

/// Codes have at most 16 bits here, so f32 holds every one of them.
static Params chooseParams(Extent extent, Scheme scheme, float qmin, float qmax,
                           float middle, float eps) {
  auto [lo, hi, isFinite] = extent;
  float largest = std::max(-lo, hi);
  float steps = qmax - qmin;
  float scale = std::max((hi - lo) / steps, eps);
  if (scheme == Scheme::Symmetric)
    scale = std::max(largest / (steps / 2), eps);
  if (scheme == Scheme::AbsMax)
    scale = std::max(largest, eps) / (qmax - middle);
  if (!isFinite || !std::isfinite(scale))
    return {NAN, middle};

  if (scheme == Scheme::Asymmetric) {
    bool fromMin = (qmin + lo / scale) + (qmax + hi / scale) > 0;
    float zeroPoint = fromMin ? qmin - lo / scale : qmax - hi / scale;
    return {scale, std::nearbyint(std::clamp(zeroPoint, qmin, qmax))};
  }
  if (scheme == Scheme::MinAnchored)
    return {scale, std::clamp(qmin - std::nearbyint(lo / scale), qmin, qmax)};
  return {scale, middle};
}

template <typename OpT>
static void inferParams(OpT op, Frame &frame) {
  Shape blocks = countBlocks(op, frame);
  frame.define(op.getScale(), blocks);
  frame.define(op.getZeroPoint(), blocks);
}

template <typename OpT>
static void computeParams(OpT op, Frame &frame) {
  Array input = frame.get(op.getInput()), scales = frame.get(op.getScale());
  Array zeroPoints = frame.get(op.getZeroPoint());
  OptionalDims block = op.getBlock(), range = op.getRange();

  std::vector<Extent> extents(scales.getNumElements());
  forEachIndex(input.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    Extent &extent = extents[getBlock(scales, block, index)];
    float x = input.getFloat(i);
    extent = {std::min(extent.lo, x), std::max(extent.hi, x),
              extent.isFinite && std::isfinite(x)};
  });

  Code code(op.getContext(), op.getCode());
  int64_t qmin = range ? range->front() : code.min;
  int64_t qmax = range ? range->back() : code.max;
  int64_t middle = code.isUnsigned ? (qmin + qmax + 1) / 2 : 0;
  float eps = op.getScheme() == Scheme::AbsMax ? 1e-5F : 0x1p-23F;
  if (std::optional<APFloat> given = op.getEps())
    eps = given->convertToFloat();

  for (int64_t i = 0; i < scales.getNumElements(); ++i) {
    Params params =
        chooseParams(extents[i], op.getScheme(), static_cast<float>(qmin),
                     static_cast<float>(qmax), static_cast<float>(middle), eps);
    scales.setFloat(i, params.scale);
    zeroPoints.setBits(i, static_cast<int64_t>(params.zeroPoint));
  }
}

static void infer(DynamicQuantizeOp op, Frame &frame) {
  inferParams(op, frame);
  frame.define(op.getCodes(), frame.getShape(op.getInput()));
}

static void compute(DynamicQuantizeOp op, Frame &frame) {
  computeParams(op, frame);
  quantizeInto(op.getCodes(), op, frame);
}

void reference::populateAffineRules(RuleSet &rules) {
  rules.add<QuantizeOp>(inferWithGivenParams, compute);
  rules.add<DequantizeOp>(inferWithGivenParams, compute);
  rules.add<ChooseQParamsOp>(inferParams, computeParams);
  rules.add<DynamicQuantizeOp>(infer, compute);
}
