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

  Expected<VulkanContext *> open(int ordinal) {
    if (Error error = context.open(ordinal))
      return error;
    constexpr int64_t kWidestAccess = 16;
    Expected<void *> unused = memory.allocate(kWidestAccess);
    if (!unused)
      return unused.takeError();
    if (Error error = memory.bind(*unused, kWidestAccess).moveInto(placeholder))
      return error;
    return &context;
  }

  std::string getName() const override { return context.properties.deviceName; }

  std::string getTarget() const override {
    bool canShuffle =
        context.features.contains("VK_SUBGROUP_FEATURE_SHUFFLE_BIT") &&
        context.features.contains("computeFullSubgroups");
    uint32_t size = canShuffle ? context.properties11.subgroupSize : 1;
    std::string target = "vulkan:subgroup" + std::to_string(size);
    if (context.features.contains("shaderDenormPreserveFloat32"))
      target += "+subnormals";
    if (context.features.contains("shaderDenormPreserveFloat16") &&
        context.features.contains("shaderSignedZeroInfNanPreserveFloat16"))
      target += "+half-subnormals";
    if (context.driver != VK_DRIVER_ID_MESA_LLVMPIPE)
      target += "+long-loops";
    return target;
  }

  Expected<void *> allocate(int64_t bytes, Stream) override {
    return context.run([&] { return memory.allocate(bytes); });
  }

  Expected<void *> allocateMapped(int64_t bytes, void *&onHost) override {
    return context.run([&] { return memory.allocate(bytes, &onHost); });
  }

  Error deallocate(void *address, Stream) override {
    if (isVulkanClosed())
      return Error::success();
    return context.run([&] { return memory.deallocate(address); });
  }

  Error upload(void *to, const void *from, int64_t bytes, Stream) override {
    return context.run([&] { return memory.upload(to, from, bytes); });
  }

  Error download(void *to, const void *from, int64_t bytes, Stream) override {
    return context.run([&] { return memory.download(to, from, bytes); });
  }

  Expected<std::unique_ptr<DeviceModule>>
  load(llvm::StringRef image, llvm::ArrayRef<std::string> kernels) override {
    return loadVulkanModule(context, memory, placeholder, image, kernels);
  }

  Expected<uint64_t> identify(Stream) override { return 0; }

  Error wait(Stream) override { return waitForAll(); }

  Error waitForAll() override {
    if (isVulkanClosed())
      return Error::success();
    return context.run([&] { return context.finish(); });
  }

private:
  VulkanContext context;
  VulkanMemory memory;
  VkDescriptorBufferInfo placeholder = {};
};
} // namespace

Expected<std::unique_ptr<Device>> mlir::rowq::openVulkanDevice(int ordinal) {
  std::unique_ptr<VulkanDevice> device;
  auto open = [&]() -> Expected<VulkanContext *> {
    Expected<const VulkanDriver *> vk = VulkanDriver::get();
    if (!vk)
      return vk.takeError();
    device = std::make_unique<VulkanDevice>(**vk);
    return device->open(ordinal);
  };
  if (Error error = openVulkanUntilExit(open))
    return error;
  return device;
}
