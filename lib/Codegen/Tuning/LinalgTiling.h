//===- LinalgTiling.h - How other dialects' ops are cut up ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_TUNING_LINALGTILING_H
#define ROWQ_LIB_CODEGEN_TUNING_LINALGTILING_H

#include <cstdint>

namespace mlir::rowq {

struct Target;

/// The sizes and thresholds that `--rowq-tile-linalg` follows on a CPU.
struct LinalgTiling {
  static LinalgTiling get(const Target &target);

  // What is fused.

  /// An op with fewer points than this gets no kernel of its own.
  int64_t leastPoints;
  /// The most ops that one kernel spells out, counting those in their bodies.
  int64_t mostOps;
  /// The most places at which a kernel computes a cheap op, to store it
  /// nowhere.
  int64_t mostRepeats;

  // How a row is cut.

  /// The elements in a register, and in a step of several.
  int64_t vector, step;
  /// The most rows of a lookup, and bytes in them, that wait to be reduced
  /// together. One alone would stall the lookup for all of its latency.
  int64_t waitingRows, waitingBytes;

  // How work is shared out. Costs are in bytes moved, or their worth in time.

  /// About what one task costs, and the tasks that a thread is started for.
  int64_t grain, perThread;
  /// The cost of an element that is read or written, and of a call to libm.
  int64_t elementCost, callCost;
  /// How many multiplications in a panel take as long as a byte does.
  int64_t productsPerByte;

  // Panels.

  /// Whether one instruction multiplies and adds.
  bool hasFMA;
  /// The fewest rows that share a panel, and the fewest columns in one.
  int64_t panelFrom, leastColumns;
  /// The rows, and the vectors of columns, whose sums are kept in registers.
  int64_t panelRows, panelVectors;
  /// The most floats in a panel, and in the sums that it is added to. Both lie
  /// on the stack.
  int64_t panelElements, sumElements;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_TUNING_LINALGTILING_H
