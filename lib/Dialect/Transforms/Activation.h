//===- Activation.h - Activations in arithmetic -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_ACTIVATION_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_ACTIVATION_H

#include "Element.h"
#include "Rewriting.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq::detail {

struct Relu {
  Element input;
  /// Otherwise NaN gives 0.
  bool keepsNaN;
};

/// Matches max(x, 0), or a select that compares x with 0.
std::optional<Relu> matchRelu(const Element &element);

struct Activated {
  Activation activation;
  Element input;
};

/// Matches an activation of `rowq.scaled_matmul`, of a step that `isInput`
/// accepts. It calls `refuse` only for what comes close to being one.
FailureOr<Activated>
matchActivation(const Element &element,
                function_ref<bool(const Element &)> isInput, Refuse refuse);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_ACTIVATION_H
