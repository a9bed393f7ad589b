//===- Source.h - The module that a tool works on ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_TOOLS_COMMON_SOURCE_H
#define ROWQ_TOOLS_COMMON_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::rowq {

/// A parsed file. While it lives, diagnostics go to stderr with their lines.
class Source {
public:
  Source();

  /// Reads text or bytecode; "-" is stdin.
  LogicalResult load(StringRef path);
  ModuleOp getModule() { return *module; }

private:
  MLIRContext context;
  llvm::SourceMgr manager;
  SourceMgrDiagnosticHandler handler;
  OwningOpRef<ModuleOp> module;
};

/// Prints `error`, if it is one.
LogicalResult report(llvm::Error error);

} // namespace mlir::rowq

#endif // ROWQ_TOOLS_COMMON_SOURCE_H
