//===- Host.h - The threads that a process offers ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_HOST_H
#define ROWQ_LIB_RUNTIME_HOST_H

#include <sched.h>

namespace mlir::rowq {

/// The process in which RowQ is a guest.
struct Host {
  /// It looks again after a fork, and whenever a library has been loaded.
  static Host get();

  /// How many threads a call from this thread uses if RowQ was given no count.
  int getDefaultThreads() const;

  /// `GOMP_parallel` of an OpenMP runtime that is safe to share, or null.
  void (*parallel)(void (*body)(void *), void *data, unsigned threads,
                   unsigned flags) = nullptr;
  /// `omp_get_thread_num` of the same runtime.
  int (*getThreadInTeam)() = nullptr;
  /// Where the process may run. Empty if Linux does not say.
  cpu_set_t cpus = {};

  /// PyTorch's count for the calling thread, or null without PyTorch.
  int (*getTorchThreads)() = nullptr;
  /// The default without PyTorch, and the cap on either.
  int threads = 1, mostThreads = 1;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_HOST_H
