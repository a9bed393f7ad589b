//===- OpenMP.h - What generated code calls to run on threads ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_OPENMP_H
#define ROWQ_LIB_RUNTIME_OPENMP_H

#include "llvm/ADT/StringRef.h"

namespace mlir::rowq {

/// The address to link for the OpenMP function `name`, or null.
void *findOpenMPSymbol(llvm::StringRef name);

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_OPENMP_H
