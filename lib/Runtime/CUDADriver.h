//===- CUDADriver.h - The CUDA driver, loaded at run time -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_CUDADRIVER_H
#define ROWQ_LIB_RUNTIME_CUDADRIVER_H

#include "llvm/Support/Error.h"

namespace mlir::rowq {

/// The calls that RowQ makes, declared here so that building needs no toolkit.
/// Handles and device addresses are all pointers, and 0 is success.
struct CUDADriver {
  template <typename... Arguments>
  using Function = int (*)(Arguments...);

  /// Loads and initializes the driver, once.
  static llvm::Expected<const CUDADriver *> get();

  /// Turns a failed `status` into an error that says what was being done.
  llvm::Error check(int status, const char *action) const;

  static constexpr int kComputeCapabilityMajor = 75;
  static constexpr int kComputeCapabilityMinor = 76;
  static constexpr int kMemoryPoolsSupported = 115;
  static constexpr unsigned kHostAllocPortableAndMapped = 3;
  static constexpr int kCaptureModeRelaxed = 2;

  Function<unsigned> init;
  Function<int, const char **> getErrorString;
  Function<int *> deviceGetCount;
  Function<int *, int> deviceGet;
  Function<char *, int, int> deviceGetName;
  Function<int *, int, int> deviceGetAttribute;
  Function<void **, int> primaryContextRetain;
  Function<void *> contextPush;
  Function<void **> contextPop;
  Function<int *> contextGetDevice;
  Function<> contextSynchronize;
  Function<void **, size_t, unsigned> hostAlloc;
  Function<void *> hostFree;
  Function<void **, size_t> alloc;
  Function<void *> free;
  Function<void **, size_t, void *> allocAsync;
  Function<void *, void *> freeAsync;
  Function<void *, const void *, size_t, void *> copyAsync;
  Function<void *> streamSynchronize;
  Function<void *, uint64_t *> streamGetId;
  Function<void *, int *> streamIsCapturing;
  Function<int *> exchangeCaptureMode;
  Function<void **, const void *> moduleLoad;
  Function<void *> moduleUnload;
  Function<void **, void *, const char *> moduleGetFunction;
  Function<void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           unsigned, void *, const void **, void **>
      launchKernel;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_CUDADRIVER_H
