//===- Tabulate.h - Computes on all values of a small code ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_CPU_TABULATE_H
#define ROWQ_LIB_CODEGEN_CPU_TABULATE_H

#include "mlir/IR/Operation.h"

namespace mlir::rowq {

/// Rewrites the vectors of `width` f32 in `root`, which is 8 for AVX2 or 16 for
/// AVX-512, that follow from a code below `width`. It leaves dead ops behind.
void tabulate(Operation *root, int64_t width);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_CPU_TABULATE_H
