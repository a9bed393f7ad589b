//===- QueryReader.cpp - One element of a query ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "QueryReader.h"

#include "../Product/Metrics.h"
#include "Blocks.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

void QueryReader::round(Precision precision) {
  Quantizer quantizer = getQueryQuantizer(precision);
  block.back() = kQueryBlock;
  Value magnitudes =
      Blocks(b, data, block).findExtremes(/*magnitude=*/true).greatest;
  scales =
      b.fill(b.createEmpty(b.sizes(magnitudes), b.getF32Type()),
             [&](ValueRange point) {
               return getQueryScale(b, quantizer, b.load(magnitudes, point));
             });
  Type storage = getStorageType(b.getContext(), quantizer.code);
  data = b.fill(b.createEmpty(b.sizes(data), storage), [&](ValueRange point) {
    Value x = b.load(data, point);
    return quantizer.quantize(b, x, loadParam(b, scales, point, block),
                              Value());
  });
  code = quantizer.code;
}

Value QueryReader::read(ValueRange query, Value column) const {
  Values point = join(query, column);
  Value stored = b.load(data, point);
  if (!code)
    return b.toF32(stored);
  Value scale = loadParam(b, scales, point, block);
  return dequantize(b, *code, stored, scale,
                    loadParam(b, zeroPoints, point, block));
}
