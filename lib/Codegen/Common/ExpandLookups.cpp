//===- ExpandLookups.cpp - Short lists of values, without a shuffle -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A list of 16 bytes is four words. Two bits of the index select a word, and
// the other two a byte of it:
//
//   rowq_kernel.lookup %i in [...]
//     -> trunc(select(%i & 8, select(%i & 4, w3, w2), ...) >> 8 * (%i & 3))

#include "mlir/IR/PatternMatch.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::rowq;

static LogicalResult expandLookup(kernel::LookupOp op,
                                  PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()))
    return rewriter.notifyMatchFailure(op, "not a scalar or a vector");
  ScalarBuilder b(op, rewriter.getListener());
  Value index = b.convert(op.getSource(), b.getI32Type(), /*isUnsigned=*/true);
  auto choose = [&](int bit, Value clear, Value set) {
    return b.select(b.eq(b.bitAnd(index, bit), 0), clear, set);
  };
  Values words = llvm::map_to_vector(llvm::seq(4), [&](int64_t i) {
    return b.constant(index.getType(),
                      llvm::support::endian::read32le(&op.getValues()[4 * i]));
  });
  Value low = choose(4, words[0], words[1]);
  Value word = choose(8, low, choose(4, words[2], words[3]));
  rewriter.replaceOp(
      op, b.convert(b.shr(word, b.shl(b.bitAnd(index, 3), 3)), b.getI8Type()));
  return success();
}

void rowq::populateExpandLookupPatterns(RewritePatternSet &patterns) {
  patterns.add(expandLookup, /*benefit=*/0);
}
