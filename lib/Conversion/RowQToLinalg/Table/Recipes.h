//===- Recipes.h - How rows and blocks choose their parameters --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_RECIPES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_RECIPES_H

#include "../Extremes.h"
#include "../Formulas.h"
#include "RowWriter.h"

namespace mlir::rowq {

/// What quantizing one row comes to, once its extremes are known.
struct RowRecipe {
  /// `row` has only `greatest`, a magnitude, for fp8. `upperBound` is a tensor
  /// or null.
  static RowRecipe get(TileBuilder &b, RowFormatAttr format, Extremes row,
                       Value upperBound);
  /// The same for the range `given` by `min_max`. `found` are the row's own
  /// extremes. `hasData`, if not null, says whether the row is a valid one.
  static RowRecipe getForRange(TileBuilder &b, RowFormatAttr format,
                               Extremes found, Extremes given, Value hasData,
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

/// Converts `params` to `type`, and gives whether they are representable there.
Value convertParams(TileBuilder &b, Values &params, Type type);

/// Brings a tile of `codes`, each in a byte, into the range of `code`.
Value saturateCodes(TileBuilder &b, Value codes, CodeType code);

/// What quantizing one block of a format with a `BlockRecipe` comes to.
class BlockEncoder {
public:
  /// `block` has a `least` only for `MinMax`, and else a magnitude. `peak`, for
  /// `Peak` alone, is the first element with that magnitude.
  BlockEncoder(TileBuilder &b, RowFormatAttr format, Extremes block,
               Value peak);

  /// The bits of the code for the f32 `x`, as an i32.
  Value encode(Value x) const;

  /// As they are stored.
  Values params;
  Value isRepresentable;

private:
  TileBuilder &b;
  BlockRecipe recipe;
  int64_t top;
  Value least, factor;
  /// For `PowerOf2`, the value of each code.
  Values candidates;
};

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
