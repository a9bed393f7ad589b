//===- Affine.cpp - Quantize, dequantize, choose and mul ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Chooser.h"
#include "../IterationSpace.h"
#include "../MulFormulas.h"
#include "Blocks.h"
#include "Lowerings.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

/// For `rowq.quantize` and `rowq.dynamic_quantize`.
template <typename Op>
static Value quantize(GenericBuilder &b, Op op, Value scale, Value zeroPoint,
                      Value output) {
  Quantizer quantizer{op.getCode(), getRange(op.getCode(), op.getRange()),
                      op.getFormula()};
  return b.fill(output, [&](ValueRange point) {
    Value x = b.load(op.getInput(), point);
    Value factor =
        quantizer.getFactor(b, loadParam(b, scale, point, op.getBlock()));
    return quantizer.quantize(b, x, factor,
                              loadParam(b, zeroPoint, point, op.getBlock()));
  });
}

Values portable::lower(GenericBuilder &b, QuantizeOp op, ValueRange outputs) {
  checkZeroPoints(b, op.getZeroPoint(), op.getCode());
  return {quantize(b, op, op.getScale(), op.getZeroPoint(), outputs[0])};
}

Values portable::lower(GenericBuilder &b, DequantizeOp op, ValueRange outputs) {
  return {b.fill(outputs[0], [&](ValueRange point) {
    Value stored = b.load(op.getInput(), point);
    Value scale = loadParam(b, op.getScale(), point, op.getBlock());
    Value zero = loadParam(b, op.getZeroPoint(), point, op.getBlock());
    return b.convert(dequantize(b, op.getCode(), stored, scale, zero),
                     op.getType().getElementType());
  })};
}

/// `outputs` are the scales and the zero points.
template <typename Op>
static Values chooseParams(GenericBuilder &b, Op op, ValueRange outputs) {
  Chooser chooser(op);
  SmallVector<int64_t> block = getParamBlock(
      op.getScale(), op.getInput().getType().getRank(), op.getBlock());
  Extremes extremes =
      Blocks(b, op.getInput(), block).findExtremes(chooser.isSymmetric());
  return b.fillAll(outputs, [&](ValueRange point) -> Values {
    Values indices;
    for (auto [index, size] : llvm::zip(point, block))
      if (size != kWholeDim)
        indices.push_back(index);
    auto [scale, zero] = chooser.choose(b, loadExtremes(b, extremes, indices));
    return {scale, zero};
  });
}

Values portable::lower(GenericBuilder &b, ChooseQParamsOp op,
                       ValueRange outputs) {
  return chooseParams(b, op, outputs);
}

Values portable::lower(GenericBuilder &b, DynamicQuantizeOp op,
                       ValueRange outputs) {
  Values params = chooseParams(b, op, outputs.drop_front());
  Value zeroPoint = isInteger(op.getCode()) ? params[1] : Value();
  return {quantize(b, op, params[0], zeroPoint, outputs[0]), params[0],
          params[1]};
}

/// Fills `output` with `body` of `tensors`, which broadcast as in NumPy.
static Value fillBroadcast(GenericBuilder &b, Value output, ValueRange tensors,
                           function_ref<Value(ArrayRef<Value>)> body) {
  return b.fill(output, [&](ValueRange point) {
    return body(llvm::map_to_vector(tensors, [&](Value tensor) {
      Values indices = point.take_back(getShape(tensor).size());
      for (auto [index, size] : llvm::zip_equal(indices, getShape(tensor)))
        if (size == 1)
          index = b.index(0);
      return b.load(tensor, indices);
    }));
  });
}

Values portable::lower(GenericBuilder &b, MulOp op, ValueRange outputs) {
  for (Value zero :
       {op.getLhsZeroPoint(), op.getRhsZeroPoint(), op.getOutZeroPoint()})
    checkZeroPoints(b, zero, op.getCode());
  return {
      fillBroadcast(b, outputs[0], op.getOperands(), [&](ArrayRef<Value> v) {
        return multiplyCodes(b, op, v);
      })};
}

Values portable::lower(GenericBuilder &b, MulScalarOp op, ValueRange outputs) {
  checkZeroPoints(b, op.getZeroPoint(), op.getCode());
  ScalarProduct product{b, op};
  Value factor = op.getFactor(), zero = op.getZeroPoint();
  return {fillBroadcast(b, outputs[0], {op.getInput(), factor, zero},
                        [&](ArrayRef<Value> v) {
                          return product.getCode(v[0], v[1], v[2]);
                        }),
          fillBroadcast(
              b, outputs[1], {op.getScale(), factor},
              [&](ArrayRef<Value> v) { return product.getScale(v[0], v[1]); }),
          fillBroadcast(b, outputs[2], {zero, factor}, [&](ArrayRef<Value> v) {
            return product.reflect(v[0], v[1]);
          })};
}
