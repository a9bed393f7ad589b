//===- FaultLedger.h - Whose fault a kernel recorded ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel finds bad input after its call has returned, so the fault must be
// kept until the right caller asks. Each call is given a record by where its
// results go:
//
//   results in watched memory  a record of its own. The fault then stays with
//                              the results and whatever is computed from them.
//   a graph being captured     one record for all of the thread's graphs, since
//                              nothing says where a graph will be replayed.
//   anything else              one record for that thread on that stream.
//
// A thread is told only of its own faults, and of those that nobody else is
// left to hear of.
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_FAULTLEDGER_H
#define ROWQ_RUNTIME_FAULTLEDGER_H

#include "rowq/Runtime/Device.h"
#include "rowq/Runtime/Tensor.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <deque>
#include <map>
#include <mutex>

namespace mlir::rowq {

/// The fault records of one device. Safe from any thread.
class FaultLedger {
public:
  explicit FaultLedger(Device &device) : device(device) {}

  /// Has `queue` launch a call's kernels, given the device address of their
  /// record. Fails instead if an earlier call that shares the record has
  /// faulted.
  llvm::Error runCall(Stream stream, llvm::ArrayRef<TensorRef> arguments,
                      llvm::ArrayRef<TensorRef> results,
                      llvm::function_ref<llvm::Error(void *)> queue);

  /// Waits for this thread's latest call, which was on `stream`, and takes the
  /// fault in its record.
  llvm::Error finishCall(Stream stream);
  /// Waits for `stream`, and takes this thread's faults there and in graphs.
  llvm::Error synchronize(Stream stream);
  /// Waits for all streams, and frees the records that this leaves idle.
  llvm::Error wait();
  /// Takes this thread's faults on all streams. Waits only if there is one.
  llvm::Error takeAny();

  /// Calls on the default stream that write only watched memory get a record
  /// each.
  void watch(const void *address, int64_t bytes);
  void unwatch(const void *address);
  /// Waits for the default stream, and fails if the watched memory at `address`
  /// holds the result of a faulty call.
  llvm::Error check(const void *address);

  /// Leaves the faults of this thread's calls so far, on every device, to
  /// whichever thread asks next. A thread's end does the same.
  static void disown();

  /// A thread that has made calls.
  struct Caller;

private:
  /// Who made a call, and the identity of its stream.
  using Origin = std::pair<std::shared_ptr<Caller>, uint64_t>;
  using Selector = llvm::function_ref<bool(const Origin &)>;

  struct Record {
    FaultRecord *onHost = nullptr;
    void *onDevice = nullptr;
    bool isClaimed() const;
  };
  struct Failure {
    Origin origin;
    FaultRecord found;
  };
  struct Memory {
    int64_t bytes = 0;
    std::shared_ptr<Failure> failure;
  };
  using Memories = llvm::SmallVector<std::shared_ptr<Memory>, 4>;
  /// A call with a record of its own, which may still be running.
  struct WatchedCall {
    Origin origin;
    Record record;
    Memories arguments, results;
  };

  llvm::Error runWatched(WatchedCall call,
                         llvm::function_ref<llvm::Error(void *)> queue);
  llvm::Expected<void *> getSharedRecord(const Origin &origin, Stream stream);
  /// Waits for `stream`, or for all, and empties the `selected` shared records.
  llvm::Error settle(std::optional<Stream> stream, Selector selected);
  /// Reports the first of the `selected` faults, and drops the others.
  llvm::Error take(Selector selected);

  // These are called with `mutex` held.
  llvm::Expected<Record> acquire();
  std::shared_ptr<Failure> empty(const Origin &origin, Record record);
  void settleWatched(uint64_t end);
  std::shared_ptr<Memory> find(const void *address) const;

  Device &device;
  std::mutex mutex;
  std::vector<Record> spares;
  std::map<Origin, Record> shared;
  std::map<uintptr_t, std::shared_ptr<Memory>> watched;
  /// In the order of the default stream, after the first `numSettled`.
  std::deque<WatchedCall> running;
  uint64_t numSettled = 0;
  std::vector<std::shared_ptr<Failure>> unreported;
};

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_FAULTLEDGER_H
