//===- Backend.h - From the LLVM dialect to machine code --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_COMPILER_BACKEND_H
#define ROWQ_LIB_COMPILER_BACKEND_H

#include "rowq/Compiler/Compiler.h"
#include "rowq/Support/Target.h"

namespace mlir::rowq {

/// Translates `module`, a builtin or GPU module in the LLVM dialect, optimizes
/// it, and emits `stage`: LLVM IR, assembly or an object. `standalone` code is
/// for a CPU without RowQ's runtime.
FailureOr<std::string> runBackend(Operation *module, const Target &target,
                                  Stage stage, bool standalone = false);

} // namespace mlir::rowq

#endif // ROWQ_LIB_COMPILER_BACKEND_H
