//===- FloatModeGuard.h - IEEE arithmetic without a runtime -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_COMPILER_FLOATMODEGUARD_H
#define ROWQ_LIB_COMPILER_FLOATMODEGUARD_H

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::rowq {

/// Makes each function that another library calls run in IEEE's default float
/// mode, and then restore its caller's. `module` is for a CPU, and optimized.
void guardFloatMode(llvm::Module &module);

} // namespace mlir::rowq

#endif // ROWQ_LIB_COMPILER_FLOATMODEGUARD_H
