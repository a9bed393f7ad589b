//===- Machine.h - What tuning knows of a target ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_CODEGEN_MACHINE_H
#define ROWQ_CODEGEN_MACHINE_H

#include <cstdint>

namespace mlir::rowq {

struct Target;

/// The few facts about a target that tilings are chosen from.
struct Machine {
  static Machine get(const Target &target);

  /// The bits that one thread loads, or computes on, at once.
  int64_t vectorBits;
  /// How many f32 vectors of a CPU, or f32 of a GPU thread, a bag may keep.
  int64_t accumulators;
  int64_t lineBytes = 64;

  // CPUs.

  /// A table up to this size is taken to be in the second-level cache.
  int64_t cachedBytes = 0;
  /// How many rows ahead to prefetch into the first level, and into the second.
  int64_t nearRows = 0, farRows = 0;
  /// The most runs of memory to read side by side, if memory is the bound.
  int64_t streams = 8;
  /// The vector registers.
  int64_t registers = 16;
  /// The widest query that dot instructions take, or 0 if there are none, and
  /// the most bits that a code may have in one for bytes.
  int64_t dotQueryBits = 0, byteDotBits = 0;

  // GPUs.

  /// The threads that run in step, and so should share a row.
  int64_t subgroupSize = 1;
  /// As many of those as are sure to exchange registers.
  int64_t leastSubgroupSize = 1;
  /// The usual size of a workgroup, and the largest that every device allows.
  int64_t workgroupSize = 1, largestWorkgroup = 1;
  /// About how many of the usual size run at once.
  int64_t busyWorkgroups = 1;
  bool prefetches = false;
  /// Whether it has `rowq_kernel.mma` and `rowq_kernel.fetch`.
  bool hasTensorCores = false;
  /// How many rows a thread can have in flight.
  int64_t rowsInFlight = 1;
};

} // namespace mlir::rowq

#endif // ROWQ_CODEGEN_MACHINE_H
