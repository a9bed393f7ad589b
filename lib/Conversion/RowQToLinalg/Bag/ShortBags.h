//===- ShortBags.h - Bags without a loop over their rows --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SHORTBAGS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SHORTBAGS_H

#include "BagWriter.h"

namespace mlir::rowq {

/// Writes bags of very few rows, with the bits that a loop over them gives.
class ShortBags : BagWriter {
public:
  explicit ShortBags(const BagWriter &writer) : BagWriter(writer) {}

  /// Writes a bag that is known to be the row at `position`. Gives the slice.
  Value writeOne(Value position, const ResultRow &out) const;
  /// Writes `bag` if it is short and all is well with it. Gives the slice, and
  /// whether it did.
  Values tryWrite(Value bag, const ResultRow &out) const;

private:
  Value writeFew(const ResultRow &out, Value begin, int64_t count, Value end,
                 PoolStep poolStep) const;
  Value writeStraight(const ResultRow &out, Value begin,
                      ArrayRef<Lookup::Entry> entries, Value end) const;
  Values poolNothing(Value begin, Value end, Values counters,
                     ArrayRef<Piece> pieces) const;
  Values tryRest(const ResultRow &out, Value begin, Value length,
                 SmallVector<Lookup::Entry> entries) const;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SHORTBAGS_H
