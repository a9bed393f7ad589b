//===- Workers.cpp - Threads for a process without OpenMP -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel may take ten microseconds, which is less than it takes to wake a
// thread. So workers stay awake for a moment, and a caller never waits for one
// that has not started. LLVM's thread pool does neither, and cannot be forked.
//
// Workers are never destroyed, so that they are safe while the process exits.
//
//===----------------------------------------------------------------------===//

#include "Workers.h"

#include "rowq/Runtime/Threads.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <pthread.h>
#include <semaphore.h>

using namespace mlir::rowq;
using Clock = std::chrono::steady_clock;

namespace {
struct Job {
  llvm::function_ref<void(int)> work;
  /// How many workers have run it to its end.
  std::atomic<int> finished = 0;
};

/// Has a cache line to itself, which it watches for an offer.
class alignas(64) Worker {
public:
  /// False if the worker has another job, or the system has no thread for it.
  bool offer(Job &job, const cpu_set_t &cpus);
  /// False if the worker has taken `job`.
  bool withdraw(Job &job) { return replace(&job, nullptr); }
  /// For the child of a fork, which has none of the threads.
  void forget() {
    if (hasThread || slot)
      new (this) Worker;
  }

private:
  bool replace(void *expected, void *next) {
    return slot.compare_exchange_strong(expected, next);
  }
  bool start(const cpu_set_t &cpus);
  void waitForOffer();
  [[noreturn]] void serve();

  /// Null if free, a job on offer, or this worker itself while it is taken.
  std::atomic<void *> slot = nullptr;
  std::atomic<bool> hasThread = false, isAsleep = false;
  sem_t alarm = {};
  Clock::duration timeAwake = {};
};
} // namespace

static Worker workers[kMaxThreads - 1];

[[gnu::constructor]] static void watchForForks() {
  pthread_atfork(nullptr, nullptr, [] {
    for (Worker &worker : workers)
      worker.forget();
  });
}

static Clock::duration getTimeAwake() {
  bool isPassive = llvm::StringRef(std::getenv("OMP_WAIT_POLICY"))
                       .equals_insensitive("passive");
  return std::chrono::microseconds(isPassive ? 0 : 500);
}

bool Worker::start(const cpu_set_t &cpus) {
  sem_init(&alarm, /*pshared=*/0, /*value=*/0);
  timeAwake = getTimeAwake();
  // Signals are for the program's own threads. A new one inherits this mask.
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread;
  auto run = [](void *self) -> void * { static_cast<Worker *>(self)->serve(); };
  // Set first, since the thread may free the worker for another caller at once.
  hasThread = true;
  if (pthread_create(&thread, nullptr, run, this) != 0)
    hasThread = false;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!hasThread)
    return false;
  pthread_setname_np(thread, "rowq");
  pthread_setaffinity_np(thread, sizeof(cpus), &cpus);
  pthread_detach(thread);
  return true;
}

bool Worker::offer(Job &job, const cpu_set_t &cpus) {
  if (!replace(nullptr, &job))
    return false;
  // Until it has a thread, the worker is this caller's alone.
  if (!hasThread && !start(cpus)) {
    slot = nullptr;
    return false;
  }
  if (isAsleep.exchange(false))
    sem_post(&alarm);
  return true;
}

void Worker::waitForOffer() {
  for (auto end = Clock::now() + timeAwake; !slot && Clock::now() < end;)
    sched_yield();
  if (slot)
    return;
  // Either a caller sees the flag, or this sees the offer. An alarm that is
  // left over only costs one more round.
  isAsleep = true;
  if (!slot)
    sem_wait(&alarm);
  isAsleep = false;
}

void Worker::serve() {
  while (true) {
    waitForOffer();
    auto *job = static_cast<Job *>(slot.load());
    if (!job || !replace(job, this))
      continue;
    job->work(static_cast<int>(this - workers) + 1);
    slot = nullptr;
    ++job->finished;
  }
}

void mlir::rowq::runOnWorkers(llvm::function_ref<void(int)> work, int helpers,
                              int poolSize, const cpu_set_t &cpus) {
  Job job{work};
  llvm::SmallVector<Worker *, 64> asked;
  for (int i = 0; i < poolSize && static_cast<int>(asked.size()) < helpers; ++i)
    if (workers[i].offer(job, cpus))
      asked.push_back(&workers[i]);
  work(0);
  int started = 0;
  for (Worker *worker : asked)
    started += worker->withdraw(job) ? 0 : 1;
  // Each has at most one task left.
  while (job.finished != started)
    sched_yield();
}
