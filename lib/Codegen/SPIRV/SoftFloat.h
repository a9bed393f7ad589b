//===- SoftFloat.h - Correctly rounded f32 ops, in integers -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_SOFTFLOAT_H
#define ROWQ_SOFTFLOAT_H

#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {

// These round to nearest even, and keep subnormals whatever the device does.

/// The quotient of two f32 scalars.
Value buildExactDivision(ScalarBuilder &b, Value x, Value y);

/// x * y + z for f32 scalars, rounded once.
Value buildExactFma(ScalarBuilder &b, Value x, Value y, Value z);

/// The bits of the f16 nearest to `x`, a scalar or vector of f32.
Value buildHalfBits(ScalarBuilder &b, Value x);

/// The f32 that equals the f16 with the bits `half`, a scalar or vector of i16.
Value buildHalfValue(ScalarBuilder &b, Value half);

} // namespace mlir::rowq

#endif // ROWQ_SOFTFLOAT_H
