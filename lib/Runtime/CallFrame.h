//===- CallFrame.h - What generated host code calls back into ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_CALLFRAME_H
#define ROWQ_LIB_RUNTIME_CALLFRAME_H

#include "rowq/Runtime/Device.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::rowq {

/// The state of the call that this thread is making, for as long as it lives.
class CallFrame {
public:
  /// For CPU code, all three are null.
  CallFrame(Device *device, DeviceModule *kernels, Stream stream);
  CallFrame(const CallFrame &) = delete;
  CallFrame &operator=(const CallFrame &) = delete;
  ~CallFrame();

  /// Frees what an early return left behind, and gives the first failure.
  llvm::Error finish();

  /// The address to link for the runtime function `name`, or null.
  static void *findSymbol(llvm::StringRef name);

private:
  static void *allocate(int64_t bytes);
  static void deallocate(void *address);
  static void launch(int64_t kernel, int64_t workgroups, int64_t workgroupSize,
                     int64_t numArguments, const uint64_t *arguments);
  void note(llvm::Error error);

  Device *device;
  DeviceModule *kernels;
  Stream stream;
  llvm::SmallVector<void *, 8> temporaries;
  std::optional<llvm::Error> failure;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_CALLFRAME_H
