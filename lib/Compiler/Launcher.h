//===- Launcher.h - CUDA code without RowQ's runtime ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_COMPILER_LAUNCHER_H
#define ROWQ_LIB_COMPILER_LAUNCHER_H

#include "rowq/Runtime/Program.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::rowq {

/// Adds the kernels of `program` to `host`, its standalone host code, with the
/// functions that load and launch them.
llvm::Error addLauncher(llvm::Module &host, const Program &program);

/// Hides the entry points that only the launcher may call.
void hideRunFunctions(llvm::Module &host, const Program &program);

} // namespace mlir::rowq

#endif // ROWQ_LIB_COMPILER_LAUNCHER_H
