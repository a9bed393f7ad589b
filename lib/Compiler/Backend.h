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

struct BackendOptions {
  /// Whether the code is for a CPU without RowQ's runtime.
  bool standalone = false;
  StringRef symbolPrefix = {};
  /// For standalone host code, the CUDA program that it is to hold and launch.
  const Program *launched = nullptr;
};

/// Translates `module`, a builtin or GPU module in the LLVM dialect, optimizes
/// it, and emits `stage`: LLVM IR, assembly or an object.
FailureOr<std::string> runBackend(Operation *module, const Target &target,
                                  Stage stage,
                                  const BackendOptions &options = {});

} // namespace mlir::rowq

#endif // ROWQ_LIB_COMPILER_BACKEND_H
