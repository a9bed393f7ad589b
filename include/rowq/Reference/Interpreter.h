//===- Interpreter.h - The reference semantics ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_REFERENCE_INTERPRETER_H
#define ROWQ_REFERENCE_INTERPRETER_H

#include "mlir/IR/BuiltinOps.h"
#include "rowq/Runtime/Executable.h"

namespace mlir::rowq {

/// Makes the public functions of `module` callable without compiling them. The
/// interpreter follows the op descriptions one element at a time and shares no
/// code with the lowering, so that each can judge the other. Bags are summed in
/// f64 and rounded once.
///
/// The result holds a copy of `module`, so the context must outlive it. An op
/// or type that cannot be interpreted is reported as a diagnostic.
FailureOr<std::unique_ptr<Executable>> createInterpreter(ModuleOp module);

} // namespace mlir::rowq

#endif // ROWQ_REFERENCE_INTERPRETER_H
