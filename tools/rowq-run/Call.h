//===- Call.h - One call, on the host or on a device ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_TOOLS_ROWQ_RUN_CALL_H
#define ROWQ_TOOLS_ROWQ_RUN_CALL_H

#include "HostTensor.h"
#include "rowq/Runtime/Executable.h"

namespace mlir::rowq {

/// A function with its tensors in place, ready to run many times.
class Call {
public:
  /// `device` is null for a CPU or the interpreter.
  Call(const Executable &executable, size_t function, Device *device)
      : executable(executable), function(function), device(device) {}
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;
  ~Call();

  /// Allocates the results. `inputs` must outlive the call.
  llvm::Error prepare(ArrayRef<HostTensor> inputs);
  /// Runs and waits.
  llvm::Error run();
  llvm::Expected<std::vector<HostTensor>> takeResults();

private:
  /// Gives `tensor` a copy of its elements on the device, if there is one.
  llvm::Error moveToDevice(TensorRef &tensor);

  const Executable &executable;
  size_t function;
  Device *device;
  std::vector<TensorRef> arguments, results;
  std::vector<HostTensor> hostResults;
  std::vector<void *> deviceMemory;
};

} // namespace mlir::rowq

#endif // ROWQ_TOOLS_ROWQ_RUN_CALL_H
