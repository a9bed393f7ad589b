//===- Expression.h - Arithmetic that moves to a tensor ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_EXPRESSION_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_EXPRESSION_H

#include "Element.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::rowq::detail {

// The indices and the weights of a lookup may be worked out in the body of the
// op that uses them. A bag needs them as tensors of their own.

/// The dimensions of the root that `element` varies along. Fails unless it is a
/// few steps of arithmetic on tensors and scalars.
FailureOr<llvm::SmallBitVector> findDependences(const Element &element,
                                                unsigned rank);

/// The values of `element`, whose dependences are known, as a tensor of the
/// root's `shape`. An index becomes an i64. `getSize` gives a dynamic size.
Value createTensor(OpBuilder &builder, Location loc, const Element &element,
                   ArrayRef<int64_t> shape,
                   function_ref<Value(unsigned)> getSize);

/// Looks through casts that keep the value of a signed integer.
Element skipIndexCasts(Element element);

/// Whether two integers under one root are the same. `isSameLeaf` may say so of
/// two values that are not computed alike.
bool isSameInteger(const Element &x, const Element &y,
                   function_ref<bool(Value, Value)> isSameLeaf = {});

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_EXPRESSION_H
