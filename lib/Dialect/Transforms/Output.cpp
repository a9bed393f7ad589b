//===- Output.cpp - A result while it is being fused ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A cast or a per-tensor quantize of a result happens before it is stored:
//
//   %y = rowq.scaled_matmul ...
//   rowq.quantize <i8> %y, %s
//
// becomes
//
//   rowq.scaled_matmul ... quantize <i8> (%s)

#include "Output.h"

#include "Element.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static LogicalResult checkCastOf(Value floats, Operation *user, Refuse refuse) {
  if (!isElementwise(user))
    return refuse("the result is not used by a quantize or a cast");
  Value result = user->getResult(0);
  Element cast(result);
  if (!cast.getOp<arith::ExtFOp, arith::TruncFOp>() ||
      cast.getOperand(0).getSourceLike(result) != floats)
    return refuse("the result is not used by a quantize or a cast");
  if (!isPlainFloat(cast.getType()))
    return refuse("the result is cast to a type other than f32, f16 and bf16");
  if (cast.getOp<arith::TruncFOp>() && !isDefaultTruncation(cast))
    return refuse("the result is not rounded to nearest even");
  return success();
}

LogicalResult rowq::detail::absorbUser(Output &output, Operation *op,
                                       Refuse refuse) {
  Value floats = op->getResult(0);
  if (output.code)
    return refuse("the result is quantized already");
  if (!floats.hasOneUse())
    return refuse("the result does not have exactly one use");
  Operation *user = *floats.user_begin();
  auto quantize = dyn_cast<QuantizeOp>(user);
  if (!quantize && failed(checkCastOf(floats, user, refuse)))
    return failure();
  if (quantize && quantize.getBlock())
    return refuse("the result is not quantized per tensor");
  if (user->getBlock() != op->getBlock())
    return refuse("the result is used in another block");
  if (failed(addRounding(output.roundTo, output.type.getElementType(), refuse)))
    return failure();

  output.type = cast<RankedTensorType>(user->getResult(0).getType());
  if (output.roundTo == output.type.getElementType())
    output.roundTo = nullptr;
  if (quantize) {
    output.scale = quantize.getScale();
    output.zeroPoint = quantize.getZeroPoint();
    output.code = quantize.getCodeAttr();
    output.range = quantize.getRangeAttr();
    output.formula = quantize.getFormula();
  }
  return success();
}
