//===- IntegerCodes.h - A table as small unsigned integers ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_INTEGERCODES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_INTEGERCODES_H

#include "Scorer.h"

namespace mlir::rowq {

/// Reads a table for `rowq_kernel.dot`, in the form
///
///   value = (code - centre) * scale + offset
///
/// The centre is the middle of the codes' range. It is taken from the sums
/// while they are exact integers, since in floats it would cancel.
class IntegerCodes {
public:
  /// Fails unless `product` can be worked out in integers, and should be.
  static std::optional<IntegerCodes> get(const Product &product);

  /// The type that codes and queries are multiplied in.
  Type getType() const { return b.getIntegerType(32 / perWord); }
  int64_t getPerWord() const { return perWord; }
  int64_t getCentre() const;
  /// How many columns share their scales in both the table and a query.
  int64_t getBlock() const { return std::min(group, kQueryBlock); }
  /// The fewest columns that share a parameter; a power of two.
  int64_t getGroup() const { return group; }
  bool hasOffset() const;

  /// Takes a tile that `FieldReader` gives to codes.
  Value convert(Value stored) const;
  Value dot(Value codes, Value query, Value sums) const;

  struct Params {
    /// Null without `hasOffset`.
    Value scale, offset;
  };
  /// For `span`, as `TableReader::readParams` takes it.
  Params readParams(Value row, Piece span) const;
  /// `sum` plus what the `exact` products of a block stand for. The query's
  /// block has `queryScale` and adds up to `querySum`. Null `params` are left
  /// out.
  Value addScaled(Value sum, Value exact, Params params, Value queryScale,
                  Value querySum) const;
  /// Applies the parameters of `rows`, where each has just one set, to a tile
  /// of their `sums` against a query that adds up to `total`.
  std::function<Value(Value sums, Value total)>
  prepareRows(ValueRange rows) const;

private:
  explicit IntegerCodes(const Product &product);
  /// What the unsigned code exceeds its number by.
  int64_t getExcess() const;

  TileBuilder &b;
  const TableReader &table;
  int64_t bits, perWord = 2;
  int64_t group = kMaxColumns;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_INTEGERCODES_H
