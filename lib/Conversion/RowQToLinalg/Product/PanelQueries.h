//===- PanelQueries.h - Queries laid out across vectors ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_PANELQUERIES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_PANELQUERIES_H

#include "IntegerCodes.h"

namespace mlir::rowq {

/// Queries transposed for panels, so that a vector has one word of each *slot*.
///
/// A slot is a query, or with a `fold` of 2 half of one: its even words or its
/// odd ones. That fills a vector with half as many queries. A *tile* is the
/// slots whose sums are in registers together.
class PanelQueries {
public:
  /// Builds the kernel that lays them out. Without `codes`, a word is an f32.
  PanelQueries(const Product &product, const IntegerCodes *codes, int64_t fold);

  /// Floats have only the first. `Totals` has an element for each slot, and the
  /// others one for each block of each.
  enum Part : uint8_t { Words, Starts, Scales, Sums, Totals };

  /// The registers of `tile` for its word or its block number `at`.
  Values read(Part part, Value tile, Value at) const;
  /// What all of a query of integers adds up to.
  Value readTotal(Value query) const;

  /// The slots in a register and in a tile.
  const int64_t vector, tileWidth;

private:
  Values arrangeCodes(Value slot, Value at, Value place,
                      ValueRange before) const;

  const Product &product;
  TileBuilder &b;
  const IntegerCodes *codes;
  int64_t fold;
  /// For each `Part`, with a row for each tile.
  Values arranged;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_PANELQUERIES_H
