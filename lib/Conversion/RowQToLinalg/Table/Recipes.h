//===- Recipes.h - How rows and blocks choose their parameters --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_RECIPES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_RECIPES_H

#include "../Formulas.h"
#include "RowWriter.h"

namespace mlir::rowq {

/// What quantizing one row comes to, once its extremes are known.
struct RowRecipe {
  /// `row` has only `greatest`, a magnitude, for fp8. `upperBound` is a tensor
  /// or null.
  static RowRecipe get(TileBuilder &b, RowFormatAttr format, Extremes row,
                       Value upperBound);

  /// The code for the scalar `x`. With `saturates`, it may be outside the
  /// extremes.
  Value encode(TileBuilder &b, RowFormatAttr format, Value x,
               bool saturates) const;

  /// As a list that a loop can carry.
  Values flatten() const;
  static RowRecipe unflatten(ValueRange values);

  /// The scale and, for integers, the bias, as they are stored.
  Values params;
  Value isRepresentable;
  /// The code is (x - `offset`) * `factor`, rounded. The offset may be null.
  Value offset;
  Value factor;
};

/// Unless `isRepresentable`, makes the scale NaN and any bias 0.
Values markUnrepresentable(TileBuilder &b, Values params,
                           Value isRepresentable);

struct EncodedBlock {
  RowWriter::Block block;
  Value isRepresentable;
};

/// Quantizes one block of a format that has a `BlockRecipe`. `tiles` are its
/// f32 values.
EncodedBlock encodeBlock(TileBuilder &b, RowFormatAttr format,
                         ValueRange tiles);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_RECIPES_H
