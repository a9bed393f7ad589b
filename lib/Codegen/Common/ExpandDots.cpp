//===- ExpandDots.cpp - Dots without an instruction for them --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

//   rowq_kernel.dot %codes, %query, %sums
//     -> %products = extui(%codes) * extsi(%query)
//        %sums + %products[0, 4, ...] + %products[1, 5, ...] + ...

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

using namespace mlir;
using namespace mlir::rowq;

static LogicalResult expandDot(kernel::DotOp op, PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getCodes().getType());
  if (!type)
    return rewriter.notifyMatchFailure(op, "not on vectors");
  ScalarBuilder b(op, rewriter.getListener());
  Value codes = b.convert(op.getCodes(), b.getI32Type(), /*isUnsigned=*/true);
  Value products = b.mul(codes, b.convert(op.getQuery(), b.getI32Type()));
  int64_t perWord = 32 / type.getElementTypeBitWidth();
  Value sums = op.getSums();
  for (int64_t first : llvm::seq(perWord)) {
    auto mask =
        llvm::map_to_vector(llvm::seq(type.getNumElements() / perWord),
                            [&](int64_t i) { return i * perWord + first; });
    sums = b.add(sums,
                 Value(vector::ShuffleOp::create(b, products, products, mask)));
  }
  rewriter.replaceOp(op, sums);
  return success();
}

void rowq::populateExpandDotPatterns(RewritePatternSet &patterns) {
  patterns.add(expandDot, /*benefit=*/0);
}
