//===- Threads.cpp - The threads that CPU kernels run on ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Generated code calls LLVM's OpenMP interface. Those calls are forwarded to
// the OpenMP runtime that the process already has, such as PyTorch's, because
// two pools of spinning threads slow each other down.

#include "rowq/Runtime/Threads.h"

#include "OpenMP.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Threading.h"

#include <algorithm>
#include <atomic>
#include <cstdarg>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

using namespace mlir;
using llvm::StringRef;

static std::atomic<int> maxThreads = 0;

void rowq::setNumThreads(int count) {
  maxThreads = std::clamp(count, 1, kMaxThreads);
}

int rowq::getNumThreads() {
  if (maxThreads.load(std::memory_order_relaxed) == 0) {
    const char *text = std::getenv("OMP_NUM_THREADS");
    int count = 0;
    if (!text || StringRef(text).split(',').first.getAsInteger(10, count) ||
        count < 1)
      count =
          static_cast<int>(llvm::hardware_concurrency().compute_thread_count());
    int unset = 0;
    maxThreads.compare_exchange_strong(unset, std::min(count, kMaxThreads));
  }
  return maxThreads.load(std::memory_order_relaxed);
}

//===----------------------------------------------------------------------===//
// Finding a runtime
//===----------------------------------------------------------------------===//

/// `GOMP_parallel`, which every OpenMP runtime has.
using Parallel = void (*)(void (*)(void *), void *, unsigned, unsigned);

static std::atomic<Parallel> chosenRuntime = nullptr;
/// How many libraries the process had loaded when that was chosen.
static std::atomic<uint64_t> librariesAtChoice = 0;
/// GNU's runtime hangs in the child of a process that has used it.
static std::atomic<bool> hasForked = false;

[[gnu::constructor]] static void watchForForks() {
  pthread_atfork(nullptr, nullptr, [] {
    hasForked = true;
    librariesAtChoice = 0;
  });
}

static Parallel openRuntime(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return library ? reinterpret_cast<Parallel>(dlsym(library, "GOMP_parallel"))
                 : nullptr;
}

static Parallel chooseRuntime() {
  std::string loaded;
  auto visit = [](dl_phdr_info *library, size_t, void *result) {
    StringRef path = library->dlpi_name;
    auto &best = *static_cast<std::string *>(result);
    if (llvm::sys::path::filename(path).starts_with("libgomp") &&
        (best.empty() || path.contains("/torch/")))
      best = path;
    return 0;
  };
  if (!hasForked)
    dl_iterate_phdr(visit, &loaded);
  Parallel runtime = loaded.empty() ? nullptr : openRuntime(loaded.c_str());
  if (!runtime)
    runtime = openRuntime("libomp.so.5");
  if (!runtime && !hasForked)
    runtime = openRuntime("libgomp.so.1");
  return runtime;
}

static uint64_t countLibraries() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *result) {
        *static_cast<uint64_t *>(result) = library->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

/// Null if there is none. It looks again whenever a library has been loaded.
static Parallel getRuntime() {
  uint64_t count = hasForked ? 1 : countLibraries();
  if (librariesAtChoice != count) {
    chosenRuntime = chooseRuntime();
    librariesAtChoice = count;
  }
  return chosenRuntime;
}

//===----------------------------------------------------------------------===//
// LLVM's interface
//===----------------------------------------------------------------------===//

namespace {
struct Region {
  void (*body)(int32_t *, int32_t *, void *);
  void *captures;
  /// How many more threads may join in.
  std::atomic<int> places;
};
} // namespace

static thread_local int requestedThreads = 1;

static int32_t getThreadNumber(void *) { return 0; }

static void requestThreads(void *, int32_t, int32_t count) {
  requestedThreads = count;
}

static void joinRegion(void *opaque) {
  auto *region = static_cast<Region *>(opaque);
  int32_t unused = 0;
  if (region->places.fetch_sub(1, std::memory_order_relaxed) > 0)
    region->body(&unused, &unused, region->captures);
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
static void runRegion(void *, int32_t numCaptures, decltype(Region::body) body,
                      ...) {
  va_list arguments;
  va_start(arguments, body);
  Region region{body, numCaptures > 0 ? va_arg(arguments, void *) : nullptr,
                requestedThreads};
  va_end(arguments);
  // The team always has one size, or GNU's runtime would end and start threads.
  if (Parallel runtime = requestedThreads > 1 ? getRuntime() : nullptr)
    runtime(joinRegion, &region, rowq::getNumThreads(), /*flags=*/0);
  else
    joinRegion(&region);
}

void *rowq::findOpenMPSymbol(StringRef name) {
  return llvm::StringSwitch<void *>(name)
      .Case("omp_get_max_threads", reinterpret_cast<void *>(getNumThreads))
      .Case("__kmpc_global_thread_num",
            reinterpret_cast<void *>(getThreadNumber))
      .Case("__kmpc_push_num_threads", reinterpret_cast<void *>(requestThreads))
      .Case("__kmpc_fork_call", reinterpret_cast<void *>(runRegion))
      .Default(nullptr);
}
