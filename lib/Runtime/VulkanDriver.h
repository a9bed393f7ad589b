//===- VulkanDriver.h - The Vulkan loader, opened at run time ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_VULKANDRIVER_H
#define ROWQ_VULKANDRIVER_H

#include "llvm/Support/Error.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// clang-format off
#define ROWQ_VULKAN_FUNCTIONS(X)                                               \
  X(vkAllocateCommandBuffers)                                                  \
  X(vkAllocateDescriptorSets)                                                  \
  X(vkAllocateMemory)                                                          \
  X(vkBeginCommandBuffer)                                                      \
  X(vkBindBufferMemory)                                                        \
  X(vkCmdBindDescriptorSets)                                                   \
  X(vkCmdBindPipeline)                                                         \
  X(vkCmdCopyBuffer)                                                           \
  X(vkCmdDispatch)                                                             \
  X(vkCmdPipelineBarrier)                                                      \
  X(vkCmdPushConstants)                                                        \
  X(vkCmdUpdateBuffer)                                                         \
  X(vkCreateBuffer)                                                            \
  X(vkCreateCommandPool)                                                       \
  X(vkCreateComputePipelines)                                                  \
  X(vkCreateDescriptorPool)                                                    \
  X(vkCreateDescriptorSetLayout)                                               \
  X(vkCreateDevice)                                                            \
  X(vkCreateFence)                                                             \
  X(vkCreatePipelineLayout)                                                    \
  X(vkCreateShaderModule)                                                      \
  X(vkDestroyBuffer)                                                           \
  X(vkDestroyDescriptorPool)                                                   \
  X(vkDestroyDescriptorSetLayout)                                              \
  X(vkDestroyPipeline)                                                         \
  X(vkDestroyPipelineLayout)                                                   \
  X(vkDestroyShaderModule)                                                     \
  X(vkEndCommandBuffer)                                                        \
  X(vkEnumerateDeviceExtensionProperties)                                      \
  X(vkEnumeratePhysicalDevices)                                                \
  X(vkFreeMemory)                                                              \
  X(vkGetBufferMemoryRequirements)                                             \
  X(vkGetDeviceQueue)                                                          \
  X(vkGetPhysicalDeviceFeatures2)                                              \
  X(vkGetPhysicalDeviceMemoryProperties)                                       \
  X(vkGetPhysicalDeviceProperties)                                             \
  X(vkGetPhysicalDeviceProperties2)                                            \
  X(vkGetPhysicalDeviceQueueFamilyProperties)                                  \
  X(vkMapMemory)                                                               \
  X(vkQueueSubmit)                                                             \
  X(vkResetDescriptorPool)                                                     \
  X(vkResetFences)                                                             \
  X(vkUpdateDescriptorSets)                                                    \
  X(vkWaitForFences)
// clang-format on

namespace mlir::rowq {

/// The process's Vulkan instance, and the calls that RowQ makes.
struct VulkanDriver {
  /// Loads the loader and creates the instance, once. If ROWQ_VULKAN_VALIDATE
  /// is 1, the instance has the validation layer.
  static llvm::Expected<const VulkanDriver *> get();

  /// Turns a failed `status`, or anything that the validation layer has found,
  /// into an error that says what was being done.
  static llvm::Error check(VkResult status, const char *action);

  VkInstance instance = VK_NULL_HANDLE;
#define ROWQ_DECLARE(name) PFN_##name name = nullptr;
  ROWQ_VULKAN_FUNCTIONS(ROWQ_DECLARE)
#undef ROWQ_DECLARE
};

/// A zeroed Vulkan structure with its `sType` set.
template <typename T>
T makeInfo(VkStructureType type) {
  T info = {}; // NOLINT(bugprone-invalid-enum-default-initialization)
  info.sType = type;
  return info;
}

} // namespace mlir::rowq

#endif // ROWQ_VULKANDRIVER_H
