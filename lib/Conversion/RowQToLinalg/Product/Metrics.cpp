//===- Metrics.cpp - The arithmetic of scores and their order -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Metrics.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Quantizer rowq::getQueryQuantizer(Precision precision) {
  CodeType code = precision == Precision::Int8 ? CodeType::I8 : CodeType::I16;
  int64_t top = getRange(code).max;
  return {code, {-top, top}, Formula::Divide};
}

Value rowq::getQueryScale(ScalarBuilder &b, const Quantizer &quantizer,
                          Value most) {
  return b.select(b.isFinite(most), b.div(most, quantizer.range.max), kNaN);
}

Value rowq::addTerm(ScalarBuilder &b, Metric metric, Value value, Value query,
                    Value sum) {
  if (metric != Metric::L2)
    return b.fma(value, query, sum);
  // From norms and a product, the distance of a near row would cancel.
  Value difference = b.sub(value, query);
  return b.fma(difference, difference, sum);
}

Value rowq::getInverseNorm(ScalarBuilder &b, Value sum) {
  // A zero vector scores 0, and one that overflows NaN.
  Value inverse =
      b.div(b.constant(sum.getType(), 1), Value(math::SqrtOp::create(b, sum)));
  return b.select(b.isFinite(sum), b.select(b.gt(sum, 0), inverse, 0), kNaN);
}
