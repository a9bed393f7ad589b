//===- Stack.cpp - A stack of a known size --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Limits/Limits.h"

#include <pthread.h>

using namespace mlir;

/// Beside nesting, MLIR and LLVM recurse along chains of ops. Only the pages in
/// use cost memory.
static constexpr size_t kStackBytes = size_t{128} << 20;

static thread_local bool isOnLargeStack = false;

void rowq::runOnLargeStack(function_ref<void()> action) {
  if (isOnLargeStack)
    return action();
  auto start = [](void *argument) -> void * {
    isOnLargeStack = true;
    (*static_cast<function_ref<void()> *>(argument))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread = {};
  // `llvm::runOnNewStack` would end a process that may start no more threads.
  if (pthread_create(&thread, &attributes, start, &action) == 0)
    pthread_join(thread, nullptr);
  else
    action();
  pthread_attr_destroy(&attributes);
}
