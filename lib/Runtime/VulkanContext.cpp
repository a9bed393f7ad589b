//===- VulkanContext.cpp - One Vulkan device and its queue ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "VulkanContext.h"

#include "rowq/Support/Fault.h"
#include "llvm/ADT/STLExtras.h"

#include <vector>

using namespace mlir::rowq;
using llvm::Error;

Error VulkanContext::refuse(const llvm::Twine &text) const {
  return makeError(RuntimeError::Kind::Device,
                   llvm::Twine("the Vulkan device '") + properties.deviceName +
                       "' " + text);
}

//===----------------------------------------------------------------------===//
// Opening
//===----------------------------------------------------------------------===//

Error VulkanContext::choose(int ordinal) {
  uint32_t count = 0;
  vk.vkEnumeratePhysicalDevices(vk.instance, &count, nullptr);
  std::vector<VkPhysicalDevice> all(count);
  if (vk.vkEnumeratePhysicalDevices(vk.instance, &count, all.data()) < 0)
    count = 0;
  if (ordinal < 0 || static_cast<uint32_t>(ordinal) >= count)
    return makeError(RuntimeError::Kind::Device,
                     "there is no Vulkan device " + llvm::Twine(ordinal) +
                         " among " + llvm::Twine(count));
  std::vector<std::tuple<bool, bool, uint32_t>> ranks;
  for (uint32_t i = 0; i < count; ++i) {
    vk.vkGetPhysicalDeviceProperties(all[i], &properties);
    VkPhysicalDeviceType type = properties.deviceType;
    ranks.emplace_back(type != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                       type == VK_PHYSICAL_DEVICE_TYPE_CPU, i);
  }
  llvm::sort(ranks);
  physical = all[std::get<uint32_t>(ranks[ordinal])];
  vk.vkGetPhysicalDeviceProperties(physical, &properties);
  if (properties.apiVersion < VK_API_VERSION_1_2)
    return refuse("has Vulkan 1." +
                  llvm::Twine(VK_API_VERSION_MINOR(properties.apiVersion)) +
                  ", but RowQ needs 1.2");
  return Error::success();
}

void VulkanContext::readProperties() {
  vk.vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  auto properties12 = makeInfo<VkPhysicalDeviceVulkan12Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  properties11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES;
  properties12.pNext = &properties11;
  auto all = makeInfo<VkPhysicalDeviceProperties2>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  all.pNext = &properties12;
  vk.vkGetPhysicalDeviceProperties2(physical, &all);

  auto note = [&](const char *name, bool isPresent) {
    if (isPresent)
      features.insert(name);
  };
#define ROWQ_NOTE(name) note(#name, properties12.name)
  driver = properties12.driverID;
  // Kernels ask this of f16 alone, which not every device allows.
  if (properties12.denormBehaviorIndependence ==
      VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL)
    ROWQ_NOTE(shaderDenormPreserveFloat16);
  ROWQ_NOTE(shaderDenormPreserveFloat32);
  ROWQ_NOTE(shaderRoundingModeRTEFloat32);
  ROWQ_NOTE(shaderRoundingModeRTEFloat64);
  ROWQ_NOTE(shaderSignedZeroInfNanPreserveFloat16);
  ROWQ_NOTE(shaderSignedZeroInfNanPreserveFloat32);
  ROWQ_NOTE(shaderSignedZeroInfNanPreserveFloat64);
#undef ROWQ_NOTE
  note("VK_SUBGROUP_FEATURE_SHUFFLE_BIT",
       properties11.subgroupSupportedOperations &
           VK_SUBGROUP_FEATURE_SHUFFLE_BIT);
}

bool VulkanContext::hasExtension(llvm::StringRef name) const {
  uint32_t count = 0;
  vk.vkEnumerateDeviceExtensionProperties(physical, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> all(count);
  vk.vkEnumerateDeviceExtensionProperties(physical, nullptr, &count,
                                          all.data());
  return llvm::any_of(all, [&](const VkExtensionProperties &extension) {
    return extension.extensionName == name;
  });
}

namespace {
/// The chain of structures that lists features.
struct FeatureChain {
  explicit FeatureChain(bool hasSizeControl) {
    core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    core.pNext = &since11;
    since11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES;
    since11.pNext = &since12;
    since12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    since12.pNext = hasSizeControl ? &sizeControl : nullptr;
    sizeControl.sType =
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT;
  }

  VkPhysicalDeviceFeatures2 core = {};
  VkPhysicalDeviceVulkan11Features since11 = {};
  VkPhysicalDeviceVulkan12Features since12 = {};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizeControl = {};
};
} // namespace

Error VulkanContext::createDevice(uint32_t family) {
  const char *sizeControl = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
  bool hasSizeControl = hasExtension(sizeControl);
  FeatureChain offered(hasSizeControl), enabled(hasSizeControl);
  vk.vkGetPhysicalDeviceFeatures2(physical, &offered.core);
  auto enable = [&](const char *name, VkBool32 isOffered, VkBool32 &flag) {
    flag = isOffered;
    if (isOffered)
      features.insert(name);
  };
#define ROWQ_ENABLE(group, name)                                               \
  enable(#name, offered.group.name, enabled.group.name)
  ROWQ_ENABLE(core.features, shaderFloat64);
  ROWQ_ENABLE(core.features, shaderInt16);
  ROWQ_ENABLE(core.features, shaderInt64);
  ROWQ_ENABLE(since11, storageBuffer16BitAccess);
  ROWQ_ENABLE(since12, shaderInt8);
  ROWQ_ENABLE(since12, storageBuffer8BitAccess);
  ROWQ_ENABLE(sizeControl, computeFullSubgroups);
#undef ROWQ_ENABLE

  float priority = 1;
  auto queues = makeInfo<VkDeviceQueueCreateInfo>(
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queues.queueFamilyIndex = family;
  queues.queueCount = 1;
  queues.pQueuePriorities = &priority;
  auto info =
      makeInfo<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pNext = &enabled.core;
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queues;
  info.enabledExtensionCount = hasSizeControl ? 1 : 0;
  info.ppEnabledExtensionNames = &sizeControl;
  return VulkanDriver::check(
      vk.vkCreateDevice(physical, &info, nullptr, &device), "open the device");
}

Error VulkanContext::createSlots(uint32_t family) {
  auto pool = makeInfo<VkCommandPoolCreateInfo>(
      VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
  pool.queueFamilyIndex = family;
  auto commands = makeInfo<VkCommandBufferAllocateInfo>(
      VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  commands.commandBufferCount = 1;
  auto fence = makeInfo<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO);

  VkResult status =
      vk.vkCreateCommandPool(device, &pool, nullptr, &commands.commandPool);
  for (Slot &slot : slots) {
    if (status == VK_SUCCESS)
      status = vk.vkAllocateCommandBuffers(device, &commands, &slot.commands);
    if (status == VK_SUCCESS)
      status = vk.vkCreateFence(device, &fence, nullptr, &slot.fence);
  }
  return VulkanDriver::check(status, "create command buffers");
}

Error VulkanContext::open(int ordinal) {
  if (Error error = choose(ordinal))
    return error;
  readProperties();

  uint32_t count = 0;
  vk.vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.vkGetPhysicalDeviceQueueFamilyProperties(physical, &count,
                                              families.data());
  uint32_t family = 0;
  while (family < count &&
         !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
    ++family;
  if (family == count)
    return refuse("has no compute queue");

  if (Error error = createDevice(family))
    return error;
  vk.vkGetDeviceQueue(device, family, 0, &queue);
  return createSlots(family);
}

//===----------------------------------------------------------------------===//
// Queueing
//===----------------------------------------------------------------------===//

VkResult VulkanContext::wait(Slot &slot) {
  if (!slot.isPending)
    return VK_SUCCESS;
  VkResult status =
      vk.vkWaitForFences(device, 1, &slot.fence, VK_TRUE, UINT64_MAX);
  if (status == VK_SUCCESS)
    status = vk.vkResetFences(device, 1, &slot.fence);
  slot.isPending = status != VK_SUCCESS;
  return status;
}

VkResult VulkanContext::allocateSet(Slot &slot, VkDescriptorSetLayout layout,
                                    uint32_t numBindings,
                                    VkDescriptorSet &set) {
  constexpr uint32_t kLeastPoolSize = 16;
  if (!slot.pool || slot.poolSize < numBindings) {
    vk.vkDestroyDescriptorPool(device, std::exchange(slot.pool, {}), nullptr);
    slot.poolSize = std::max(numBindings, kLeastPoolSize);
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                 slot.poolSize};
    auto info = makeInfo<VkDescriptorPoolCreateInfo>(
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
    info.maxSets = 1;
    info.poolSizeCount = 1;
    info.pPoolSizes = &size;
    if (VkResult status =
            vk.vkCreateDescriptorPool(device, &info, nullptr, &slot.pool))
      return status;
  }
  vk.vkResetDescriptorPool(device, slot.pool, 0);
  auto info = makeInfo<VkDescriptorSetAllocateInfo>(
      VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
  info.descriptorPool = slot.pool;
  info.descriptorSetCount = 1;
  info.pSetLayouts = &layout;
  return vk.vkAllocateDescriptorSets(device, &info, &set);
}

void VulkanContext::recordBarrier(VkCommandBuffer commands) const {
  constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  auto barrier = makeInfo<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  barrier.srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT;
  barrier.dstAccessMask =
      VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
  vk.vkCmdPipelineBarrier(commands, kStages,
                          kStages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier,
                          0, nullptr, 0, nullptr);
}

Error VulkanContext::submit(
    llvm::function_ref<void(VkCommandBuffer, VkDescriptorSet)> record,
    VkDescriptorSetLayout layout, uint32_t numBindings) {
  Slot &slot = slots[nextSlot++ % slots.size()];
  auto begin = makeInfo<VkCommandBufferBeginInfo>(
      VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  begin.flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
  auto work = makeInfo<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  work.commandBufferCount = 1;
  work.pCommandBuffers = &slot.commands;

  VkDescriptorSet set = VK_NULL_HANDLE;
  VkResult status = wait(slot);
  if (status == VK_SUCCESS && layout)
    status = allocateSet(slot, layout, numBindings, set);
  if (status == VK_SUCCESS)
    status = vk.vkBeginCommandBuffer(slot.commands, &begin);
  if (status == VK_SUCCESS) {
    record(slot.commands, set);
    recordBarrier(slot.commands);
    status = vk.vkEndCommandBuffer(slot.commands);
  }
  if (status == VK_SUCCESS) {
    status = vk.vkQueueSubmit(queue, 1, &work, slot.fence);
    slot.isPending = status == VK_SUCCESS;
  }
  return VulkanDriver::check(status, "queue work");
}

void VulkanContext::drain() {
  std::scoped_lock lock(mutex);
  llvm::consumeError(finish());
}

Error VulkanContext::finish() {
  VkResult status = VK_SUCCESS;
  for (size_t i = 0; i < slots.size() && status == VK_SUCCESS; ++i)
    status = wait(slots[(nextSlot + i) % slots.size()]);
  return VulkanDriver::check(status, "finish its work");
}
