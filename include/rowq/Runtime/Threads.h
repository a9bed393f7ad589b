//===- Threads.h - The threads that CPU kernels run on ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_THREADS_H
#define ROWQ_RUNTIME_THREADS_H

namespace mlir::rowq {

inline constexpr int kMaxThreads = 1024;

/// Sets the most threads, 1 to `kMaxThreads`, that any later call may use. The
/// default is OMP_NUM_THREADS, or else the CPUs that the process may run on.
void setNumThreads(int count);
int getNumThreads();

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_THREADS_H
