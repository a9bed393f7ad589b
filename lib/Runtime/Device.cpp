//===- Device.cpp - Finds devices -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Drivers.h"
#include "rowq/Runtime/FaultLedger.h"

#include <map>
#include <mutex>

using namespace mlir::rowq;

static llvm::Error refuse(llvm::StringRef driver) {
  return makeError(RuntimeError::Kind::Device,
                   "cannot run on '" + driver + "': expected cuda or vulkan");
}

static llvm::Expected<std::unique_ptr<Device>> open(llvm::StringRef driver,
                                                    int ordinal) {
  if (driver == "cuda")
    return openCUDADevice(ordinal);
  if (driver == "vulkan")
    return openVulkanDevice(ordinal);
  return refuse(driver);
}

llvm::Expected<Device *> Device::get(llvm::StringRef driver, int ordinal) {
  // Never destroyed: at exit, a driver may shut down before this would.
  static auto &devices = *new std::map<std::pair<std::string, int>, Device *>;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  Device *&device = devices[{driver.str(), ordinal}];
  if (!device) {
    llvm::Expected<std::unique_ptr<Device>> opened = open(driver, ordinal);
    if (!opened)
      return opened.takeError();
    device = opened->release();
  }
  return device;
}

llvm::Expected<int> Device::getCurrentOrdinal(llvm::StringRef driver) {
  if (driver == "cuda")
    return getCurrentCUDAOrdinal();
  if (driver == "vulkan")
    return 0;
  return refuse(driver);
}

Device::Device() : faults(std::make_unique<FaultLedger>(*this)) {}

Device::~Device() = default;

llvm::Error Device::takeFault() { return faults->takeAny(); }

llvm::Error Device::synchronize(Stream stream) {
  return faults->synchronize(stream);
}

static llvm::Error refusePinned(const Device &device) {
  return makeError(RuntimeError::Kind::Value,
                   "pinned host memory is for CUDA, but the device is " +
                       device.getTarget());
}

llvm::Expected<void *> Device::allocatePinned(int64_t) {
  return refusePinned(*this);
}

llvm::Error Device::deallocatePinned(void *) { return refusePinned(*this); }
