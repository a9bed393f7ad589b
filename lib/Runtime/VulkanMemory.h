//===- VulkanMemory.h - Vulkan buffers, known by address --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_VULKANMEMORY_H
#define ROWQ_VULKANMEMORY_H

#include "VulkanContext.h"

#include <map>

namespace mlir::rowq {

/// The buffers of one device. Vulkan has handles where the rest of RowQ has
/// addresses, so each buffer is given a range of made-up ones. It is used only
/// within the context's `run`.
class VulkanMemory {
public:
  explicit VulkanMemory(VulkanContext &context) : context(context) {}

  /// If `mapped` is given, the memory is the host's and that is set to it.
  llvm::Expected<void *> allocate(int64_t bytes, void **mapped = nullptr);
  llvm::Error deallocate(const void *address);

  llvm::Error upload(void *to, const void *from, int64_t bytes);
  llvm::Error download(void *to, const void *from, int64_t bytes);

  /// The `bytes` at `address`, as a kernel binds them.
  llvm::Expected<VkDescriptorBufferInfo> bind(const void *address,
                                              int64_t bytes) const;

private:
  struct Buffer {
    VkBuffer handle = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    /// The bytes asked for, and those that it has.
    uint64_t size = 0, capacity = 0;
  };

  VkResult create(Buffer &buffer, void **mapped);
  void destroy(Buffer &buffer);
  llvm::Error destroySpares();
  llvm::Expected<VkDescriptorBufferInfo> find(const void *address,
                                              int64_t bytes) const;
  llvm::Error copy(const void *onDevice, char *onHost, int64_t bytes,
                   bool isUpload);

  VulkanContext &context;
  std::map<uintptr_t, Buffer> live;
  uintptr_t nextAddress = uintptr_t{1} << 48;
  /// Freed buffers by capacity, kept because drivers allocate slowly. The queue
  /// runs in order, so one can be used again at once.
  std::multimap<uint64_t, Buffer> spares;
  uint64_t spareBytes = 0;
  /// Copies pass through this host memory.
  Buffer staging;
  void *stagingMapped = nullptr;
};

} // namespace mlir::rowq

#endif // ROWQ_VULKANMEMORY_H
