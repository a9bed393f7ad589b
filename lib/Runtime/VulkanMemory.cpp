//===- VulkanMemory.cpp - Vulkan buffers, known by address ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "VulkanMemory.h"

#include "rowq/Support/Fault.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>

using namespace mlir::rowq;
using llvm::Error;
using llvm::Expected;

static constexpr uint64_t kLeastCapacity = 4096;
static constexpr uint64_t kStagingBytes = 8 << 20;
static constexpr uint64_t kMostSpareBytes = 1 << 30;
static constexpr size_t kMostSpares = 256;

/// The first of the memory types in the mask `allowed` that has all of
/// `wanted`, or else all of `needed`. Vulkan promises that there is one.
static uint32_t findType(const VkPhysicalDeviceMemoryProperties &memory,
                         uint32_t allowed, VkMemoryPropertyFlags wanted,
                         VkMemoryPropertyFlags needed) {
  for (VkMemoryPropertyFlags flags : {wanted | needed, needed})
    for (uint32_t i = 0; i < memory.memoryTypeCount; ++i)
      if ((allowed >> i & 1) &&
          (memory.memoryTypes[i].propertyFlags & flags) == flags)
        return i;
  return 0;
}

VkResult VulkanMemory::create(Buffer &buffer, void **mapped) {
  const VulkanDriver &vk = context.vk;
  auto info =
      makeInfo<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = buffer.capacity;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
               VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (VkResult status =
          vk.vkCreateBuffer(context.device, &info, nullptr, &buffer.handle))
    return status;

  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(context.device, buffer.handle, &needs);
  auto request =
      makeInfo<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  request.allocationSize = needs.size;
  request.memoryTypeIndex =
      mapped ? findType(context.memory, needs.memoryTypeBits,
                        VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
                        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                            VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
             : findType(context.memory, needs.memoryTypeBits,
                        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0);
  VkResult status = VK_ERROR_TOO_MANY_OBJECTS;
  // The staging buffer is one more.
  if (live.size() + spares.size() + 1 <
      context.properties.limits.maxMemoryAllocationCount)
    status =
        vk.vkAllocateMemory(context.device, &request, nullptr, &buffer.memory);
  if (status == VK_SUCCESS)
    status =
        vk.vkBindBufferMemory(context.device, buffer.handle, buffer.memory, 0);
  if (status == VK_SUCCESS && mapped)
    status = vk.vkMapMemory(context.device, buffer.memory, 0, VK_WHOLE_SIZE, 0,
                            mapped);
  if (status != VK_SUCCESS)
    destroy(buffer);
  return status;
}

void VulkanMemory::destroy(Buffer &buffer) {
  context.vk.vkDestroyBuffer(context.device, std::exchange(buffer.handle, {}),
                             nullptr);
  context.vk.vkFreeMemory(context.device, std::exchange(buffer.memory, {}),
                          nullptr);
}

Error VulkanMemory::destroySpares() {
  if (Error error = context.finish())
    return error;
  for (auto &spare : spares)
    destroy(spare.second);
  spares.clear();
  spareBytes = 0;
  return Error::success();
}

Expected<void *> VulkanMemory::allocate(int64_t bytes, void **mapped) {
  uint64_t size = bytes, limit = context.properties11.maxMemoryAllocationSize;
  if (size > limit)
    return context.refuse("allocates at most " + llvm::Twine(limit) +
                          " bytes at once, but a buffer needs " +
                          llvm::Twine(bytes));
  // Rounding up by at most a sixteenth lets similar sizes share spares.
  uint64_t unit = std::max(kLeastCapacity, llvm::bit_floor(size) / 16);
  Buffer buffer;
  buffer.capacity =
      std::min(limit, llvm::alignTo(std::max<uint64_t>(size, 1), unit));

  if (auto spare = spares.find(buffer.capacity);
      spare != spares.end() && !mapped) {
    buffer = spare->second;
    spareBytes -= buffer.capacity;
    spares.erase(spare);
  } else if (create(buffer, mapped) != VK_SUCCESS) {
    if (Error error = destroySpares())
      return error;
    if (Error error =
            VulkanDriver::check(create(buffer, mapped), "allocate memory"))
      return error;
  }

  // Fresh addresses every time, so that a stale one is found out.
  buffer.size = size;
  uintptr_t address = nextAddress;
  nextAddress += buffer.capacity + kLeastCapacity;
  live[address] = buffer;
  return llvm::bit_cast<void *>(address);
}

Error VulkanMemory::deallocate(const void *address) {
  auto node = live.extract(reinterpret_cast<uintptr_t>(address));
  if (!node)
    return makeError(
        RuntimeError::Kind::Value,
        llvm::formatv("no Vulkan buffer starts at address {0}", address));
  spares.emplace(node.mapped().capacity, node.mapped());
  spareBytes += node.mapped().capacity;
  if (spareBytes > kMostSpareBytes || spares.size() > kMostSpares)
    return destroySpares();
  return Error::success();
}

Expected<VkDescriptorBufferInfo> VulkanMemory::find(const void *address,
                                                    int64_t bytes) const {
  auto start = reinterpret_cast<uintptr_t>(address);
  if (auto after = live.upper_bound(start); after != live.begin()) {
    const auto &[base, buffer] = *std::prev(after);
    uint64_t offset = start - base, range = bytes;
    if (offset <= buffer.size && range <= buffer.size - offset)
      return VkDescriptorBufferInfo{buffer.handle, offset, range};
  }
  return makeError(RuntimeError::Kind::Value,
                   llvm::formatv("the {0} bytes at address {1} are not within "
                                 "one buffer of this Vulkan device",
                                 bytes, address));
}

Expected<VkDescriptorBufferInfo> VulkanMemory::bind(const void *address,
                                                    int64_t bytes) const {
  const VkPhysicalDeviceLimits &limits = context.properties.limits;
  if (bytes > limits.maxStorageBufferRange)
    return context.refuse(
        "binds at most " + llvm::Twine(limits.maxStorageBufferRange) +
        " bytes in a buffer, but a tensor has " + llvm::Twine(bytes));
  Expected<VkDescriptorBufferInfo> found = find(address, bytes);
  // Kernels count on 16 bytes for their widest accesses.
  uint64_t alignment =
      std::max<uint64_t>(limits.minStorageBufferOffsetAlignment, 16);
  if (found && found->offset % alignment != 0)
    return makeError(RuntimeError::Kind::Value,
                     llvm::formatv("a tensor must start a multiple of {0} "
                                   "bytes into its Vulkan buffer, not {1}",
                                   alignment, found->offset));
  return found;
}

Error VulkanMemory::copy(const void *onDevice, char *onHost, int64_t bytes,
                         bool isUpload) {
  if (bytes == 0)
    return context.finish();
  Expected<VkDescriptorBufferInfo> far = find(onDevice, bytes);
  if (!far)
    return far.takeError();
  staging.capacity = kStagingBytes;
  if (!staging.handle)
    if (Error error = VulkanDriver::check(create(staging, &stagingMapped),
                                          "allocate memory"))
      return error;

  for (uint64_t done = 0; done < far->range; done += kStagingBytes) {
    uint64_t count = std::min(kStagingBytes, far->range - done);
    VkBuffer from = far->buffer, to = staging.handle;
    VkBufferCopy region = {far->offset + done, 0, count};
    if (isUpload) {
      std::swap(from, to);
      std::swap(region.srcOffset, region.dstOffset);
      std::memcpy(stagingMapped, onHost + done, count);
    }
    if (Error error =
            context.submit([&](VkCommandBuffer commands, VkDescriptorSet) {
              context.vk.vkCmdCopyBuffer(commands, from, to, 1, &region);
            }))
      return error;
    if (Error error = context.finish())
      return error;
    if (!isUpload)
      std::memcpy(onHost + done, stagingMapped, count);
  }
  return Error::success();
}

Error VulkanMemory::upload(void *to, const void *from, int64_t bytes) {
  return copy(to, static_cast<char *>(const_cast<void *>(from)), bytes,
              /*isUpload=*/true);
}

Error VulkanMemory::download(void *to, const void *from, int64_t bytes) {
  return copy(from, static_cast<char *>(to), bytes, /*isUpload=*/false);
}
