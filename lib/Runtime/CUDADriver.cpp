//===- CUDADriver.cpp - The CUDA driver, loaded at run time ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CUDADriver.h"

#include "rowq/Support/Fault.h"

#include <dlfcn.h>

using namespace mlir::rowq;
using llvm::Error;

static Error fail(const llvm::Twine &text) {
  return makeError(RuntimeError::Kind::Device, text);
}

static Error load(CUDADriver &driver) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return fail(
        llvm::Twine("no NVIDIA GPU can be used: the CUDA driver did not "
                    "load (") +
        dlerror() + ")");
  const char *missing = nullptr;
  auto bind = [&](auto &function, const char *name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(
        dlsym(library, name));
    missing = function ? missing : name;
  };
  // Kernels are in PTX 8.1, which came with CUDA 12.1.
  constexpr int kOldestVersion = 12010;
  CUDADriver::Function<int *> getVersion = nullptr;
  bind(getVersion, "cuDriverGetVersion");
  if (int version = 0;
      getVersion && getVersion(&version) == 0 && version < kOldestVersion)
    return fail("the NVIDIA driver is too old: it is for CUDA " +
                llvm::Twine(version / 1000) + "." +
                llvm::Twine(version % 1000 / 10) +
                ", but RowQ needs 12.1, which is driver 530 or later");

  bind(driver.init, "cuInit");
  bind(driver.getErrorString, "cuGetErrorString");
  bind(driver.deviceGetCount, "cuDeviceGetCount");
  bind(driver.deviceGet, "cuDeviceGet");
  bind(driver.deviceGetName, "cuDeviceGetName");
  bind(driver.deviceGetAttribute, "cuDeviceGetAttribute");
  bind(driver.primaryContextRetain, "cuDevicePrimaryCtxRetain");
  bind(driver.contextPush, "cuCtxPushCurrent_v2");
  bind(driver.contextPop, "cuCtxPopCurrent_v2");
  bind(driver.contextGetDevice, "cuCtxGetDevice");
  bind(driver.contextSynchronize, "cuCtxSynchronize");
  bind(driver.hostAlloc, "cuMemHostAlloc");
  bind(driver.hostFree, "cuMemFreeHost");
  bind(driver.alloc, "cuMemAlloc_v2");
  bind(driver.free, "cuMemFree_v2");
  bind(driver.allocAsync, "cuMemAllocAsync");
  bind(driver.freeAsync, "cuMemFreeAsync");
  bind(driver.copyAsync, "cuMemcpyAsync");
  bind(driver.streamSynchronize, "cuStreamSynchronize");
  bind(driver.streamGetId, "cuStreamGetId");
  bind(driver.streamIsCapturing, "cuStreamIsCapturing");
  bind(driver.exchangeCaptureMode, "cuThreadExchangeStreamCaptureMode");
  bind(driver.moduleLoad, "cuModuleLoadData");
  bind(driver.moduleUnload, "cuModuleUnload");
  bind(driver.moduleGetFunction, "cuModuleGetFunction");
  bind(driver.launchKernel, "cuLaunchKernel");
  if (missing)
    return fail(llvm::Twine("the CUDA driver is too old: it lacks ") + missing);
  return driver.check(driver.init(0), "start");
}

llvm::Expected<const CUDADriver *> CUDADriver::get() {
  static CUDADriver driver;
  static const std::string kFailure = llvm::toString(load(driver));
  if (!kFailure.empty())
    return fail(kFailure);
  return &driver;
}

Error CUDADriver::check(int status, const char *action) const {
  if (status == 0)
    return Error::success();
  const char *reason = nullptr;
  getErrorString(status, &reason);
  return fail(llvm::Twine("CUDA could not ") + action + ": " +
              (reason ? reason : "unknown error") + " (" + llvm::Twine(status) +
              ")");
}
