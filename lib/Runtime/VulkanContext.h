//===- VulkanContext.h - One Vulkan device and its queue --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_VULKANCONTEXT_H
#define ROWQ_VULKANCONTEXT_H

#include "VulkanDriver.h"
#include "VulkanLifetime.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringSet.h"

#include <array>
#include <mutex>

namespace mlir::rowq {

/// A logical device with one queue, on which each piece of work finishes before
/// the next starts. Once it is open, it is used only within `run`.
class VulkanContext {
public:
  explicit VulkanContext(const VulkanDriver &vk) : vk(vk) {}

  /// Devices are numbered with discrete GPUs first and CPUs last.
  llvm::Error open(int ordinal);

  /// Gives what `body` gives, while no other thread uses the device.
  template <typename Body>
  auto run(Body body) -> decltype(body()) {
    // A fork may have left the lock held, and an exit may start during a wait.
    if (llvm::Error error = checkVulkanIsUsable())
      return error;
    std::scoped_lock lock(mutex);
    if (llvm::Error error = checkVulkanIsUsable())
      return error;
    return body();
  }
  /// Waits for any `run`, and for all that is queued.
  void drain();

  /// Queues what `record` puts in a command buffer. Given a `layout`, it also
  /// gets a fresh set of `numBindings` storage buffers.
  llvm::Error
  submit(llvm::function_ref<void(VkCommandBuffer, VkDescriptorSet)> record,
         VkDescriptorSetLayout layout = VK_NULL_HANDLE,
         uint32_t numBindings = 0);
  /// Makes later commands, and the host, see what earlier ones wrote.
  void recordBarrier(VkCommandBuffer commands) const;
  /// Waits for all that is queued.
  llvm::Error finish();

  /// An error that starts with the device's name.
  llvm::Error refuse(const llvm::Twine &text) const;

  const VulkanDriver &vk;
  VkDevice device = VK_NULL_HANDLE;
  VkDriverId driver = VK_DRIVER_ID_MAX_ENUM;
  VkPhysicalDeviceProperties properties = {};
  VkPhysicalDeviceVulkan11Properties properties11 = {};
  VkPhysicalDeviceMemoryProperties memory = {};
  /// Those of the optional features that kernels may need which the device has,
  /// by their names in Vulkan.
  llvm::StringSet<> features;

private:
  /// What one submission needs until it is done.
  struct Slot {
    VkCommandBuffer commands = VK_NULL_HANDLE;
    VkFence fence = VK_NULL_HANDLE;
    VkDescriptorPool pool = VK_NULL_HANDLE;
    uint32_t poolSize = 0;
    bool isPending = false;
  };

  llvm::Error choose(int ordinal);
  void readProperties();
  bool hasExtension(llvm::StringRef name) const;
  llvm::Error createDevice(uint32_t family);
  llvm::Error createSlots(uint32_t family);
  VkResult wait(Slot &slot);
  VkResult allocateSet(Slot &slot, VkDescriptorSetLayout layout,
                       uint32_t numBindings, VkDescriptorSet &set);

  std::mutex mutex;
  VkPhysicalDevice physical = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  std::array<Slot, 32> slots;
  size_t nextSlot = 0;
};

} // namespace mlir::rowq

#endif // ROWQ_VULKANCONTEXT_H
