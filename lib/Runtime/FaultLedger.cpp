//===- FaultLedger.cpp - Whose fault a kernel recorded --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Runtime/FaultLedger.h"

#include "llvm/ADT/STLExtras.h"

#include <atomic>

using namespace mlir::rowq;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;

/// Stands for the stream of calls that have a record each.
static constexpr uint64_t kWatched = Device::kCapturing - 1;
/// How many records may await a look before a call waits in order to free them.
static constexpr size_t kMostUnsettled = 1024;

struct FaultLedger::Caller {
  std::atomic<bool> hasLeft = false;
  /// Keeps this alive until the thread leaves.
  std::shared_ptr<Caller> itself;
};

// These have no destructor, since exit handlers run after those and may call.

/// Null until this thread makes a call.
static thread_local FaultLedger::Caller *thisCaller = nullptr;
/// A result of this thread's latest call, if that was watched.
static thread_local const void *latestResult = nullptr;

void FaultLedger::disown() {
  if (Caller *caller = std::exchange(thisCaller, nullptr))
    std::exchange(caller->itself, nullptr)->hasLeft = true;
}

static const std::shared_ptr<FaultLedger::Caller> &getOrCreateCaller() {
  if (!thisCaller) {
    thread_local struct Guard {
      ~Guard() { FaultLedger::disown(); }
    } guard;
    auto caller = std::make_shared<FaultLedger::Caller>();
    caller->itself = caller;
    thisCaller = caller.get();
  }
  return thisCaller->itself;
}

template <typename Origin>
static bool isOwnOrLeft(const Origin &origin) {
  return origin.first.get() == thisCaller || origin.first->hasLeft;
}

//===----------------------------------------------------------------------===//
// Records
//===----------------------------------------------------------------------===//

bool FaultLedger::Record::isClaimed() const {
  return __atomic_load_n(&onHost->claimed, __ATOMIC_ACQUIRE) != 0;
}

Expected<FaultLedger::Record> FaultLedger::acquire() {
  // No Vulkan device asks for more alignment than this stride.
  constexpr int64_t kStride = 256, kBytes = 256 * kStride;
  if (spares.empty()) {
    // In host memory, so that looking for a fault costs one load.
    void *onHost = nullptr;
    Expected<void *> onDevice = device.allocateMapped(kBytes, onHost);
    if (!onDevice)
      return onDevice.takeError();
    for (int64_t offset = 0; offset < kBytes; offset += kStride)
      spares.push_back({new (static_cast<char *>(onHost) + offset) FaultRecord,
                        static_cast<char *>(*onDevice) + offset});
  }
  Record record = spares.back();
  spares.pop_back();
  return record;
}

std::shared_ptr<FaultLedger::Failure> FaultLedger::empty(const Origin &origin,
                                                         Record record) {
  if (!record.isClaimed())
    return nullptr;
  auto failure = std::make_shared<Failure>(
      Failure{origin, std::exchange(*record.onHost, FaultRecord())});
  // One error speaks for all of a caller's faults, so a program that never asks
  // need not pile them up.
  auto speaksForIt = [&](const std::shared_ptr<Failure> &earlier) {
    return earlier->origin == origin ||
           (earlier->origin.first->hasLeft && origin.first->hasLeft);
  };
  if (unreported.size() < kMostUnsettled ||
      llvm::none_of(unreported, speaksForIt))
    unreported.push_back(failure);
  return failure;
}

void FaultLedger::settleWatched(uint64_t end) {
  for (; numSettled < end; ++numSettled, running.pop_front()) {
    WatchedCall &call = running.front();
    std::shared_ptr<Failure> failure = empty(call.origin, call.record);
    spares.push_back(call.record);
    // A spoiled argument is the cause of whatever else this call found.
    for (const auto &argument : call.arguments)
      if (argument->failure)
        failure = argument->failure;
    for (const auto &result : call.results)
      result->failure = failure;
  }
}

Error FaultLedger::settle(std::optional<Stream> stream, Selector selected) {
  std::unique_lock lock(mutex);
  // Chosen first, because the wait covers only what is queued by now.
  llvm::SmallVector<std::pair<Origin, bool>> chosen;
  for (const auto &[origin, record] : shared)
    if (selected(origin))
      chosen.emplace_back(origin, isOwnOrLeft(origin) &&
                                      origin.second != Device::kCapturing);
  uint64_t end = numSettled + running.size();

  lock.unlock();
  if (Error error = stream ? device.wait(*stream) : device.waitForAll())
    return error;
  lock.lock();

  if (!stream || !*stream)
    settleWatched(end);
  for (const auto &[origin, isIdle] : chosen) {
    auto entry = shared.find(origin);
    if (entry == shared.end())
      continue;
    empty(origin, entry->second);
    if (isIdle) {
      spares.push_back(entry->second);
      shared.erase(entry);
    }
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

Error FaultLedger::runWatched(WatchedCall call,
                              llvm::function_ref<Error(void *)> queue) {
  std::unique_lock lock(mutex);
  if (running.size() >= kMostUnsettled) {
    lock.unlock();
    if (Error error = settle(Stream(), [](const Origin &) { return false; }))
      return error;
    lock.lock();
  }
  if (Error error = acquire().moveInto(call.record))
    return error;
  lock.unlock();
  // Even a call that fails may have launched some of its kernels.
  Error error = queue(call.record.onDevice);
  lock.lock();
  running.push_back(std::move(call));
  return error;
}

Expected<void *> FaultLedger::getSharedRecord(const Origin &origin,
                                              Stream stream) {
  std::unique_lock lock(mutex);
  if (auto entry = shared.find(origin); entry != shared.end())
    return entry->second.onDevice;

  // A server that starts a thread for each request leaves records behind.
  auto isLeft = [&](const Origin &other) {
    return other.second == origin.second && other.first->hasLeft;
  };
  if (spares.empty() && origin.second != Device::kCapturing &&
      static_cast<size_t>(llvm::count_if(llvm::make_first_range(shared),
                                         isLeft)) >= kMostUnsettled) {
    lock.unlock();
    if (Error error = settle(stream, isLeft))
      return error;
    lock.lock();
  }
  Expected<Record> record = acquire();
  if (!record)
    return record.takeError();
  shared[origin] = *record;
  return record->onDevice;
}

Error FaultLedger::runCall(Stream stream, ArrayRef<TensorRef> arguments,
                           ArrayRef<TensorRef> results,
                           llvm::function_ref<Error(void *)> queue) {
  const std::shared_ptr<Caller> &caller = getOrCreateCaller();
  Expected<uint64_t> identity = device.identify(stream);
  if (!identity)
    return identity.takeError();
  Origin origin = {caller, *identity};
  Origin graphs = {caller, Device::kCapturing};

  std::unique_lock lock(mutex);
  auto findAll = [&](ArrayRef<TensorRef> tensors) {
    Memories found;
    for (const TensorRef &tensor : tensors)
      if (std::shared_ptr<Memory> memory = find(tensor.data))
        found.push_back(std::move(memory));
    return found;
  };
  if (Memories written = findAll(results);
      !stream && !written.empty() && written.size() == results.size()) {
    WatchedCall call = {{caller, kWatched}, {}, findAll(arguments), written};
    lock.unlock();
    latestResult = results.front().data;
    return runWatched(std::move(call), queue);
  }
  latestResult = nullptr;

  auto hasFaulted = [&](const Origin &which) {
    auto entry = shared.find(which);
    return (entry != shared.end() && entry->second.isClaimed()) ||
           llvm::any_of(unreported, [&](const auto &failure) {
             return failure->origin == which;
           });
  };
  // Nothing can wait during a capture, so a fault then stays for later.
  bool isDue = origin != graphs && (hasFaulted(origin) || hasFaulted(graphs));
  lock.unlock();
  if (isDue) {
    if (Error error = finishCall(stream))
      return error;
    if (Error error = take([&](const Origin &x) { return x == graphs; }))
      return error;
  }
  Expected<void *> record = getSharedRecord(origin, stream);
  return record ? queue(*record) : record.takeError();
}

//===----------------------------------------------------------------------===//
// Reporting
//===----------------------------------------------------------------------===//

Error FaultLedger::take(Selector selected) {
  std::unique_lock lock(mutex);
  auto hasFaulted = [&](const Origin &origin, Record record) {
    return record.isClaimed() && selected(origin);
  };
  if (llvm::any_of(shared,
                   [&](auto &x) { return hasFaulted(x.first, x.second); }) ||
      llvm::any_of(running,
                   [&](auto &x) { return hasFaulted(x.origin, x.record); })) {
    // The details may still be on their way.
    lock.unlock();
    if (Error error = settle(std::nullopt, selected))
      return error;
    lock.lock();
  }
  auto isTaken = [&](const auto &failure) { return selected(failure->origin); };
  auto first = llvm::find_if(unreported, isTaken);
  if (first == unreported.end())
    return Error::success();
  FaultRecord found = (*first)->found;
  llvm::erase_if(unreported, isTaken);
  return makeError(found.fault, found.details);
}

Error FaultLedger::finishCall(Stream stream) {
  if (latestResult && !stream)
    return check(latestResult);
  Expected<uint64_t> identity = device.identify(stream);
  if (!identity)
    return identity.takeError();
  auto isOwn = [&](const Origin &origin) {
    return origin.first.get() == thisCaller && origin.second == *identity;
  };
  if (Error error = settle(stream, isOwn))
    return error;
  return take(isOwn);
}

Error FaultLedger::synchronize(Stream stream) {
  Expected<uint64_t> identity = device.identify(stream);
  if (!identity)
    return identity.takeError();
  // A thread that makes no calls can only be waiting for another's stream, or
  // for a graph that another captured.
  bool isOnlooker = !thisCaller;
  auto isOnStream = [&](const Origin &origin) {
    return origin.second == *identity &&
           (isOwnOrLeft(origin) || (isOnlooker && stream));
  };
  if (Error error = settle(stream, isOnStream))
    return error;
  return take([&](const Origin &origin) {
    if (origin.second == Device::kCapturing)
      return isOwnOrLeft(origin) || isOnlooker;
    return origin.second == kWatched ? isOwnOrLeft(origin) && !stream
                                     : isOnStream(origin);
  });
}

Error FaultLedger::wait() {
  return settle(std::nullopt, [](const Origin &origin) {
    return isOwnOrLeft(origin) && origin.second != Device::kCapturing;
  });
}

Error FaultLedger::takeAny() {
  return take([](const Origin &origin) {
    return isOwnOrLeft(origin) ||
           (!thisCaller && origin.second == Device::kCapturing);
  });
}

//===----------------------------------------------------------------------===//
// Watched memory
//===----------------------------------------------------------------------===//

void FaultLedger::watch(const void *address, int64_t bytes) {
  std::scoped_lock lock(mutex);
  watched[reinterpret_cast<uintptr_t>(address)] =
      std::make_shared<Memory>(Memory{std::max<int64_t>(bytes, 1), nullptr});
}

void FaultLedger::unwatch(const void *address) {
  std::scoped_lock lock(mutex);
  watched.erase(reinterpret_cast<uintptr_t>(address));
}

std::shared_ptr<FaultLedger::Memory>
FaultLedger::find(const void *address) const {
  auto start = reinterpret_cast<uintptr_t>(address);
  auto after = watched.upper_bound(start);
  if (after == watched.begin())
    return nullptr;
  const auto &[base, memory] = *std::prev(after);
  return start - base < static_cast<uint64_t>(memory->bytes) ? memory : nullptr;
}

Error FaultLedger::check(const void *address) {
  if (Error error = settle(Stream(), [](const Origin &) { return false; }))
    return error;
  std::scoped_lock lock(mutex);
  std::shared_ptr<Memory> memory = find(address);
  if (!memory || !memory->failure)
    return Error::success();
  llvm::erase(unreported, memory->failure);
  return makeError(memory->failure->found.fault,
                   memory->failure->found.details);
}
