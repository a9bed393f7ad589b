//===- AheadOfTime.h - What a C program needs to call kernels ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_TOOLS_ROWQ_COMPILE_AHEADOFTIME_H
#define ROWQ_TOOLS_ROWQ_COMPILE_AHEADOFTIME_H

#include "rowq/Runtime/Tensor.h"
#include "llvm/Support/Error.h"

namespace mlir::rowq {

/// A C header that wraps the entry points of `functions` in typed calls which
/// return a status. `prefix` starts every name that belongs to these functions.
llvm::Expected<std::string> generateHeader(llvm::ArrayRef<Signature> functions,
                                           llvm::StringRef prefix,
                                           bool hasLauncher);

/// Links `object` into a shared library with the C compiler `driver`, and
/// returns that library's bytes.
llvm::Expected<std::string> linkShared(llvm::StringRef object,
                                       llvm::StringRef driver,
                                       llvm::ArrayRef<std::string> flags);

/// Prints what the functions of such a header need: statuses, checks of
/// operands, and with `hasLauncher` the means to load CUDA kernels.
void printPreamble(llvm::raw_ostream &os, llvm::StringRef prefix,
                   bool hasLauncher);

} // namespace mlir::rowq

#endif // ROWQ_TOOLS_ROWQ_COMPILE_AHEADOFTIME_H
