//===- Workers.h - Threads for a process without OpenMP ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_WORKERS_H
#define ROWQ_LIB_RUNTIME_WORKERS_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <sched.h>

namespace mlir::rowq {

/// Runs `work` on this thread, and on up to `helpers` of the first `poolSize`
/// workers. One that is busy, or comes after this thread is done, takes no
/// part, so `work` must draw its tasks from a common supply. It gets the number
/// of its worker, from 1, or 0 on this thread. New workers run on `cpus`.
void runOnWorkers(llvm::function_ref<void(int)> work, int helpers, int poolSize,
                  const cpu_set_t &cpus);

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_WORKERS_H
