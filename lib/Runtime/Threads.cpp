//===- Threads.cpp - The threads that CPU kernels run on ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Generated code calls LLVM's OpenMP interface. Those calls are answered here,
// with the threads of the process's OpenMP runtime or else with RowQ's own.

#include "rowq/Runtime/Threads.h"

#include "Host.h"
#include "OpenMP.h"
#include "Workers.h"
#include "rowq/Runtime/FloatMode.h"
#include "llvm/ADT/StringSwitch.h"

#include <algorithm>
#include <atomic>
#include <cstdarg>

using namespace mlir;
using llvm::StringRef;

/// 0 until a count is set.
static std::atomic<int> chosenThreads = 0;

void rowq::setNumThreads(int count) {
  chosenThreads = std::clamp(count, 1, kMaxThreads);
}

static int countThreads(const rowq::Host &host) {
  int chosen = chosenThreads.load(std::memory_order_relaxed);
  return chosen != 0 ? chosen : host.getDefaultThreads();
}

int rowq::getNumThreads() { return countThreads(Host::get()); }

//===----------------------------------------------------------------------===//
// LLVM's interface
//===----------------------------------------------------------------------===//

static thread_local int requestedThreads = 1;
/// A thread keeps its number from call to call, and so its share of the tasks.
static thread_local int numberInTeam = 0;

namespace {
struct Region {
  /// Takes tasks until there are none left.
  void run(int thread) const {
    numberInTeam = thread;
    int32_t unused = 0;
    body(&unused, &unused, captures);
  }

  void (*body)(int32_t *, int32_t *, void *);
  void *captures;
};
} // namespace

static int32_t getNumberInTeam() { return numberInTeam; }

static int32_t getThreadNumber(void *) { return 0; }

static void requestThreads(void *, int32_t, int32_t count) {
  requestedThreads = count;
}

static void runTeam(const Region &region, int threads) {
  rowq::Host host = rowq::Host::get();
  int count = countThreads(host);
  auto join = [&region](int thread) {
    rowq::StandardFloatMode mode;
    region.run(thread);
  };
  if (!host.parallel || count == 1)
    return rowq::runOnWorkers(join, threads - 1, count - 1, host.cpus);

  auto joinIfNeeded = [&] {
    if (int thread = host.getThreadInTeam(); thread < threads)
      join(thread);
  };
  // The team always has one size, or GNU's runtime would end and start threads.
  host.parallel(
      [](void *call) { (*static_cast<decltype(joinIfNeeded) *>(call))(); },
      &joinIfNeeded, count, /*flags=*/0);
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
static void runRegion(void *, int32_t numCaptures, decltype(Region::body) body,
                      ...) {
  va_list arguments;
  va_start(arguments, body);
  Region region{body, numCaptures > 0 ? va_arg(arguments, void *) : nullptr};
  va_end(arguments);
  if (requestedThreads > 1)
    runTeam(region, requestedThreads);
  else
    region.run(/*thread=*/0);
}

void *rowq::findOpenMPSymbol(StringRef name) {
  return llvm::StringSwitch<void *>(name)
      .Case("omp_get_max_threads", reinterpret_cast<void *>(getNumThreads))
      .Case("omp_get_thread_num", reinterpret_cast<void *>(getNumberInTeam))
      .Case("__kmpc_global_thread_num",
            reinterpret_cast<void *>(getThreadNumber))
      .Case("__kmpc_push_num_threads", reinterpret_cast<void *>(requestThreads))
      .Case("__kmpc_fork_call", reinterpret_cast<void *>(runRegion))
      .Default(nullptr);
}
