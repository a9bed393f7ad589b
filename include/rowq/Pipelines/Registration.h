//===- Registration.h - Everything a host needs -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_PIPELINES_REGISTRATION_H
#define ROWQ_PIPELINES_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::rowq {

/// Adds the rowq dialect, and the upstream dialects, interfaces and
/// translations that its pipelines use.
void registerCompilerDialects(DialectRegistry &registry);

/// Makes RowQ's passes and pipelines known to textual pipelines. It may be
/// called more than once.
void registerPassesAndPipelines();

} // namespace mlir::rowq

#endif // ROWQ_PIPELINES_REGISTRATION_H
