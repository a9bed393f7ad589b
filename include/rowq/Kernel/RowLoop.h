//===- RowLoop.h - Where a kernel finishes rows -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_KERNEL_ROWLOOP_H
#define ROWQ_KERNEL_ROWLOOP_H

#include "llvm/ADT/StringRef.h"

namespace mlir::rowq::kernel {

/// Marks an `scf.for` that carries the slice of its task, and whose iteration i
/// finishes row i of that slice. Its value is the number of columns in the row.
inline constexpr llvm::StringLiteral kRowLoopAttr = "rowq_kernel.row_loop";

} // namespace mlir::rowq::kernel

#endif // ROWQ_KERNEL_ROWLOOP_H
