//===- Device.h - Accelerators at run time ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_DEVICE_H
#define ROWQ_RUNTIME_DEVICE_H

#include "rowq/Runtime/Fault.h"

#include <memory>

namespace mlir::rowq {

/// A queue of work: a `CUstream` for CUDA. Null is the default one.
using Stream = void *;

/// One kernel launch, as generated host code describes it.
struct Launch {
  int64_t kernel;
  int64_t workgroups;
  int64_t workgroupSize;
  int64_t numArguments;
  /// One word per argument: a device address or a little-endian scalar.
  const uint64_t *arguments;
};

/// Kernels that are loaded on a device.
class DeviceModule {
public:
  virtual ~DeviceModule() = default;
  virtual llvm::Error launch(const Launch &launch, Stream stream) = 0;
};

/// An accelerator whose driver is loaded on first use. Safe from any thread.
class Device {
public:
  /// Finds device `ordinal` of the driver "cuda" or "vulkan". It lives as long
  /// as the process.
  static llvm::Expected<Device *> get(llvm::StringRef driver, int ordinal = 0);

  virtual ~Device() = default;

  virtual std::string getName() const = 0;
  /// The target that suits this device best, such as "cuda:sm_90".
  virtual std::string getTarget() const = 0;

  virtual llvm::Expected<void *> allocate(int64_t bytes, Stream stream) = 0;
  /// Releases `address` once the work queued so far is done.
  virtual llvm::Error deallocate(void *address, Stream stream) = 0;
  /// Copies after the work queued so far, and waits for the copy.
  virtual llvm::Error upload(void *to, const void *from, int64_t bytes,
                             Stream stream) = 0;
  virtual llvm::Error download(void *to, const void *from, int64_t bytes,
                               Stream stream) = 0;

  /// Loads a program's device image; `kernels` names its kernels in order.
  virtual llvm::Expected<std::unique_ptr<DeviceModule>>
  load(llvm::StringRef image, llvm::ArrayRef<std::string> kernels) = 0;

  /// The device address of the `FaultRecord` that all kernels here share.
  virtual void *getFaultRecord() = 0;
  /// Returns and clears a fault that some kernel has recorded. It waits for the
  /// device only if there is one. While `stream` is being captured, nothing can
  /// wait, and the fault stays for later.
  virtual llvm::Error takeFault(Stream stream = nullptr) = 0;
  /// Waits for `stream`, then takes any fault.
  virtual llvm::Error synchronize(Stream stream) = 0;
};

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_DEVICE_H
