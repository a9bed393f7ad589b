//===- Process.h - What Linux says of this process --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_PROCESS_H
#define ROWQ_LIB_RUNTIME_PROCESS_H

#include <optional>

namespace mlir::rowq {

/// The tightest quota of this process's cgroups and of those above them, in
/// CPUs and rounded up.
std::optional<int> readCPUQuota();

/// False if the process is known to have started a program since its last fork.
/// This also sees a fork from before RowQ was loaded.
bool mayBeForked();

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_PROCESS_H
