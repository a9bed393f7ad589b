//===- Tunings.h - Where measured tilings are kept --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_COMPILER_TUNINGS_H
#define ROWQ_COMPILER_TUNINGS_H

#include "llvm/Support/Error.h"

namespace mlir::rowq {

/// The directory of the kernel cache, or "" if the environment turns it off.
std::string getCacheDirectory();

/// The tunings in a file that `rowq tune` wrote, for `CompileOptions`. Lines
/// that are damaged are left out.
llvm::Expected<std::string> readTunings(llvm::StringRef path);

/// Those beside the kernel cache. Without a file that can be read there are
/// none.
std::string readStoredTunings();

} // namespace mlir::rowq

#endif // ROWQ_COMPILER_TUNINGS_H
