//===- Support.h - What the C API files share -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_SUPPORT_H
#define ROWQ_SUPPORT_H

#include "rowq-c/RowQ.h"
#include "rowq/Runtime/Executable.h"

namespace mlir::rowq::capi {

RowqError *fail(RowqErrorKind kind, const llvm::Twine &message);

/// Success becomes null.
RowqError *wrap(llvm::Error error);

RowqBytes copyBytes(llvm::StringRef bytes);

/// `owner` is whatever has to outlive `executable`.
RowqExecutable *wrap(std::unique_ptr<Executable> executable,
                     std::shared_ptr<void> owner = nullptr);

const Executable &unwrap(const RowqExecutable *executable);

RowqError *load(Program program, RowqExecutable **executable);

inline llvm::StringRef getTarget(RowqCompileOptions options) {
  return options.target ? options.target : "cpu";
}

} // namespace mlir::rowq::capi

#endif // ROWQ_SUPPORT_H
