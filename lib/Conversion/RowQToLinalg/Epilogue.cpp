//===- Epilogue.cpp - What happens to a result before it is stored --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Epilogue.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;

static Value sigmoid(ScalarBuilder &b, Value x) {
  Value power = math::ExpOp::create(b, b.mul(x, -1));
  return b.div(b.constant(x.getType(), 1), b.add(power, 1));
}

static Value activate(ScalarBuilder &b, Activation activation, Value x) {
  using llvm::numbers::inv_sqrt2;
  switch (activation) {
  case Activation::None:
    return x;
  case Activation::Relu:
    return b.max(x, 0);
  case Activation::Sigmoid:
    return sigmoid(b, x);
  case Activation::Tanh:
    return math::TanhOp::create(b, x);
  case Activation::Silu:
    return b.mul(x, sigmoid(b, x));
  case Activation::Gelu:
    return b.mul(b.mul(x, 0.5),
                 b.add(math::ErfOp::create(b, b.mul(x, inv_sqrt2)), 1));
  case Activation::GeluTanh: {
    // (1 + tanh(y)) / 2 is sigmoid(2 * y), which does not cancel.
    Value cubic = b.mul(x, b.add(b.mul(b.mul(x, x), 0.044715), 1));
    double factor = 4 * inv_sqrt2 * llvm::numbers::inv_sqrtpi;
    return b.mul(x, sigmoid(b, b.mul(cubic, factor)));
  }
  }
  llvm_unreachable("unknown activation");
}

std::function<Value(Value)> Epilogue::prepare(TileBuilder &b) const {
  Value factor =
      quantizer ? quantizer->getFactor(b, b.read(scale, {})) : Value();
  Value zero = zeroPoint ? b.read(zeroPoint, {}) : Value();
  return [&b, *this, factor, zero](Value tile) {
    auto convert = [&](Type type) {
      if (type && getElementTypeOrSelf(tile) != type)
        tile = b.map(tile, [&](Value x) { return b.convert(x, type); });
    };
    if (activation != Activation::None)
      tile = b.map(tile, [&](Value x) { return activate(b, activation, x); });
    convert(roundTo);
    if (quantizer)
      return quantizer->quantize(b, tile, factor, zero);
    convert(element);
    return tile;
  };
}
