//===- Blocks.h - Elements that share parameters ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_BLOCKS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_BLOCKS_H

#include "../Extremes.h"
#include "../Formulas.h"
#include "GenericBuilder.h"

namespace mlir::rowq::portable {

/// The element of `param`, which may be null, for the block that holds `point`.
Value loadParam(GenericBuilder &b, Value param, ValueRange point,
                std::optional<ArrayRef<int64_t>> block);

/// The blocks of a tensor, as `rowq.quantize` describes them. A tensor with an
/// element for each block lacks the dimensions that blocks take whole.
class Blocks {
public:
  Blocks(GenericBuilder &b, Value tensor, ArrayRef<int64_t> block)
      : b(b), tensor(tensor), block(block) {}
  /// Runs of `columns`, which may be `kWholeDim`, along the last dimension.
  static Blocks alongRows(GenericBuilder &b, Value tensor, int64_t columns);

  /// The indices of the block that holds the element at `point`.
  Values locate(ValueRange point) const;

  /// Gives a tensor for each of `starts`. `combine` updates them with the point
  /// and the f32 value of each element of a block. It takes a run along a row
  /// in order.
  Values
  reduce(ValueRange starts,
         function_ref<Values(ValueRange, Value, ValueRange)> combine) const;

  /// Tensors of the extremes, or with `magnitude` of the greatest absolute
  /// value alone. An empty block has infinities that every number passes, or 0.
  /// `adjust`, if given, replaces the value at a point.
  Extremes
  findExtremes(bool magnitude,
               function_ref<Value(ValueRange, Value)> adjust = {}) const;

private:
  Values reduceInLoops(
      ValueRange starts,
      function_ref<Values(ValueRange, Value, ValueRange)> combine) const;

  GenericBuilder &b;
  Value tensor;
  SmallVector<int64_t> block;
};

/// One element of each of the tensors that `Blocks::findExtremes` gives.
Extremes loadExtremes(GenericBuilder &b, Extremes tensors, ValueRange indices);

} // namespace mlir::rowq::portable

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_BLOCKS_H
