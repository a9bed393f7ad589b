//===- VulkanModule.h - SPIR-V kernels on a Vulkan device -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_VULKANMODULE_H
#define ROWQ_VULKANMODULE_H

#include "VulkanMemory.h"
#include "rowq/Runtime/Device.h"

namespace mlir::rowq {

/// Loads `kernels`. The `image` is the description of
/// docs/vulkan.md, a zero byte, and the SPIR-V. Kernels bind `placeholder` for
/// a tensor that is empty.
llvm::Expected<std::unique_ptr<DeviceModule>>
loadVulkanModule(VulkanContext &context, VulkanMemory &memory,
                 VkDescriptorBufferInfo placeholder, llvm::StringRef image,
                 llvm::ArrayRef<std::string> kernels);

} // namespace mlir::rowq

#endif // ROWQ_VULKANMODULE_H
