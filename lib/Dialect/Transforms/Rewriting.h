//===- Rewriting.h - What all fusion patterns share -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_REWRITING_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_REWRITING_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::rowq::detail {

/// Takes the reason why something does not fuse, and returns failure. Patterns
/// and remarks share their checks through it.
using Refuse = function_ref<LogicalResult(const Twine &)>;

/// Replaces `op`, and erases the ops that only it kept alive.
void replaceWithProducers(RewriterBase &rewriter, Operation *op,
                          ValueRange replacements);

/// A constant tensor of rank 0.
Value createScalarConstant(OpBuilder &builder, Location loc, Attribute value);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_REWRITING_H
