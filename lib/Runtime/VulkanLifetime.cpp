//===- VulkanLifetime.cpp - Vulkan at a fork and at exit ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A driver may run queued work on threads of its own, and lavapipe compiles
// there too. `exit` destroys the statics that those threads use, so the queues
// must be empty and closed by then.
//
// `atexit` alone is too late: a static that the driver first uses afterwards is
// destroyed before the handler runs. But `exit` starts with the thread-locals
// of its own thread, so the main thread has one that closes the queues.
//
//===----------------------------------------------------------------------===//

#include "VulkanLifetime.h"

#include "VulkanContext.h"
#include "rowq/Support/Fault.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>
#include <vector>

using namespace mlir::rowq;
using llvm::Error;

/// The process that started Vulkan, or 0.
static std::atomic<pid_t> starter = 0;
static std::atomic<bool> isExiting = false;

namespace {
struct OpenContexts {
  static OpenContexts &get() {
    static OpenContexts &contexts = *new OpenContexts;
    return contexts;
  }

  std::mutex mutex;
  std::vector<VulkanContext *> all;
};
} // namespace

static void closeQueues() {
  if (isExiting.exchange(true) || starter != getpid())
    return;
  OpenContexts &contexts = OpenContexts::get();
  std::scoped_lock lock(contexts.mutex);
  for (VulkanContext *context : contexts.all)
    context->drain();
}

/// NVIDIA's driver has an exit handler that a forked child inherits. It crashes
/// there, and leaves the parent to hang in its own exit.
static void skipHandlersInChild(int status, void *) {
  if (starter == getpid())
    return;
  std::fflush(nullptr);
  _exit(status);
}

/// Does nothing on other threads, whose end is not the process's.
static void guardIfMainThread() {
  thread_local struct Guard {
    ~Guard() {
      if (gettid() == getpid())
        closeQueues();
    }
  } guard;
}

/// For a program whose main thread leaves Vulkan to other threads.
[[gnu::constructor]] static void guardLoadingThread() { guardIfMainThread(); }

bool mlir::rowq::isVulkanClosed() { return isExiting; }

Error mlir::rowq::checkVulkanIsUsable() {
  guardIfMainThread();
  if (starter != getpid())
    return makeError(RuntimeError::Kind::Device,
                     "Vulkan was started before this process was forked, and "
                     "cannot be used in it: start the process with 'spawn'");
  if (isExiting)
    return makeError(RuntimeError::Kind::Device,
                     "Vulkan cannot be used while the process exits");
  return Error::success();
}

Error mlir::rowq::openVulkanUntilExit(
    llvm::function_ref<llvm::Expected<VulkanContext *>()> open) {
  pid_t nobody = 0;
  starter.compare_exchange_strong(nobody, getpid());
  // Before the lock, which a fork may have left held.
  if (starter != getpid())
    return checkVulkanIsUsable();
  OpenContexts &contexts = OpenContexts::get();
  std::scoped_lock lock(contexts.mutex);
  if (Error error = checkVulkanIsUsable())
    return error;
  llvm::Expected<VulkanContext *> context = open();
  if (!context)
    return context.takeError();
  contexts.all.push_back(*context);
  // For an `exit` on another thread than the main one.
  std::atexit(closeQueues);
  if ((*context)->driver == VK_DRIVER_ID_NVIDIA_PROPRIETARY)
    on_exit(skipHandlersInChild, nullptr);
  return Error::success();
}
