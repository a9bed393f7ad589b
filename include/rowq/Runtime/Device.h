//===- Device.h - Accelerators at run time ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_DEVICE_H
#define ROWQ_RUNTIME_DEVICE_H

#include "rowq/Support/Fault.h"

#include <memory>

namespace mlir::rowq {

class FaultLedger;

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
  /// The ordinal of the device that the calling thread has made current, as
  /// `cudaSetDevice` does, or else 0.
  static llvm::Expected<int> getCurrentOrdinal(llvm::StringRef driver);

  Device();
  virtual ~Device();

  virtual std::string getName() const = 0;
  /// The target that suits this device best, such as "cuda:sm_90".
  virtual std::string getTarget() const = 0;

  virtual llvm::Expected<void *> allocate(int64_t bytes, Stream stream) = 0;
  /// Host memory that kernels can write, for the life of the process. Gives its
  /// device address.
  virtual llvm::Expected<void *> allocateMapped(int64_t bytes,
                                                void *&onHost) = 0;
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

  /// A number that no other stream has had, or `kCapturing` for a stream that
  /// is being captured in a graph.
  virtual llvm::Expected<uint64_t> identify(Stream stream) = 0;
  static constexpr uint64_t kCapturing = UINT64_MAX;

  /// These wait for queued work, and leave its faults where they are.
  virtual llvm::Error wait(Stream stream) = 0;
  virtual llvm::Error waitForAll() = 0;

  /// Host memory that kernels use at the same address, on CUDA alone.
  virtual llvm::Expected<void *> allocatePinned(int64_t bytes);
  /// Waits for all streams, and releases such memory.
  virtual llvm::Error deallocatePinned(void *address);

  FaultLedger &getFaults() { return *faults; }
  /// Returns and clears a fault of this thread's calls, on any stream. It waits
  /// for the device only if there is one.
  llvm::Error takeFault();
  /// Waits for `stream`, then takes any fault of this thread's calls there.
  llvm::Error synchronize(Stream stream);

private:
  std::unique_ptr<FaultLedger> faults;
};

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_DEVICE_H
