//===- Threads.h - The threads that CPU kernels run on ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_THREADS_H
#define ROWQ_RUNTIME_THREADS_H

namespace mlir::rowq {

inline constexpr int kMaxThreads = 1024;

/// Sets the most threads, 1 to `kMaxThreads`, that any later call may use.
void setNumThreads(int count);

/// The count that was set. Without one it is PyTorch's, OMP_NUM_THREADS, or the
/// number of CPUs that the process may run on, whichever is found first. A
/// cgroup's quota caps that, unless OMP_NUM_THREADS is set.
int getNumThreads();

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_THREADS_H
