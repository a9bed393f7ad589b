//===- Extremes.h - The least and greatest of some floats -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_EXTREMES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_EXTREMES_H

#include "TileBuilder.h"

namespace mlir::rowq {

/// Takes the bits of an f32 to an integer that sorts as the float does, with
/// NaNs at both ends. It is its own inverse.
Value toSortable(ScalarBuilder &b, Value bits);

/// The least and greatest of some floats as f32, with -0 less than +0. If there
/// is a NaN among them, then at least one of the two is NaN.
struct Extremes {
  Value least;
  Value greatest;
};

/// Finds the extremes of what `read` gives over `runs` rows of `columns`; of no
/// values, they are NaN. With `magnitude`, finds only the greatest absolute
/// value, which for no values is 0.
Extremes findExtremes(TileBuilder &b, Value runs, Value columns, const Cut &cut,
                      bool magnitude, function_ref<Value(Value, Piece)> read);
/// The same for one row, with less than half the work on each value. In return
/// it reads a row again if all of its values have one sign.
Extremes findExtremesBySign(TileBuilder &b, Value columns, const Cut &cut,
                            function_ref<Value(Value, Piece)> read);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_EXTREMES_H
