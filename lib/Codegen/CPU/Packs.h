//===- Packs.h - Rounds floats to bytes by saturating packs -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_CPU_PACKS_H
#define ROWQ_LIB_CODEGEN_CPU_PACKS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::rowq {

/// Adds a pattern for `rowq_kernel.to_byte` on x86 with AVX2, or with AVX-512.
void populatePackPatterns(RewritePatternSet &patterns, bool hasAVX512);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_CPU_PACKS_H
