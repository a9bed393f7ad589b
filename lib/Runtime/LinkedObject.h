//===- LinkedObject.h - An object file in this process ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_LINKEDOBJECT_H
#define ROWQ_LIB_RUNTIME_LINKEDOBJECT_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace llvm::orc {
class ExecutionSession;
class JITDylib;
class ObjectLinkingLayer;
} // namespace llvm::orc

namespace mlir::rowq {

/// Owns the code's memory, and shares no state with any other.
class LinkedObject {
public:
  /// `resolve` gives the address of each symbol that `object` needs, or null.
  static llvm::Expected<std::unique_ptr<LinkedObject>>
  link(llvm::StringRef object,
       llvm::function_ref<void *(llvm::StringRef)> resolve);
  ~LinkedObject();

  llvm::Expected<void *> lookup(llvm::StringRef symbol);

private:
  LinkedObject() = default;

  std::unique_ptr<llvm::orc::ExecutionSession> session;
  std::unique_ptr<llvm::orc::ObjectLinkingLayer> linker;
  llvm::orc::JITDylib *library = nullptr;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_LINKEDOBJECT_H
