//===- MulRules.cpp - Interprets quantized multiplication -----------------===//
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

static int64_t getZeroPoint(const Code &code, Value value, Frame &frame) {
  code.checkZeroPoints(frame.get(value), frame);
  return code.readZeroPoint(frame.get(value), 0);
}

static void infer(MulOp op, Frame &frame) {
  int64_t rank = op.getType().getRank();
  SmallVector<std::optional<int64_t>> sizes(rank);
  for (auto operand : {op.getLhs(), op.getRhs()}) {
    Array array = frame.get(operand);
    for (int64_t dim = 0; dim < array.getRank(); ++dim) {
      if (operand.getType().getDimSize(dim) == 1)
        continue;
      std::optional<int64_t> &size = sizes[rank - array.getRank() + dim];
      frame.expectSize(dim, array.getSize(dim),
                       size.value_or(array.getSize(dim)));
      size = array.getSize(dim);
    }
  }
  frame.define(op.getResult(), llvm::map_to_vector(sizes, [](auto size) {
                 return size.value_or(1);
               }));
}

static uint64_t getBroadcast(const Array &array, ArrayRef<int64_t> index) {
  Shape own(index.take_back(array.getRank()));
  for (auto [i, size] : llvm::zip_equal(own, array.getShape()))
    i = size == 1 ? 0 : i;
  return array.getBits(array.getPosition(own));
}

/// Rounds the exact product of two differences of 32-bit codes, whose magnitude
/// can need all 64 bits.
static float multiplyExactly(int64_t a, int64_t b) {
  auto magnitude = static_cast<float>(static_cast<uint64_t>(std::abs(a)) *
                                      static_cast<uint64_t>(std::abs(b)));
  return (a < 0) == (b < 0) ? magnitude : -magnitude;
}

static void compute(MulOp op, Frame &frame) {
  Code code(op.getContext(), op.getCode());
  int64_t za = getZeroPoint(code, op.getLhsZeroPoint(), frame);
  int64_t zb = getZeroPoint(code, op.getRhsZeroPoint(), frame);
  auto zo =
      static_cast<double>(getZeroPoint(code, op.getOutZeroPoint(), frame));
  if (frame.hasFailed())
    return;
  auto getScale = [&](Value value) { return frame.get(value).getFloat(0); };
  float multiplier = (getScale(op.getLhsScale()) * getScale(op.getRhsScale())) *
                     (1 / getScale(op.getOutScale()));
  double lowest = op.getRelu() ? zo : static_cast<double>(code.min);

  Array lhs = frame.get(op.getLhs()), rhs = frame.get(op.getRhs());
  Array result = frame.get(op.getResult());
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    float scaled =
        multiplyExactly(code.toInteger(getBroadcast(lhs, index)) - za,
                        code.toInteger(getBroadcast(rhs, index)) - zb) *
        multiplier;
    double rounded = std::isnan(scaled) ? zo : std::nearbyint(scaled) + zo;
    result.setBits(i, static_cast<int64_t>(std::clamp(
                          rounded, lowest, static_cast<double>(code.max))));
  });
}

static void infer(MulScalarOp op, Frame &frame) {
  frame.define(op.getCodes(), frame.getShape(op.getInput()));
  frame.define(op.getOutScale(), {});
  frame.define(op.getOutZeroPoint(), {});
}

static void compute(MulScalarOp op, Frame &frame) {
  Code code(op.getContext(), op.getCode());
  int64_t zeroPoint = getZeroPoint(code, op.getZeroPoint(), frame);
  if (frame.hasFailed())
    return;
  double factor = frame.get(op.getFactor()).getDouble(0);
  double scale = frame.get(op.getScale()).getDouble(0);
  auto convert = [&](int64_t value) -> int64_t {
    if (factor == 0)
      return 0;
    return factor < 0 ? code.min + code.max - value : value;
  };

  frame.get(op.getOutScale())
      .setFloat(0, factor == 0 ? 1 : std::abs(factor) * scale);
  frame.get(op.getOutZeroPoint()).setBits(0, convert(zeroPoint));
  Array input = frame.get(op.getInput()), codes = frame.get(op.getCodes());
  for (int64_t i = 0; i < input.getNumElements(); ++i) {
    int64_t value = convert(code.toInteger(input.getBits(i)));
    codes.setBits(i,
                  op.getRelu() ? std::max(value, convert(zeroPoint)) : value);
  }
}

void reference::populateMulRules(RuleSet &rules) {
  rules.add<MulOp>(infer, compute);
  rules.add<MulScalarOp>(infer, compute);
}
