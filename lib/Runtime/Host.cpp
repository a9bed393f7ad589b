//===- Host.cpp - The threads that a process offers -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// RowQ shares an OpenMP runtime that the process has, because two pools of
// spinning threads slow each other down. It never loads one: LLVM's and Intel's
// end the process when a second of their family starts, which may be long after
// RowQ's first call.
//
//===----------------------------------------------------------------------===//

#include "Host.h"

#include "Process.h"
#include "rowq/Runtime/Threads.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <dlfcn.h>
#include <link.h>
#include <mutex>
#include <pthread.h>
#include <thread>
#include <unistd.h>

using namespace mlir::rowq;
using llvm::SmallVector;
using llvm::StringRef;

/// `library` may be null.
template <typename Function>
static Function *findFunction(void *library, const char *name) {
  return library ? reinterpret_cast<Function *>(dlsym(library, name)) : nullptr;
}

/// Null unless the library is loaded. It then stays so.
static void *holdLibrary(const char *name) {
  return dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
}

namespace {
struct OpenMPRuntime {
  void *library = nullptr;
  void *parallel = nullptr;
  /// Otherwise it is LLVM's or Intel's, which conda also installs as libgomp.
  bool isGNU = false;
};
} // namespace

static SmallVector<OpenMPRuntime> findRuntimes() {
  SmallVector<std::string> paths;
  auto visit = [](dl_phdr_info *library, size_t, void *result) {
    StringRef name = llvm::sys::path::filename(library->dlpi_name);
    if (name.starts_with("libgomp") || name.starts_with("libomp") ||
        name.starts_with("libiomp"))
      static_cast<decltype(paths) *>(result)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(visit, &paths);

  SmallVector<OpenMPRuntime> runtimes;
  for (const std::string &path : paths) {
    void *library = holdLibrary(path.c_str());
    void *parallel = findFunction<void>(library, "GOMP_parallel");
    // A library such as libomptarget leads to the runtime that it needs.
    auto isSame = [&](auto &known) { return known.parallel == parallel; };
    if (parallel && llvm::none_of(runtimes, isSame))
      runtimes.push_back(
          {library, parallel, !dlsym(library, "__kmpc_fork_call")});
  }
  return runtimes;
}

/// Its members are null if no runtime may be called.
static OpenMPRuntime chooseRuntime(bool isForked) {
  SmallVector<OpenMPRuntime> runtimes = findRuntimes();
  // Any call starts a runtime of LLVM's family, and a fork has stopped it.
  auto isLLVM = [](const OpenMPRuntime &runtime) { return !runtime.isGNU; };
  if (isForked || llvm::count_if(runtimes, isLLVM) > 1)
    llvm::erase_if(runtimes, isLLVM);
  // The program and PyTorch use the first that is visible to all libraries.
  void *visible = dlsym(RTLD_DEFAULT, "GOMP_parallel");
  for (const OpenMPRuntime &runtime : runtimes)
    if (runtime.parallel == visible)
      return runtime;
  return runtimes.empty() ? OpenMPRuntime() : runtimes.front();
}

/// Under OMP_PROC_BIND or OMP_PLACES, a runtime ties the main thread to one
/// place, and every new thread inherits that. Only the runtime knows the rest.
static cpu_set_t findCPUs(void *runtime) {
  auto *isBinding = findFunction<int()>(runtime, "omp_get_proc_bind");
  auto *countPlaces = findFunction<int()>(runtime, "omp_get_num_places");
  auto *countCPUs = findFunction<int(int)>(runtime, "omp_get_place_num_procs");
  auto *listCPUs =
      findFunction<void(int, int *)>(runtime, "omp_get_place_proc_ids");
  cpu_set_t cpus = {};
  if (isBinding && countPlaces && countCPUs && listCPUs && isBinding() != 0) {
    for (int place = 0, end = countPlaces(); place < end; ++place) {
      SmallVector<int> members(countCPUs(place));
      listCPUs(place, members.data());
      for (int cpu : members)
        CPU_SET(cpu, &cpus);
    }
  }
  // The main thread speaks for the process; the caller may be tied down alone.
  if (CPU_COUNT(&cpus) == 0)
    sched_getaffinity(getpid(), sizeof(cpus), &cpus);
  return cpus;
}

static Host inspect(bool isForked) {
  Host host;
  OpenMPRuntime runtime = chooseRuntime(isForked);
  // After a fork, GNU's runtime waits for threads that only the parent has.
  if (!isForked)
    host.parallel = reinterpret_cast<decltype(host.parallel)>(runtime.parallel);
  host.getThreadInTeam =
      findFunction<int()>(runtime.library, "omp_get_thread_num");
  host.cpus = findCPUs(runtime.library);
  // This is `at::get_num_threads`. OpenMP's own count would miss
  // `torch.set_num_threads` on a thread that has not yet run an op of PyTorch.
  host.getTorchThreads = findFunction<int()>(holdLibrary("libtorch_cpu.so"),
                                             "_ZN2at15get_num_threadsEv");

  host.mostThreads = kMaxThreads;
  StringRef asked = std::getenv("OMP_NUM_THREADS");
  if (llvm::to_integer(asked.split(',').first.trim(), host.threads, 10) &&
      host.threads > 0)
    return host;
  host.threads = CPU_COUNT(&host.cpus);
  if (host.threads == 0)
    host.threads = static_cast<int>(std::thread::hardware_concurrency());
  host.mostThreads =
      std::min(readCPUQuota().value_or(kMaxThreads), kMaxThreads);
  return host;
}

int Host::getDefaultThreads() const {
  return std::clamp(getTorchThreads ? getTorchThreads() : threads, 1,
                    mostThreads);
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

/// A fork waits for this, or the child could inherit the loader's lock, held.
static std::mutex hostMutex;
static Host currentHost;
/// How many libraries the process had loaded when that was found.
static uint64_t librariesAtInspection = 0;
static bool hasSeenFork = false;

[[gnu::constructor]] static void watchForForks() {
  pthread_atfork([] { hostMutex.lock(); }, [] { hostMutex.unlock(); },
                 [] {
                   hasSeenFork = true;
                   librariesAtInspection = 0;
                   hostMutex.unlock();
                 });
}

Host Host::get() {
  std::scoped_lock lock(hostMutex);
  if (uint64_t count = countLibraries(); count != librariesAtInspection) {
    currentHost = inspect(hasSeenFork || mayBeForked());
    librariesAtInspection = count;
  }
  return currentHost;
}
