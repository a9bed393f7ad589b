//===- Chooser.cpp - Parameters from the extremes of a block --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chooser.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

/// Takes the extremes in units of the scale.
Value Chooser::getZeroPoint(TileBuilder &b, Value least, Value greatest) const {
  auto round = [&](Value x) {
    return b.sub(roundToLowBits(b, x),
                 roundToLowBits(b, b.constant(x.getType(), 0)));
  };
  if (scheme == Scheme::MinAnchored)
    return b.clamp(b.sub(b.constant(b.getI32Type(), range.min), round(least)),
                   range.min, range.max);
  Value qmin = b.constant(b.getF32Type(), range.min);
  Value qmax = b.constant(b.getF32Type(), range.max);
  Value fromMin = b.gt(b.add(b.add(qmin, least), b.add(qmax, greatest)), 0);
  return round(
      b.clamp(b.select(fromMin, b.sub(qmin, least), b.sub(qmax, greatest)),
              qmin, qmax));
}

std::pair<Value, Value> Chooser::choose(TileBuilder &b, Extremes block) const {
  auto steps = static_cast<double>(range.max - range.min);
  Value scale, zero = b.constant(b.getI32Type(), middle);
  if (scheme == Scheme::Symmetric) {
    scale = b.max(b.div(block.greatest, steps / 2), eps);
  } else if (scheme == Scheme::AbsMax) {
    scale = b.div(b.max(block.greatest, eps), range.max - middle);
  } else {
    Value least = b.min(block.least, 0), greatest = b.max(block.greatest, 0);
    scale = b.max(b.div(b.sub(greatest, least), steps), eps);
    zero = getZeroPoint(b, b.div(least, scale), b.div(greatest, scale));
  }
  Value isFinite = b.isFinite(scale);
  return {b.select(isFinite, scale, std::numeric_limits<double>::quiet_NaN()),
          b.select(isFinite, zero, middle)};
}
