//===- VulkanDevice.cpp - A Vulkan device ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Drivers.h"
#include "VulkanModule.h"

using namespace mlir::rowq;
using llvm::Error;
using llvm::Expected;

namespace {
/// There is one queue, so streams mean nothing.
class VulkanDevice : public Device {
public:
  explicit VulkanDevice(const VulkanDriver &vk)
      : context(vk), memory(context) {}

  Error open(int ordinal) {
    if (Error error = context.open(ordinal))
      return error;
    // In host memory, so that looking for a fault costs one load.
    void *mapped = nullptr;
    if (Error error = memory.allocate(sizeof(FaultRecord), &mapped)
                          .moveInto(recordAddress))
      return error;
    record = new (mapped) FaultRecord;

    constexpr int64_t kWidestAccess = 16;
    Expected<void *> unused = memory.allocate(kWidestAccess);
    if (!unused)
      return unused.takeError();
    return memory.bind(*unused, kWidestAccess).moveInto(placeholder);
  }

  std::string getName() const override { return context.properties.deviceName; }

  std::string getTarget() const override {
    uint32_t size = context.features.contains("VK_SUBGROUP_FEATURE_SHUFFLE_BIT")
                        ? context.properties11.subgroupSize
                        : 1;
    std::string target = "vulkan:subgroup" + std::to_string(size);
    if (context.features.contains("shaderDenormPreserveFloat32"))
      target += "+subnormals";
    if (context.driver != VK_DRIVER_ID_MESA_LLVMPIPE)
      target += "+long-loops";
    return target;
  }

  Expected<void *> allocate(int64_t bytes, Stream) override {
    std::scoped_lock lock(context.mutex);
    return memory.allocate(bytes);
  }

  Error deallocate(void *address, Stream) override {
    std::scoped_lock lock(context.mutex);
    return memory.deallocate(address);
  }

  Error upload(void *to, const void *from, int64_t bytes, Stream) override {
    std::scoped_lock lock(context.mutex);
    return memory.upload(to, from, bytes);
  }

  Error download(void *to, const void *from, int64_t bytes, Stream) override {
    std::scoped_lock lock(context.mutex);
    return memory.download(to, from, bytes);
  }

  Expected<std::unique_ptr<DeviceModule>>
  load(llvm::StringRef image, llvm::ArrayRef<std::string> kernels) override {
    return loadVulkanModule(context, memory, placeholder, image, kernels);
  }

  void *getFaultRecord() override { return recordAddress; }

  Error takeFault(Stream stream) override {
    if (__atomic_load_n(&record->claimed, __ATOMIC_ACQUIRE) == 0)
      return Error::success();
    // The details may still be on their way.
    return synchronize(stream);
  }

  Error synchronize(Stream) override {
    std::scoped_lock lock(context.mutex);
    if (Error error = context.finish())
      return error;
    if (record->claimed == 0)
      return Error::success();
    FaultRecord taken = std::exchange(*record, FaultRecord());
    return makeError(taken.fault, taken.details);
  }

private:
  VulkanContext context;
  VulkanMemory memory;
  VkDescriptorBufferInfo placeholder = {};
  void *recordAddress = nullptr;
  FaultRecord *record = nullptr;
};
} // namespace

Expected<std::unique_ptr<Device>> mlir::rowq::openVulkanDevice(int ordinal) {
  Expected<const VulkanDriver *> vk = VulkanDriver::get();
  if (!vk)
    return vk.takeError();
  auto device = std::make_unique<VulkanDevice>(**vk);
  if (Error error = device->open(ordinal))
    return error;
  return device;
}
