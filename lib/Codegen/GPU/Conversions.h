//===- Conversions.h - From small integers to f32 ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_GPU_CONVERSIONS_H
#define ROWQ_LIB_CODEGEN_GPU_CONVERSIONS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::rowq {

/// Adds patterns that convert integers of up to 16 bits to f32 without the
/// conversion unit. With `isPTX`, they may use inline PTX.
void populateSmallIntegerPatterns(RewritePatternSet &patterns, bool isPTX);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_GPU_CONVERSIONS_H
