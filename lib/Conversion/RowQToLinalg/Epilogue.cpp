//===- Epilogue.cpp - What happens to a result before it is stored --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Epilogue.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;

std::function<Value(Value)> Epilogue::prepare(TileBuilder &b) const {
  Value factor =
      quantizer ? quantizer->getFactor(b, b.read(scale, {})) : Value();
  Value zero = zeroPoint ? b.read(zeroPoint, {}) : Value();
  return [&b, *this, factor, zero](Value tile) {
    auto convert = [&](Type type) {
      if (type && getElementTypeOrSelf(tile) != type)
        tile = b.map(tile, [&](Value x) { return b.convert(x, type); });
    };
    convert(roundTo);
    if (quantizer)
      return quantizer->quantize(b, tile, factor, zero);
    convert(element);
    return tile;
  };
}
