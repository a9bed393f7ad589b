//===- RaiseDequantize.cpp - Finds dequantize in linalg and arith ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Frontends spell a dequantize as elementwise arithmetic, in one op or several:
//
//   %d = arith.subi (arith.extsi %codes), (arith.extsi %zero)
//   arith.mulf (arith.sitofp %d), %scale

#include "Dequantization.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static LogicalResult raiseDequantize(Operation *op, PatternRewriter &rewriter,
                                     Refuse refuse) {
  Element product(op->getResult(0));
  if (isa<Float16Type, BFloat16Type>(product.getType()) &&
      isDefaultTruncation(product))
    product = product.getOperand(0);
  if (!product.getOp<arith::MulFOp>())
    return refuse("the op is not a product");
  FailureOr<Dequantization> found = Dequantization::match(product, refuse);
  if (failed(found))
    return failure();
  auto type = cast<ShapedType>(op->getResult(0).getType());
  if (found->getShape() != type.getShape())
    return refuse("the codes have other static sizes");
  Value raised = found->create(rewriter, op->getLoc(), type.getElementType());
  replaceWithProducers(rewriter, op, raised);
  return success();
}

void rowq::populateRaiseDequantizePatterns(RewritePatternSet &patterns) {
  addElementwisePattern(patterns, "RaiseDequantize", raiseDequantize);
}
