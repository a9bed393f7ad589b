//===- VulkanLifetime.h - Vulkan at a fork and at exit ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_VULKANLIFETIME_H
#define ROWQ_VULKANLIFETIME_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace mlir::rowq {

class VulkanContext;

/// Fails in a process that is exiting, and in a forked child of the one that
/// started Vulkan, which lacks the driver's threads.
llvm::Error checkVulkanIsUsable();

/// Whether the process is exiting. It then finishes all queued work by itself.
bool isVulkanClosed();

/// Has `open` start the driver and open a device. From then on, the process
/// finishes the work of the context that it gives before it exits.
llvm::Error
openVulkanUntilExit(llvm::function_ref<llvm::Expected<VulkanContext *>()> open);

} // namespace mlir::rowq

#endif // ROWQ_VULKANLIFETIME_H
